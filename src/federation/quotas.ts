/** What a partner is told at a limit of its own. The words are fixed, so they can say nothing of this team. */
import { refusal } from '../protocol/failure.ts'
import { inMiB, limits } from '../protocol/limits.ts'

const { exchanges, heldBytes, jobs, queuedJobs, storeShare } = limits.partner

const busy = (limit: string) =>
  refusal('BUSY', `This team is at its limit of ${limit} at the partner's node. Call more slowly.`, {
    retryAfterMs: 100
  })

export const OVER_QUOTA = {
  jobs: busy(`${jobs} queued or running calls`),
  queue: busy(`the first ${queuedJobs} places in one capability's queue`),
  exchanges: busy(`${exchanges} open calls and unconfirmed answers`),
  inputs: busy(`${inMiB(heldBytes)} of inputs held`),
  results: busy(`${inMiB(heldBytes)} of results not yet taken`),
  store: refusal(
    'STORE_FULL',
    `The partner's node is at its limit for other teams' keys and tasks, which it takes until its store is ${100 * storeShare}% full.`
  )
}
