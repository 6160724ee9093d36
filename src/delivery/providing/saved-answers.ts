/** One session's unconfirmed answers on disk, for a caller that comes back after this node has restarted. */
import { answerSchema, failure, type Answer } from '../../protocol/failure.ts'
import { MINUTE } from '../../protocol/limits.ts'
import type { Receipt } from '../retained.ts'
import { Job } from './job.ts'
import type { Jobs } from './jobs.ts'
import type { Exchange } from './session.ts'

/** Time for a caller to come back for an answer whose deadline this node does not know or has seen pass. */
export const LINGER_MS = 5 * MINUTE
const BYTES_PER_REVIEW = 256 * 1024

export const sizeOf = (answer: Answer) => (answer instanceof Uint8Array ? answer.length : answer.message.length)

export class SavedAnswers {
  private readonly jobs: Jobs
  private readonly folder: string

  constructor(jobs: Jobs, sessionName: string) {
    this.jobs = jobs
    this.folder = `answer/${sessionName}/`
  }

  /** Returns whether any is left to review. */
  review(exchanges: Iterable<Exchange>, atOnce: boolean): boolean {
    let isAnyLeft = false
    for (const exchange of exchanges) {
      const { answer, needsSaving, saved } = exchange
      // Updates are not saved with it, and a result must not pass for the end of a stream that has a gap.
      if (!answer || !needsSaving || saved || exchange.feed) continue
      // A large answer is given time to travel first.
      if (!atOnce && exchange.reviews++ <= sizeOf(answer) / BYTES_PER_REVIEW) isAnyLeft = true
      else exchange.saved = this.save(exchange, answer)
    }
    return isAnyLeft
  }

  /** Answers an exchange that began in a session that is gone. No record proves nothing: the folder may be an old copy. */
  async recover(exchange: Exchange, { key, fingerprint }: { key?: string; fingerprint?: string }): Promise<void> {
    const { keys, node, retained } = this.jobs
    const { id, session } = exchange
    let found: Job | Answer | undefined
    try {
      if (key === undefined) {
        const stored = await retained.get(this.folder + id, answerSchema)
        exchange.saved = Promise.resolve(stored?.receipt)
        found = stored?.value
      } else {
        do found = await keys.look(session.caller, key, fingerprint, exchange)
        while (found instanceof Job && found.stage === 'ended')
      }
    } catch {
      // An unreadable record is as good as none.
    }
    // A job that has yet to start may end "not-run", which would not speak for the run that was lost.
    if (found instanceof Job && !found.isUnstarted) return this.jobs.attach(exchange, found)
    const advice = 'Find out whether it took effect before you call again.'
    const lost = `"${node.self.principal.agent}" restarted, and has no record of how the call ended. ${advice}`
    session.answer(exchange, found instanceof Job || !found ? failure('UNREACHABLE', 'unknown', lost) : found)
  }

  /** What is left behind expires by itself. */
  discard({ id, saved }: Exchange): void {
    saved
      ?.then((receipt) => receipt && this.jobs.retained.delete(this.folder + id, receipt, { sync: false }))
      .catch(() => {})
  }

  /** If this fails, a restart before the caller's return leaves the outcome unknown, and nothing worse. */
  private async save({ id, deadline, session }: Exchange, answer: Answer): Promise<Receipt | undefined> {
    const { node, retained } = this.jobs
    if (session.ofPartner ? retained.isFullForPartners : retained.refusalIfFull()) return undefined
    const keepMs = Math.max(0, deadline - node.clock.now()) + LINGER_MS
    return retained.put(this.folder + id, answer, { size: sizeOf(answer), keepMs, sync: false }).catch(() => undefined)
  }
}
