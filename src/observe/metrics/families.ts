/** A snapshot as Prometheus names it. The only label that users' names fill is `capability`, which the meters bound. */
import { SECOND } from '../../protocol/limits.ts'
import type { CapabilityMetrics, NodeMetrics } from './schemas.ts'

type Sample = [labels: Record<string, string | number>, value: number, suffix?: string]

export interface Family {
  name: string
  help: string
  type: 'counter' | 'gauge' | 'histogram'
  samples(this: void, node: NodeMetrics): Sample[]
}

type Side = 'called' | 'served'

function family(name: string, help: string, samples: Family['samples']): Family {
  const type = name.endsWith('_total') ? 'counter' : name.endsWith('_duration_seconds') ? 'histogram' : 'gauge'
  return { name: `reach_${name}`, help, type, samples }
}

const ofNode = (name: string, help: string, read: (node: NodeMetrics) => number) =>
  family(name, help, (node) => [[{}, read(node)]])

const byCapability = (name: string, help: string, read: (one: CapabilityMetrics, node: NodeMetrics) => number) =>
  family(name, help, (node) => node.capabilities.map((one) => [{ capability: one.name }, read(one, node)]))

function outcomes(side: Side): Family['samples'] {
  return ({ capabilities }) =>
    capabilities.flatMap((one) =>
      (['ok', 'failed', 'mistaken'] as const).map((result): Sample => [
        { capability: one.name, result },
        one[side][result]
      ])
    )
}

function latencies(side: Side): Family['samples'] {
  return ({ capabilities, latencyBoundsMs }) =>
    capabilities.flatMap(({ name: capability, [side]: { buckets, sumMs } }): Sample[] => {
      let count = 0
      const cumulative = buckets.map((inBucket, at): Sample => {
        const bound = latencyBoundsMs[at]
        return [{ capability, le: bound === undefined ? '+Inf' : bound / SECOND }, (count += inBucket), '_bucket']
      })
      return count === 0
        ? []
        : [...cumulative, [{ capability }, sumMs / SECOND, '_sum'], [{ capability }, count, '_count']]
    })
}

export const FAMILIES: readonly Family[] = [
  family('calls_total', "This node's calls, notifications and tasks that have ended.", outcomes('called')),
  family('call_duration_seconds', 'Their time from first to last, with waits and retries.', latencies('called')),
  byCapability('retries_total', 'Attempts after the first.', (one) => one.retries),
  byCapability('calls_saved_total', 'Calls that succeeded on a later attempt.', (one) => one.savedByRetry),
  family('jobs_total', 'Work that this node has served.', outcomes('served')),
  family('job_duration_seconds', 'Its time from arrival to answer, with the queue.', latencies('served')),
  byCapability('jobs_refused_total', 'Requests turned away unstarted.', (one) => one.refused),
  byCapability('duplicates_total', 'Requests answered from an earlier run.', (one) => one.duplicates),
  byCapability('jobs_running', 'Handlers under way.', (one) => one.running),
  byCapability('queue_depth', 'Jobs that wait for a slot.', (one) => one.queued),
  ofNode('calls_open', 'Calls that have yet to end.', (node) => node.openCalls),
  ofNode(
    'tasks_unfinished',
    'Tasks that this node has sent, and that have yet to end.',
    (node) => node.unfinishedTasks
  ),
  byCapability('dead_lettered_total', 'Tasks that have become dead letters.', (one) => one.deadLettered),
  ofNode('dead_letters', 'Dead letters that wait to be replayed or discarded.', (node) => node.deadLetters),
  byCapability(
    'breakers_open',
    'Providers that this node passes over for their failures.',
    ({ name }, { breakers }) => breakers.filter(({ capability }) => capability === name).length
  ),
  ofNode('peers_known', 'Other instances that have not said goodbye.', ({ peers }) => peers.known),
  ofNode('peers_answering', 'Those that nothing shows to be out of reach.', ({ peers }) => peers.answering),
  ofNode('peers_answering_ratio', 'Their share, and 1 if none is known.', ({ peers }) =>
    peers.known === 0 ? 1 : peers.answering / peers.known
  ),
  ofNode('neighbours', 'Members that this node is in direct touch with.', ({ peers }) => peers.neighbours.length),
  ofNode('cut_off', '1 while this node reaches no member of its team.', (node) => Number(node.isCutOff)),
  ofNode('events_published_total', 'Events that this node has published.', ({ events }) => events.published),
  ofNode('events_handled_total', 'Events that its subscriptions have handled.', ({ events }) => events.handled),
  family('events_dropped_total', 'Events that were dropped.', ({ events }) =>
    Object.entries(events.dropped).map(([reason, count]) => [{ reason }, count])
  ),
  ofNode('store_bytes', 'The room taken by tasks, keys and results.', (node) => node.storedBytes),
  ofNode('store_limit_bytes', 'The room that they may take.', (node) => node.maxStoredBytes),
  ofNode('invite_expiry_timestamp_seconds', "When this node's invite expires.", (node) => node.inviteExpiresAt / SECOND)
]
