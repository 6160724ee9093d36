/** Makes one view of the team from what its nodes last said. */
import type { NodePeers, PeerInfo } from 'agent-reach'
import { MOST_ROWS } from './lists.ts'
import { splitByReach } from './partitions.ts'
import type { Asker, Probe } from './probe.ts'
import { figuresOf, rounded, sum, type Rates } from './rates.ts'
import type { Flow, Group, Instance, NodeView, TeamView } from './view.ts'

const MOST_FLOWS = 1000
const MOST_BREAKS = 200
const MOST_CAPABILITIES = 500
const MOST_BREAKERS = 20

function nodeViewOf({ id, agent, state, reason, weight, tags }: PeerInfo, probe: Probe): NodeView {
  const { metrics, activity, fault } = probe
  const known = { id, agent, state: fault?.isSilence ? 'lost' : state, reason, weight, tags, fault: fault?.message }
  if (!metrics) return known
  const { uptimeMs, unfinishedTasks, deadLetters, capabilities, latencyBoundsMs } = metrics
  const side = (name: 'called' | 'served') =>
    figuresOf(activity?.capabilities.map((capability) => capability[name]) ?? [], latencyBoundsMs)
  const load = {
    uptimeMs,
    unfinishedTasks,
    deadLetters,
    breakers: metrics.breakers.slice(0, MOST_BREAKERS),
    served: side('served'),
    called: side('called'),
    running: sum(capabilities, ({ running }) => running),
    queued: sum(capabilities, ({ queued }) => queued)
  }
  return { ...known, load }
}

/** Each call is counted by its caller, unless that is a partner, which cannot be asked. */
function flowsOf(probes: readonly Probe[]): { flows: Flow[]; partners: Instance[] } {
  const flows: Flow[] = []
  const partners = new Map<string, Instance>()
  for (const { instance, activity } of probes) {
    for (const { peer, called, served } of activity?.traffic ?? []) {
      const isPartner = peer.agent.includes('/')
      if (isPartner && partners.size < MOST_ROWS) partners.set(peer.id, peer)
      if (called.rate > 0) flows.push({ from: instance.id, to: peer.id, ...called })
      if (isPartner && served.rate > 0) flows.push({ from: peer.id, to: instance.id, ...served })
    }
  }
  const shown = flows.toSorted((a, b) => b.failedRate - a.failedRate || b.rate - a.rate).slice(0, MOST_FLOWS)
  return {
    flows: shown.map((flow) => ({ ...flow, rate: rounded(flow.rate), failedRate: rounded(flow.failedRate) })),
    partners: [...partners.values()]
  }
}

/** As callers see them, so that a call that found no provider counts too. */
function capabilitiesOf(probes: readonly Probe[], boundsMs: number[]): Pick<TeamView, 'totals' | 'capabilities'> {
  const byName = new Map<string, Rates[]>()
  for (const { name, called } of probes.flatMap(({ activity }) => activity?.capabilities ?? [])) {
    if (called.ok + called.failed + called.mistaken === 0) continue
    if (!byName.has(name)) byName.set(name, [])
    byName.get(name)!.push(called)
  }
  const all = Array.from(byName, ([name, parts]) => ({ name, ...figuresOf(parts, boundsMs) }))
  return {
    totals: figuresOf([...byName.values()].flat(), boundsMs),
    capabilities: all.toSorted((a, b) => b.rate - a.rate).slice(0, MOST_CAPABILITIES)
  }
}

export function teamViewOf(node: Asker, known: NodePeers, byId: ReadonlyMap<string, Probe>, everyMs: number): TeamView {
  const probes = [...byId.values()]
  const nodes = [...known.peers, ...known.lost].map((peer) => nodeViewOf(peer, byId.get(peer.id)!))
  const idsOf = (isLost: boolean) => nodes.filter(({ state }) => (state === 'lost') === isLost).map(({ id }) => id)
  const split = splitByReach(new Map(idsOf(false).map((id) => [id, byId.get(id)!.metrics?.peers])))
  const membersOf = (ids: string[]) => ids.map((id) => byId.get(id)!.instance)
  const { flows, partners } = flowsOf(probes)
  const groups: Group[] = [
    ...split.groups.map((ids) => ({ kind: 'answering' as const, members: membersOf(ids) })),
    { kind: 'unreachable', members: membersOf(idsOf(true)) },
    { kind: 'partners', members: partners }
  ]
  const approvals = probes.flatMap((probe) => probe.approvals)
  return {
    team: node.team.name,
    self: { id: node.id, agent: node.name },
    everyMs,
    seedFaults: known.seedFaults,
    nodes,
    groups: groups.filter(({ members }) => members.length > 0),
    flows,
    breaks: split.breaks.slice(0, MOST_BREAKS),
    ...capabilitiesOf(probes, byId.get(node.id)?.metrics?.latencyBoundsMs ?? []),
    approvals: approvals.toSorted((a, b) => a.since - b.since).slice(0, MOST_ROWS),
    approvalCount: sum(probes, ({ approvalCount }) => approvalCount)
  }
}
