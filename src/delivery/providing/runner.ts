/** A job from its slot to its answer. Keyed work has a sync on either side of its handler. */
import { isTaskKey } from '../keys.ts'
import { endingOf, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { SECOND } from '../../protocol/limits.ts'
import { storeFailure } from '../retained.ts'
import { notOffered, type Door } from './admission.ts'
import type { Capability } from './capabilities.ts'
import type { HandlerHost } from './handler-context.ts'
import type { Job } from './job.ts'
import { runHandler } from './run-handler.ts'

export interface RunnerHost extends Door, HandlerHost {
  advance(capability: Capability): void
  end(job: Job, answer: Answer): void
}

export class Runner {
  private readonly host: RunnerHost

  constructor(host: RunnerHost) {
    this.host = host
  }

  start(job: Job, capability: Capability): void {
    capability.running++
    capability.limiter?.spend()
    if (job.keyRecord === undefined) return this.run(job)
    job.stage = 'starting'
    job.beforeStart?.()
    const withoutRunning = (failed: Failure) => this.onHandlerEnd(job, failed)
    this.host.keys.record(job).then(
      () => {
        const { abortReason } = job
        job.isStored = true
        if (!abortReason) {
          this.run(job)
          // The review has been and gone.
          return job.timer && job.acknowledge()
        }
        withoutRunning(
          this.host.chores.stopped ? notOffered(job, this.host) : refusal(abortReason.code, abortReason.message)
        )
      },
      (error) => withoutRunning(this.storeFailure(error))
    )
  }

  private run(job: Job): void {
    const { attempt, key } = job.request
    job.stage = 'running'
    job.span.acted(this.host.node.clock.now())
    this.host.node.events.emitWork?.({
      type: 'job.started',
      ...job.about(),
      attempt,
      key,
      idempotent: job.definition!.offer.idempotent
    })
    if (job.span.twin) job.span.twin.within(() => runHandler(job, this.host, this.onHandlerEnd))
    else runHandler(job, this.host, this.onHandlerEnd)
  }

  private readonly onHandlerEnd = (job: Job, given: Answer): void => {
    if (job.stage === 'ended') return
    const answer = job.output?.close() ?? given
    if (job.stage === 'running')
      this.host.node.events.emitWork?.({ type: 'job.ended', ...job.about(), ...endingOf(answer) })
    const capability = job.capability!
    capability.running--
    if (job.keyRecord === undefined) this.host.end(job, answer)
    else if (this.mayAwaitSender(job, answer)) this.answerUnsaved(job, answer)
    else void this.endKeyed(job, answer)
    if (capability.queue.size > 0 || capability.watchers.size > 0) this.host.advance(capability)
  }

  /** Call when the job's moment is over. */
  saveUnlessCollected(job: Job): void {
    const { unsaved } = job
    if (!unsaved) return
    job.unsaved = undefined
    void this.endKeyed(job, unsaved)
  }

  /** Brief work's sender has mostly synced the result by its review. The next of an affinity key cannot wait for that. */
  private mayAwaitSender(job: Job, answer: Answer): answer is Uint8Array {
    const isReviewAhead = !job.timer && !this.host.chores.stopped
    return isReviewAhead && job.request.affinity === undefined && job.hasCaller && mayAnswerAtOnce(job, answer)
  }

  private answerUnsaved(job: Job, result: Uint8Array): void {
    job.stage = 'ending'
    job.unsaved = result
    this.answerEarly(job, result)
  }

  private answerEarly(job: Job, result: Answer): void {
    if (!job.isAnsweredEarly) this.host.node.tracer.endJob(job, result)
    job.isAnsweredEarly = true
    job.answerWaiters(result)
  }

  async endKeyed(job: Job, answer: Answer): Promise<void> {
    if (job.isCollected) return this.host.end(job, answer)
    job.stage = 'ending'
    const isErased = !(answer instanceof Uint8Array) && mayRunAgain(answer, job.definition?.offer.idempotent === true)
    try {
      if (job.output) await job.output.flush()
      if (mayAnswerAtOnce(job, answer)) this.answerEarly(job, answer)
      await (isErased ? this.host.keys.erase(job) : this.host.keys.record(job, answer))
      this.host.end(job, answer)
    } catch (error) {
      // The record still says "started", which errs on the safe side.
      if (isErased && !job.isTask) return this.host.end(job, answer)
      // The ending cannot be promised until it is on disk. It is kept, and a repeat of the key gets it once it is.
      job.answerWaiters({ ...this.storeFailure(error), outcome: 'unknown', final: true })
      this.host.chores.after(SECOND, () => void this.endKeyed(job, answer))
    }
  }

  storeFailure(error: unknown): Failure {
    return storeFailure(error, `"${this.host.node.self.principal.agent}"`)
  }
}

/**
 * A task's sender syncs its result before anyone is told, so the two syncs need not wait for each other. Not so if others
 * may repeat its key, if it has updates to resume, or if a crash now would start it again from the inbox.
 */
function mayAnswerAtOnce({ inbox, output, request }: Job, answer: Answer): boolean {
  return answer instanceof Uint8Array && isTaskKey(request.key) && !output && !inbox
}

/** Idempotent work keeps a failure under its key only if that is the handler's own verdict, and not, say, an abort. */
function mayRunAgain({ code, final, outcome }: Failure, isIdempotent: boolean): boolean {
  return outcome === 'not-run' || (isIdempotent && (!final || code === 'HANDLER_FAILED'))
}
