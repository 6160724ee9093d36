/** A history's tasks, indexed, with the limits that the promise about tasks states. */
import type { History, RunRecord } from '../history.ts'
import type { SendRecord, TaskReport } from '../task-history.ts'

export interface TaskStory {
  id: string
  /** The first `send` that resolved. */
  first: SendRecord
  /** Every send and replay that stored it or may have, in the order begun. */
  sends: SendRecord[]
  /** Shared by the tasks that have one key, given or derived. */
  work: string
  reports: TaskReport[]
  /** Leaves out those that did nothing. */
  runs: RunRecord[]
}

/** A rejection says that nothing was stored, unless it was a sync that failed. */
const mayHaveStored = ({ refusal }: SendRecord) => refusal === undefined || refusal === 'STORE_FAILED'

export function storiesOf(
  history: History,
  nameOf: (send: SendRecord) => string | undefined,
  runsOf: (task: { id: string }) => RunRecord[]
): TaskStory[] {
  const stories = new Map<string, TaskStory>()
  const names = new Map(history.tasks.filter(({ replay }) => !replay).map((send) => [send, nameOf(send)]))
  for (const [first, name] of names) {
    const { id } = first
    if (id === undefined || stories.has(id)) continue
    stories.set(id, { id, first, sends: [], work: name ?? id, reports: [], runs: runsOf({ id }) })
  }
  for (const send of history.tasks.filter(mayHaveStored)) {
    const isRepeated = ({ first, work }: TaskStory) => first.node === send.node && work === names.get(send)
    const owners = send.id === undefined ? [...stories.values()].filter(isRepeated) : [stories.get(send.id)]
    for (const story of owners) story?.sends.push(send)
  }
  for (const report of history.reports) stories.get(report.task)?.reports.push(report)
  return [...stories.values()]
}

/** The sends after the first that were under way at some time from `from` to `to`. Each may have begun the task anew. */
export function renewals({ sends }: TaskStory, from: number, to: number): SendRecord[] {
  return sends.slice(1).filter(({ startedAt, endedAt = Infinity }) => startedAt <= to && endedAt >= from)
}

export function wasDiscarded({ reports }: TaskStory, by: number): boolean {
  return reports.some(({ state, at }) => state === 'discarded' && at <= by)
}

/** Whether, by the time `by`, the node had lost something that it wrote between the two times of `written`. */
export function lostDisk({ faults }: History, node: string, written: readonly [number, number], by: number): boolean {
  return faults.some(
    ({ at, nodes, diskAsOf = Infinity }) => nodes[0] === node && diskAsOf <= written[1] && written[0] <= at && at <= by
  )
}

/** Says so if, from `from` to `by`, the sender was restarted on a disk that held nothing written after `writtenBy`. */
export function senderLostDisk(history: History, { node }: SendRecord, from: number, writtenBy: number, by: number) {
  return lostDisk(history, node, [from, writtenBy], by) ? `"${node}" had lost its disk` : undefined
}

/** Says so if the sender, or a provider that it used, went back to a copy in which the task had no result. */
export function rolledBack({ faults, dispatches }: History, story: TaskStory, by: number): string | undefined {
  const { id, first, sends, reports } = story
  const doneAt = reports.find(({ state }) => state === 'done')?.at ?? Infinity
  const fault = faults.find(({ at, nodes: [node], diskAsOf = 0 }) => {
    if (diskAsOf === 0 || diskAsOf > doneAt || at < sends[0]!.startedAt || at > by) return false
    return node === first.node || dispatches.some(({ task, to }) => task === id && to === node)
  })
  return fault && `"${fault.nodes[0]}" had been restored from an old copy`
}

/** A node judges how long it was down by its date, so a step of that moves its tasks' delays and deadlines. */
export function restartedAfterStep({ faults }: History, node: string, from: number, by: number): boolean {
  const own = faults.filter(({ nodes, at }) => nodes[0] === node && at <= by)
  const step = own.find(({ kind }) => kind === 'clock-step')
  return step !== undefined && own.some(({ kind, at }) => kind === 'restart' && at >= Math.max(from, step.at))
}
