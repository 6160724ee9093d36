/** The limits that the promise about keys states. Nothing else excuses anything. */
import { defaults, SECOND } from '../../protocol/limits.ts'
import { rankForKey } from '../../routing/rendezvous.ts'
import type { Route } from '../../routing/route.ts'
import type { Wire } from '../backend.ts'
import type { CallRecord, History, Life, RunRecord } from '../history.ts'
import { Wires } from '../wires.ts'
import type { Work } from './evidence.ts'
import { lostDisk } from './task-evidence.ts'

/** Views and links have this long to mend after a fault is lifted or a node starts. */
export const MENDING_MS = 10 * SECOND
/** A caller with no memory looks at the first provider in rank and the next two. */
const PROVIDERS_ASKED = 3

const NODE_GOES = new Set(['freeze', 'crash', 'stop', 'power-cut'])

/** A slow enough wire looks silent, and under a cap any large payload makes it so. */
const isBad = ({ state, latencyMs, jitterMs, bytesPerSecond }: Wire) =>
  state !== 'open' || latencyMs + jitterMs >= SECOND / 2 || bytesPerSecond < Infinity

/** Whether, going by the faults alone, anything stood between two nodes from `MENDING_MS` before `from` until `to`. */
export function wasOutOfReach(history: History, pair: readonly [string, string], from: number, to: number): boolean {
  const since = from - MENDING_MS
  // A node that has been seen to agree with the rest needs no more time to join.
  const agreedAt = history.settlings.findLast(({ endedAt, difference }) => endedAt <= from && !difference)?.endedAt
  const joinedBy = Math.max(since, agreedAt ?? -Infinity, history.agreements.findLast((at) => at <= from) ?? -Infinity)
  const isUpThroughout = (name: string) =>
    history.lives.some(
      ({ node, startedAt, endedAt = Infinity }) => node === name && startedAt <= joinedBy && endedAt >= to
    )
  if (!pair.every(isUpThroughout)) return true
  const wires = new Wires()
  const gone = new Set<string>()
  const isCut = () => gone.size > 0 || isBad(wires.wireOf(...pair)) || isBad(wires.wireOf(pair[1], pair[0]))
  for (const fault of history.faults) {
    if (fault.at > to) break
    if (fault.at >= since && isCut()) return true
    wires.apply(fault)
    if (!fault.nodes.every((name) => pair.includes(name))) continue
    if (fault.kind === 'reset' && fault.at >= since) return true
    if (NODE_GOES.has(fault.kind)) gone.add(fault.nodes[0]!)
    else if (fault.kind === 'thaw' || fault.kind === 'restart') gone.delete(fault.nodes[0]!)
  }
  return isCut()
}

/** Whether an earlier call from the same node tied the key to `run`, and the node still has the disk that says so. */
export function remembers(history: History, work: Work, call: CallRecord, run: RunRecord): boolean {
  return work.calls.some(({ id, node, startedAt, end }) => {
    if (node !== call.node || id === call.id || startedAt > call.startedAt) return false
    const endedAt = call.end?.at ?? Infinity
    const wasTold = end?.ok && end.at <= endedAt && run.end?.ok && end.result === run.end.result
    // Idempotent work moves on from a provider that has not answered.
    const isTied = wasTold || (id === run.call && !run.idempotent)
    return isTied && !lostDisk(history, node, [startedAt, wasTold ? end.at : run.startedAt], endedAt)
  })
}

/** Why `call` may have missed `run`, which was made under the same key and whose trace was on disk by `storedAt`. */
export function excuseFor(history: History, work: Work, call: CallRecord, run: RunRecord, storedAt: number) {
  const endedAt = call.end?.at ?? Infinity
  if (endedAt - (run.end?.at ?? run.startedAt) >= defaults.keyRetentionMs) return 'the key had expired'
  const lastRun = work.runs.findLast((other) => other.call === call.id)
  if (lostDisk(history, run.node, [run.startedAt, storedAt], lastRun?.startedAt ?? endedAt))
    return `"${run.node}" had lost its disk`
  if (remembers(history, work, call, run)) return undefined
  const forgetful = `"${call.node}" had no memory of the key, and its holder "${run.node}"`
  if (wasOutOfReach(history, [call.node, run.node], call.startedAt, call.sends.at(-1)?.at ?? endedAt)) {
    return `${forgetful} was out of reach`
  }
  return isOutranked(history, call.startedAt, endedAt, run)
    ? `${forgetful} was not among the first ${PROVIDERS_ASKED} in rank`
    : undefined
}

/** A caller that has tied a key to an instance which is gone for good can only ever be told `unknown`. */
export function excuseForDoubt(history: History, work: Work, call: CallRecord): string | undefined {
  const { end } = call
  if (!end || end.ok || end.outcome !== 'unknown' || call.sends.length > 0) return undefined
  const earlier = work.calls.filter((other) => other.node === call.node && other.startedAt < call.startedAt)
  // A holder is remembered before anything is sent, so a call that was cut short may have chosen any provider.
  const mayHaveChosen = ({ sends, end }: CallRecord, life: Life) =>
    life.startedAt <= (end?.at ?? Infinity) && (sends.length === 0 || sends.some(({ to }) => to === life.node))
  const gone = history.lives.find(
    (life) =>
      life.provided.includes(call.capability) &&
      history.lives.findLast(({ node, startedAt }) => node === life.node && startedAt <= call.startedAt)?.id !==
        life.id &&
      earlier.some((other) => mayHaveChosen(other, life))
  )
  return gone && `"${call.node}" had taken the key to "${gone.node}", which had lost its disk`
}

export function isOutranked({ lives }: History, from: number, to: number, run: RunRecord): boolean {
  const since = from - MENDING_MS
  const rivals = lives.filter(
    ({ provided, startedAt, endedAt = Infinity }) =>
      provided.includes(run.capability) && startedAt <= to && endedAt >= since
  )
  const routes = [...new Set(rivals.map(({ id }) => id))].map((peer) => ({ peer }) as Route)
  const asked = rankForKey(routes, run.key ?? '').slice(0, PROVIDERS_ASKED)
  return !rivals.some(({ node, id }) => node === run.node && asked.some(({ peer }) => peer === id))
}
