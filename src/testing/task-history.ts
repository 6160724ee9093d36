/** The part of a history that is about tasks, updates, questions, fan-out and events. */
import type { TaskState } from '../api.ts'
import type { Outcome } from '../protocol/errors.ts'
import type { Fingerprint, Sending } from './history.ts'

/** One `send`, or one replay of a dead letter. */
export interface SendRecord extends Sending {
  /** The task's id, which is `call` in its runs. Unset unless `send` resolved. */
  id?: string
  replay?: { force: boolean }
  /** When it resolved or rejected, or its node went down. */
  endedAt?: number
  isStored?: boolean
  /** The code that it rejected with. */
  refusal?: string
}

/** What a node said of a task, at some moment from `askedAt` to `at`. Only a verdict records one that has not ended. */
export interface TaskReport {
  task: string
  askedAt: number
  at: number
  /** `discarded` is recorded as `discard` is called. */
  state: TaskState | 'discarded' | 'missing'
  result?: Fingerprint
  code?: string
  outcome?: Outcome
}

/** A task going out to a provider, under the key that it travelled with. */
export interface Dispatch {
  task: string
  at: number
  to: string
  attempt: number
  key?: string
}

/** What one `onProgress` or one `task.updates()` was given. */
export interface Reading {
  /** The id of the call or the task. */
  of?: string
  startedAt: number
  /** A list for each restart, and one before the first. */
  stretches: Fingerprint[][]
  /** When a task's updates came to their end. */
  endedAt?: number
}

export interface QuestionRecord {
  at: number
  question: Fingerprint
  answer?: Fingerprint
}

/** From an `onAsk`, which has a `question`, or from `task.answer`, which has a `task`. */
export interface AnswerRecord {
  at: number
  answer: Fingerprint
  question?: Fingerprint
  task?: string
  /** When `task.answer` resolved. */
  storedAt?: number
}

export interface FanOutRecord {
  node: string
  capability: string
  startedAt: number
  /** Its options rule some providers out. */
  isNarrowed?: boolean
  /** Unset unless `callAll` resolved. */
  end?: { at: number; outcomes: BranchRecord[] }
}

export interface BranchRecord {
  agent: string
  /** The same as `call` in its runs. Unset if `callAll` had to wait for a first provider. */
  id?: string
  result?: Fingerprint
  outcome?: Outcome
}

export interface Publication {
  at: number
  publisher: string
  event: string
  value: Fingerprint
}

/** There is no `value` where a schema may have changed it. */
export interface Handling extends Omit<Publication, 'value'> {
  node: string
  group?: string
  /** Counts a process's subscriptions to the event, from 0. */
  subscription: number
  value?: Fingerprint
}
