/** One run of a job at an agent outside this process. It alone decides the outcome. */
import { randomBytes } from 'node:crypto'
import { ReachError, type Context } from 'agent-reach'
import { messageOf } from '../failure.ts'
import {
  callerOf,
  errorFrom,
  reasonOf,
  type Cancel,
  type JobMessage,
  type Reason,
  type Reply,
  type Report
} from './messages.ts'

/** How long a canceled job keeps its slot for an agent that has yet to end it. */
export const CANCEL_GRACE_MS = 10_000

/** An agent that outlives its node must not find its old job's id on a new one. */
const ID_PREFIX = randomBytes(8).toString('hex')
let jobsMade = 0

export class Job {
  readonly id = `${ID_PREFIX}-${++jobsMade}`
  readonly capability: string
  readonly input: unknown
  readonly ctx: Context
  readonly outcome: Promise<unknown>
  /** Set by the way, to pass a cancellation on. It is called only if the job has reached the agent. */
  onCancel: ((cancel: Cancel) => void) | undefined
  /** Set by the way, to let go of what it holds for the job. */
  onEnd: (() => void) | undefined
  cancel: Cancel | undefined
  isEnded = false
  private hasReached = false
  private readonly onLost: (unreachable: string | undefined) => void
  private resolve!: (result: unknown) => void
  private reject!: (error: unknown) => void
  private grace: NodeJS.Timeout | undefined

  constructor(capability: string, input: unknown, ctx: Context, onLost: Job['onLost']) {
    this.capability = capability
    this.input = input
    this.ctx = ctx
    this.onLost = onLost
    this.outcome = new Promise((resolve, reject) => {
      this.resolve = resolve
      this.reject = reject
    })
    ctx.signal.addEventListener('abort', () => this.abort())
  }

  message(): JobMessage {
    const { id, attempt, traceId, traceparent, caller, parent } = this.ctx
    const { capability, input = null } = this
    return {
      type: 'job',
      job: this.id,
      capability,
      input,
      id,
      attempt,
      traceId,
      traceparent,
      caller: callerOf(caller),
      parent
    }
  }

  /** The way must call this before the first byte can get to the agent. From then on the job may have run. */
  reached(): void {
    this.hasReached = true
  }

  /** Progress resolves once the reader has room for more, and a question with its answer. It never rejects. */
  receive(report: Report): Promise<Reply> | undefined {
    if (this.isEnded) return undefined
    switch (report.type) {
      case 'progress':
        return this.progress(report.value).then(() => ({ type: 'read', job: this.id, ref: report.ref }))
      case 'ask': {
        const answer = { type: 'answer', job: this.id, ref: report.ref } as const
        return this.ask(report.value).then(
          (value = null) => ({ ...answer, value }),
          (error: unknown) => ({ ...answer, error: reasonOf(error) })
        )
      }
      case 'result':
        this.succeed(report.value)
        return undefined
      case 'error':
        this.fail(errorFrom(report))
        return undefined
    }
  }

  /** Resolves once the reader has room for more, or the job is canceled. */
  async progress(value: unknown): Promise<void> {
    try {
      await this.ctx.progress(value)
    } catch (error) {
      if (!this.ctx.signal.aborted) this.garbled(`an update that cannot be carried: ${messageOf(error)}`)
    }
  }

  async ask(question: unknown): Promise<unknown> {
    return this.ctx.ask(question)
  }

  succeed(result: unknown): void {
    if (this.end()) this.resolve(result)
  }

  /** The agent's own verdict. */
  fail(error: ReachError): void {
    if (this.end()) this.reject(error)
  }

  /** The agent is gone, or out of reach. `why` completes "The agent …". */
  lose(why: string): void {
    if (this.isEnded) return
    if (this.cancel) return this.fail(new ReachError(this.cancel.code, this.cancel.message, { outcome: 'unknown' }))
    const message = `The agent behind "${this.capability}" ${why}`
    this.fail(
      this.hasReached
        ? new ReachError('UNREACHABLE', `${message}. It may have done the work.`, { outcome: 'unknown' })
        : // With a time to come back, the caller spends no attempt on it.
          new ReachError('UNREACHABLE', `${message}. It never got the work.`, { outcome: 'not-run', retryAfterMs: 0 })
    )
    this.onLost(this.hasReached ? undefined : why)
  }

  /** The agent broke the protocol, and may still be at work. `what` completes "The agent sent …". */
  garbled(what: string, code = 'INVALID_OUTPUT'): void {
    const message = `The agent behind "${this.capability}" sent ${what.replace(/\.$/, '')}.`
    this.tellCancel({ code, message })
    this.fail(new ReachError(code, message, { outcome: 'unknown', final: code === 'TOO_LARGE' }))
  }

  private abort(): void {
    if (this.isEnded) return
    const reason = reasonOf(this.ctx.signal.reason)
    if (!this.hasReached) return this.fail(new ReachError(reason.code, reason.message, { outcome: 'not-run' }))
    this.grace = setTimeout(() => this.lose('ignored a cancellation'), CANCEL_GRACE_MS).unref()
    this.tellCancel(reason)
  }

  private tellCancel({ code, message }: Reason): void {
    if (this.isEnded || this.cancel) return
    this.cancel = { type: 'cancel', job: this.id, code, message }
    this.onCancel?.(this.cancel)
  }

  private end(): boolean {
    if (this.isEnded) return false
    this.isEnded = true
    clearTimeout(this.grace)
    this.onEnd?.()
    return true
  }
}
