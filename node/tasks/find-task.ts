/** Reaches a task by its id. One that an earlier command sent is in a folder that may have no node running. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { ReachNode, Task, TaskStatus } from 'agent-reach'
import { during, type JoinOptions, type Visit } from '../cli/join.ts'

const LOOK_AGAIN_MS = 100
const PROVIDER_ANSWER_MS = 2000
/** A provider says that it has the task a moment before it sends the result or the question. */
const TRAILING_NEWS_MS = 150

export function withTask(
  id: string,
  options: JoinOptions,
  work: (task: Task, node: ReachNode, isInCommandFolder: boolean) => Promise<void>
): Promise<void> {
  return during(options, async (stay) => {
    const dir = await stay.folders.ofTask(id)
    const owner = dir === undefined ? undefined : await stay.open(dir)
    const node = owner ?? (await stay.openAny())
    const done = new AbortController()
    const standingBy = dir === undefined || owner ? undefined : takeOver(stay, dir, done.signal)
    try {
      const task = node.task(id)
      // The command that has the folder may have only just opened it, too.
      if (dir !== undefined) await catchUp(async () => [await task.status()])
      await work(task, node, dir !== undefined)
    } finally {
      done.abort()
      await standingBy
    }
  })
}

/** Another command has the folder and answers for the task, but only until it ends. */
async function takeOver(stay: Visit, dir: string, done: AbortSignal): Promise<void> {
  try {
    do await sleep(2 * LOOK_AGAIN_MS, undefined, { signal: done })
    while (!(await stay.open(dir)))
  } catch {
    // Either the work is done, or it will report by itself that the task's node is not running.
  }
}

/** Gives a folder that was just opened the time to hear what its providers did while it was closed. */
export async function catchUp(look: () => Promise<TaskStatus[]>): Promise<void> {
  const end = performance.now() + PROVIDER_ANSWER_MS
  let tasks = await look()
  while (tasks.some(({ state, provider }) => state === 'waiting' && provider) && performance.now() < end) {
    await sleep(LOOK_AGAIN_MS / 4)
    tasks = await look()
  }
  if (tasks.some(({ state }) => state === 'accepted' || state === 'running')) await sleep(TRAILING_NEWS_MS)
}
