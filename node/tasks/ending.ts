/** How a task ends, for the interfaces that show it. */
import type { Task, TaskStatus } from 'agent-reach'
import { isReachError } from '../failure.ts'

export type Ending = { result: unknown } | { error: unknown }

export const hasEnded = ({ state }: TaskStatus) => state === 'done' || state === 'dead' || state === 'canceled'

/** How the task ends, or nothing if `signal` aborts first. It throws only if the task cannot be asked about. */
export async function endingOf(task: Task, signal?: AbortSignal): Promise<Ending | undefined> {
  try {
    return { result: (await task.result({ signal })) ?? null }
  } catch (error) {
    if (signal?.aborted) return undefined
    if (isReachError(error) && (await task.status()).error?.code === error.code) return { error }
    throw error
  }
}
