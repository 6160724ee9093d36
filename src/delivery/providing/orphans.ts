/**
 * Idempotent work may have been finished elsewhere while this provider was away, and its sender does not say so. A run
 * that asks a question would then keep its slot until its deadline, waiting for an answer that nobody will give.
 */
import type { Chores } from '../../protocol/chores.ts'
import { libraryError } from '../../protocol/errors.ts'
import { SECOND } from '../../protocol/limits.ts'
import type { Job } from './job.ts'

const ASK_EVERY_MS = 5 * SECOND

/** Whether the task is unfinished and still with this node, by the word of the node that sent it. */
export type IsWanted = (sender: string, task: string) => Promise<boolean>

export function cancelIfOrphaned(job: Job, chores: Chores, isWanted: IsWanted): void {
  const { task } = job.request
  if (task === undefined || !job.definition?.offer.idempotent) return
  const isAlone = () => !job.waiters.some(({ session }) => session.wire)
  const look = async () => {
    if (job.stage !== 'running' || job.abortReason) return
    // A sender that is away may yet come back.
    const isOrphan = isAlone() && !(await isWanted(job.caller.id, task).catch(() => true)) && isAlone()
    if (!isOrphan) return lookLater()
    job.abort(libraryError('CANCELED', 'The task has moved or ended.', { outcome: 'unknown', traceId: job.traceId }))
  }
  const lookLater = (): void => void chores.after(ASK_EVERY_MS, () => void look())
  lookLater()
}
