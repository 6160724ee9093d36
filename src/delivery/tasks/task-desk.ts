/** What can be asked of a task by its id. Handles are made of these, whether the task is this node's or another's. */
import type { DeadLetter, TaskStatus, TaskStreamEvent } from '../../api.ts'

/** How far a reader has got. A task that is replayed begins a new edition, whose updates count from 0. */
export type Bookmark = { position: number; edition?: string }

/** A bookmark as the id of the event before it. */
export const EVENT_ID = /^\d{1,15}(-\w{1,64})?$/

export const eventIdAt = (position: number, edition = '') => (edition ? `${position}-${edition}` : String(position))

export function bookmarkAfter(eventId: string): Bookmark {
  const [position, edition = ''] = eventId.split('-')
  return { position: Number(position), edition }
}

export interface UpdatePage {
  /** `restart` marks the end of the updates of a run that did not finish. */
  items: TaskStreamEvent[]
  next: number
  edition: string
  /** The task has ended, and there are no more. */
  isOver: boolean
}

/** A `signal` ends a wait, and nothing else. */
export interface TaskDesk {
  status(id: string): Promise<TaskStatus>
  accepted(id: string, signal?: AbortSignal): Promise<void>
  result(id: string, signal?: AbortSignal): Promise<unknown>
  /** Waits until there is something after `bookmark`, or the task has ended. */
  updates(id: string, bookmark: Bookmark, signal?: AbortSignal): Promise<UpdatePage>
  answer(id: string, value: unknown, question?: string): Promise<void>
  cancel(id: string): Promise<TaskStatus>
  inspect(id: string): Promise<DeadLetter>
  replay(id: string, force: boolean): Promise<void>
  discard(id: string): Promise<void>
}
