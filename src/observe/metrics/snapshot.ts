/** `reach.metrics`: one node's counters, and how it stands with its peers, at one moment. */
import type { Caller } from '../../delivery/calling/caller.ts'
import type { Tally } from '../../delivery/fan-out/tally.ts'
import { DEAD } from '../../delivery/tasks/stored-task.ts'
import { limits, SECOND } from '../../protocol/limits.ts'
import type { ActionHost } from '../host.ts'
import { othersIn } from '../host.ts'
import type { Isolation } from '../isolation.ts'
import { LATENCY_BOUNDS_MS } from './meters.ts'
import { metricsSchema, type CapabilityMetrics, type NodeMetrics } from './schemas.ts'

const RECOUNT_AFTER_MS = SECOND

interface Sources {
  caller: Caller
  tally: Tally
  isolation: Isolation
  maxStoredBytes: number
}

export function provideMetrics(host: ActionHost, sources: Sources): () => Promise<NodeMetrics> {
  const { node, capabilities } = host
  const { caller, tally, isolation, maxStoredBytes } = sources
  const { clock, tracer } = node
  const startedAt = clock.now()
  let dead = { count: 0, at: -Infinity, ofTotal: -1 }

  /** The disk is read only while there are some, or a new one has come. */
  async function countDeadLetters(): Promise<number> {
    const ofTotal = tracer.meters.deadLettered
    if (ofTotal === dead.ofTotal && (dead.count === 0 || clock.now() - dead.at < RECOUNT_AFTER_MS)) return dead.count
    const entries = await caller.retained.entries(DEAD, '', limits.metrics.deadLetters).catch(() => undefined)
    if (entries) dead = { count: entries.length, at: clock.now(), ofTotal }
    return dead.count
  }

  function byCapability(): CapabilityMetrics[] {
    const loads = new Map<string, { running: number; queued: number }>()
    for (const { definition, running, queue } of capabilities.offered()) {
      const { name } = tracer.meters.meterOf(definition.offer.name, true)
      const load = loads.get(name) ?? { running: 0, queued: 0 }
      loads.set(name, { running: load.running + running, queued: load.queued + queue.size })
    }
    return Array.from(tracer.meters.capabilities.values(), (meter) => ({
      ...structuredClone(meter),
      ...(loads.get(meter.name) ?? { running: 0, queued: 0 })
    }))
  }

  function peers(): NodeMetrics['peers'] {
    const { discovery, links } = caller
    const self = node.self.principal.id
    const known = othersIn(discovery.catalog, node)
    const lost = known.filter(({ id, listed }) => !listed || !links.mayReach(id) || isolation.isCutOff)
    return {
      known: known.length,
      answering: known.length - lost.length,
      lost: lost.map(({ id, manifest }) => ({ id, agent: manifest.author.agent })),
      neighbours: [...new Set(Array.from(discovery.neighbours.all, ({ id }) => id))],
      links: links.all().flatMap(({ peer, state }) => (state === 'idle' || peer === self ? [] : { id: peer, state }))
    }
  }

  async function snapshot(): Promise<NodeMetrics> {
    const deadLetters = await countDeadLetters()
    const { id, agent, expiresAt } = node.self.principal
    return {
      id,
      agent,
      incarnation: node.incarnation,
      uptimeMs: Math.round(clock.now() - startedAt),
      isCutOff: isolation.isCutOff,
      latencyBoundsMs: [...LATENCY_BOUNDS_MS],
      capabilities: byCapability(),
      traffic: Array.from(tracer.meters.traffic.values(), (traffic) => ({ ...traffic })),
      peers: peers(),
      breakers: caller.table
        .all()
        .filter(({ breaker }) => breaker.isOpen)
        .map((route) => ({ id: route.peer, agent: route.agent, capability: route.offer.name })),
      openCalls: caller.openCalls().length,
      unfinishedTasks: caller.retained.unfinishedTasks,
      deadLetters,
      storedBytes: caller.retained.storedBytes,
      maxStoredBytes,
      inviteExpiresAt: expiresAt,
      events: structuredClone(tally.counts)
    }
  }

  const options = { description: "One node's counters, latencies, traffic and peers", output: metricsSchema }
  capabilities.provideBuiltIn('reach.metrics', options, snapshot, 'agent')
  return snapshot
}
