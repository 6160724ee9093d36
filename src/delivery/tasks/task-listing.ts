/** Lists this node's own tasks in the order of their ids, from an index where there is one. */
import type { TaskListOptions, TaskStatus } from '../../api.ts'
import { idsInLine } from './lanes.ts'
import { liveStatus, type Saved } from './live-status.ts'
import type { Outbox } from './outbox.ts'
import { DEAD, TASKS } from './stored-task.ts'
import { recordSchema, statusOf, type TaskRecord } from './task-record.ts'

const LIST_PAGE = 32
/** Their index is not in the order of ids, so each list reads all of it. Among more, a scan soon finds enough. */
const MOST_INDEXED = 20_000

type ListPage = { statuses: TaskStatus[]; last: string | undefined }

export async function listTasks(
  outbox: Outbox,
  { after = '', capability, limit = 100, state }: TaskListOptions
): Promise<TaskStatus[]> {
  const listed: TaskStatus[] = []
  const unfinished = await unfinishedAfter(outbox, after, state)
  for (let last: string | undefined = after; last !== undefined && listed.length < limit;) {
    const ids: string[] | undefined =
      state === 'dead' ? await deadAfter(outbox, last) : unfinished?.splice(0, LIST_PAGE)
    const page: ListPage = await (ids ? pageOf(outbox, ids) : pageAfter(outbox, last))
    listed.push(
      ...page.statuses.filter(
        (task) => (state ?? task.state) === task.state && (capability ?? task.capability) === task.capability
      )
    )
    last = page.last
  }
  return listed.slice(0, limit)
}

/** Spares a list of unfinished tasks the reading of a day's finished ones. */
async function unfinishedAfter(
  outbox: Outbox,
  after: string,
  state: TaskListOptions['state']
): Promise<string[] | undefined> {
  const { retained } = outbox
  const isUnfinished = state === 'waiting' || state === 'accepted' || state === 'running'
  if (!isUnfinished || retained.unfinishedTasks >= MOST_INDEXED) return undefined
  const ids = await idsInLine(retained, MOST_INDEXED)
  return ids && [...ids].filter((id) => id > after).toSorted()
}

async function deadAfter(outbox: Outbox, after: string): Promise<string[]> {
  return (await outbox.retained.entries(DEAD, after, LIST_PAGE)).map(([id]) => id)
}

async function pageOf(outbox: Outbox, ids: string[]): Promise<ListPage> {
  const found = await Promise.all(ids.map((id) => outbox.retained.get(TASKS + id, recordSchema)))
  return {
    statuses: found.flatMap((stored, at) => (stored ? statusNow(outbox, ids[at]!, stored.value) : [])),
    last: ids.at(-1)
  }
}

async function pageAfter(outbox: Outbox, after: string): Promise<ListPage> {
  const { found, last } = await outbox.retained.list(TASKS, after, LIST_PAGE, recordSchema)
  return { statuses: found.map(({ key, value }) => statusNow(outbox, key.slice(TASKS.length), value)), last }
}

function statusNow(outbox: Outbox, id: string, stored: TaskRecord): TaskStatus {
  const task = outbox.held.peek(id)
  return task?.saved ? liveStatus(task as Saved) : statusOf(id, stored)
}
