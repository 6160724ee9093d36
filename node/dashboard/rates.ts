/** Rates and percentiles, from two readings of a node's counters. */
import type { NodeMetrics, Outcomes } from 'agent-reach'
import type { Figures, Flow, Instance } from './view.ts'

/** Outcomes per second. Unlike percentiles, these can be added up over nodes. */
export type Rates = Pick<Outcomes, 'ok' | 'failed' | 'mistaken' | 'buckets'>

export interface Activity {
  capabilities: Array<{ name: string; called: Rates; served: Rates }>
  traffic: Array<{ peer: Instance; called: FlowRates; served: FlowRates }>
}

type FlowRates = Pick<Flow, 'rate' | 'failedRate'>

/** An average over a longer time would pass for the present. */
const LONGEST_INTERVAL_MS = 120_000

export function activityBetween(before: NodeMetrics, after: NodeMetrics): Activity | undefined {
  const elapsedMs = after.uptimeMs - before.uptimeMs
  if (before.incarnation !== after.incarnation || elapsedMs <= 0 || elapsedMs > LONGEST_INTERVAL_MS) return undefined
  // A peer's counters start again if the node has had to forget it.
  const perSecond = (now: number, then = 0) => (Math.max(0, now - then) * 1000) / elapsedMs
  const ratesOf = (now: Outcomes, then: Outcomes | undefined): Rates => ({
    ok: perSecond(now.ok, then?.ok),
    failed: perSecond(now.failed, then?.failed),
    mistaken: perSecond(now.mistaken, then?.mistaken),
    buckets: now.buckets.map((count, at) => perSecond(count, then?.buckets[at]))
  })
  const capabilities = new Map(before.capabilities.map((capability) => [capability.name, capability]))
  const traffic = new Map(before.traffic.map((peer) => [peer.id, peer]))
  return {
    capabilities: after.capabilities.map(({ name, called, served }) => ({
      name,
      called: ratesOf(called, capabilities.get(name)?.called),
      served: ratesOf(served, capabilities.get(name)?.served)
    })),
    traffic: after.traffic.map(({ id, agent, called, calledFailed, served, servedFailed }) => {
      const then = traffic.get(id)
      return {
        peer: { id, agent },
        called: { rate: perSecond(called, then?.called), failedRate: perSecond(calledFailed, then?.calledFailed) },
        served: { rate: perSecond(served, then?.served), failedRate: perSecond(servedFailed, then?.servedFailed) }
      }
    })
  }
}

export const sum = <Item>(items: readonly Item[], of: (item: Item) => number) =>
  items.reduce((total, item) => total + of(item), 0)

export const rounded = (value: number) => Number(value.toPrecision(4))

/** Takes the latencies in a bucket to be evenly spread, and those past the last bound to be at it. */
export function quantile(share: number, buckets: readonly number[], boundsMs: readonly number[]): number {
  let left = share * sum(buckets, Number)
  for (const [at, upper] of boundsMs.entries()) {
    const count = buckets[at] ?? 0
    const lower = boundsMs[at - 1] ?? 0
    if (count > 0 && count >= left) return lower + ((upper - lower) * left) / count
    left -= count
  }
  return boundsMs.at(-1) ?? 0
}

export function figuresOf(parts: readonly Rates[], boundsMs: readonly number[]): Figures {
  const ok = sum(parts, (part) => part.ok)
  const judged = ok + sum(parts, (part) => part.failed)
  const rate = rounded(judged + sum(parts, (part) => part.mistaken))
  if (judged === 0) return { rate }
  const buckets = Array.from({ length: boundsMs.length + 1 }, (_, at) => sum(parts, (part) => part.buckets[at] ?? 0))
  return {
    rate,
    success: ok / judged,
    p50Ms: rounded(quantile(0.5, buckets, boundsMs)),
    p99Ms: rounded(quantile(0.99, buckets, boundsMs))
  }
}
