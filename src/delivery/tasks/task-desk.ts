/** What can be asked of a task by its id. Handles are made of these, whether the task is this node's or another's. */
import type { DeadLetter, TaskListOptions, TaskStatus } from '../../api.ts'

export interface UpdatePage {
  /** `restart` marks the end of the updates of a run that did not finish. */
  items: Array<{ update: unknown } | { restart: true }>
  next: number
  /** The task has ended, and there are no more. */
  isOver: boolean
}

/** A `signal` ends a wait, and nothing else. */
export interface TaskDesk {
  status(id: string): Promise<TaskStatus>
  accepted(id: string, signal?: AbortSignal): Promise<void>
  result(id: string, signal?: AbortSignal): Promise<unknown>
  /** Waits until there is something after `position`, or the task has ended. */
  updates(id: string, position: number, signal?: AbortSignal): Promise<UpdatePage>
  answer(id: string, value: unknown): Promise<void>
  cancel(id: string): Promise<TaskStatus>
  list(options: TaskListOptions): Promise<TaskStatus[]>
  inspect(id: string): Promise<DeadLetter>
  replay(id: string, force: boolean): Promise<void>
  discard(id: string): Promise<void>
}
