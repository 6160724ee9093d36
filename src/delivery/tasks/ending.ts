/** What is stored of a task once its call has ended. */
import { refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import type { Leg } from '../calling/leg.ts'
import { finisherAt } from './holders.ts'
import type { TaskRecord } from './task-record.ts'

export const CANCELED = refusal('CANCELED', 'The task was canceled.')
export const NO_BODY = new Uint8Array()

export interface Ending {
  answer: Answer
  attempts: number
  /** Where the answer came from, if a provider gave it. */
  at: Leg | undefined
  isCanceled: boolean
}

export function holderAway(capability: string, holder: { agent: string; id: string }, allowedMs: number): Failure {
  return refusal(
    'DEADLINE',
    `"${capability}" gave no result within ${Math.round(allowedMs)} ms. It went to "${holder.agent}" (${holder.id}), ` +
      'which is away or not answering. Find out whether it took effect before you replay it.'
  )
}

/** For a task that has no call in this process, though an earlier process may have sent it. */
export function canceledUnsent({ attempts, holder, ran }: TaskRecord): Ending {
  return {
    answer: { ...CANCELED, outcome: holder ? 'unknown' : (ran ?? 'not-run') },
    attempts,
    at: undefined,
    isCanceled: true
  }
}

/** That a replay did not run says nothing of what it replayed. */
export function withEarlierDoubt({ wasInDoubt }: TaskRecord, ending: Ending): Ending {
  const { answer } = ending
  if (!wasInDoubt || answer instanceof Uint8Array || answer.outcome !== 'not-run') return ending
  return { ...ending, answer: { ...answer, outcome: 'unknown' } }
}

export function endedRecord(record: TaskRecord, { answer, attempts, at, isCanceled }: Ending): TaskRecord {
  const { failure, queued, state, work } = record
  if (state === 'canceled') {
    // Its holder has been told. A late result changes nothing, but the word that it never started is worth keeping.
    const outcome = !(answer instanceof Uint8Array) && answer.outcome === 'not-run' ? 'not-run' : failure!.outcome
    return { ...record, queued: undefined, work: undefined, failure: { ...failure!, outcome } }
  }
  const holder = at ? finisherAt(at.route) : record.holder
  const ended: TaskRecord = { ...record, attempts, holder, queued: undefined, work: undefined }
  if (answer instanceof Uint8Array) {
    ended.state = 'done'
    ended.result = answer
    return ended
  }
  if (!isCanceled) return { ...ended, state: 'dead', failure: answer, work }
  const errand = holder && answer.outcome === 'unknown' && { queued, work: { ...work!, body: NO_BODY } }
  return { ...ended, state: 'canceled', failure: answer, ...errand }
}
