/**
 * Idempotent work may have been finished elsewhere while this provider was away, and its sender does not say so. A run
 * that asks a question would then keep its slot until its deadline, waiting for an answer that nobody will give.
 */
import type { Chores } from '../../protocol/chores.ts'
import { libraryError } from '../../protocol/errors.ts'
import { MINUTE, SECOND } from '../../protocol/limits.ts'
import { partnerIn } from '../../protocol/names.ts'
import type { Job } from './job.ts'

const ASK_EVERY_MS = 5 * SECOND
/** A partner cannot be asked. If it comes back later and still wants the task, that runs again. */
const PARTNER_AWAITED_MS = 10 * MINUTE

/** Whether the task is unfinished and still with this node, by the word of the node that sent it. */
export type IsWanted = (sender: string, task: string) => Promise<boolean>

export function cancelIfOrphaned(job: Job, chores: Chores, isWanted: IsWanted): void {
  const { task } = job.request
  if (task === undefined || !job.definition?.offer.idempotent) return
  const isAlone = () => !job.waiters.some(({ session }) => session.wire)
  let aloneMs = 0
  const mayBeWanted = async () =>
    partnerIn(job.caller.agent) === undefined ? isWanted(job.caller.id, task) : aloneMs < PARTNER_AWAITED_MS
  const look = async () => {
    if (job.stage !== 'running' || job.abortReason) return
    aloneMs = isAlone() ? aloneMs + ASK_EVERY_MS : 0
    // A sender that is away may yet come back.
    const isOrphan = isAlone() && !(await mayBeWanted().catch(() => true)) && isAlone()
    if (!isOrphan) return lookLater()
    job.abort(libraryError('CANCELED', 'The task has moved or ended.', { outcome: 'unknown', traceId: job.traceId }))
  }
  const lookLater = (): void => void chores.after(ASK_EVERY_MS, () => void look())
  lookLater()
}
