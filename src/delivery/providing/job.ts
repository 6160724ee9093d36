import type { Subject } from '../../policy/rulebook.ts'
import { OF_TASK, ONE_WAY, type Request } from '../../protocol/envelopes.ts'
import type { ReachError } from '../../protocol/errors.ts'
import type { Answer } from '../../protocol/failure.ts'
import type { Timer } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Receipt } from '../retained.ts'
import type { Capability } from './capabilities.ts'
import type { Definition } from './definition.ts'
import type { FairPlace } from './fair-queue.ts'
import type { Exchange } from './session.ts'
import type { UpdateLog } from '../update-log.ts'
import type { InboxEntry } from './inbox.ts'
import type { Output } from './output.ts'
import { Span } from '../../observe/traces/span.ts'

/** One request on its way through admission, the queue and a handler. Requests that repeat its key wait on it too. */
export class Job {
  readonly request: Request
  readonly caller: Principal
  readonly span: Span
  /** `starting` and `ending` are the syncs on either side of keyed work. */
  stage: 'admitting' | 'queued' | 'starting' | 'running' | 'ending' | 'ended' = 'admitting'
  waiters: Exchange[]
  deadline: number
  capability: Capability | undefined
  definition: Definition | undefined
  input: unknown
  /** Set once this job owns its key. */
  keyRecord: string | undefined
  receipt: Receipt | undefined
  /** Its entry in the inbox, from when that is asked for until it is gone. */
  inbox: InboxEntry | undefined
  /** A task is acknowledged only once a crash could not lose it. */
  isStored = false
  /** A result that has been sent, and is stored only if its sender is slow to collect it. */
  unsaved: Uint8Array | undefined
  /** Its result was sent before it was synced, and its span ended then. */
  isAnsweredEarly = false
  /** The task's sender has synced its result, so its record can go. */
  isCollected = false
  readonly isRestored: boolean
  /** How often a handler has begun under its key, in earlier incarnations too. */
  starts = 0
  output: Output | undefined
  /** The updates of the run that a stored answer came from. */
  storedLog: UpdateLog | undefined
  /** The capability that a stored answer came from. A key does not prove that it is the one asked for. */
  storedSubject: Subject | undefined
  awaitsApproval = false
  /** Uses up its approval. */
  beforeStart: (() => void) | undefined
  onEnd: Array<() => void> | undefined
  place: FairPlace<Job> | undefined
  isReviewed = false
  timer: Timer | undefined
  abortReason: ReachError | undefined
  /** A nested call has failed for good, so running the handler again would only multiply its retries. */
  hasSpentRetries = false
  private controller: AbortController | undefined

  /** A task that is taken up again from the inbox has no exchange. */
  constructor(request: Request, caller: Principal, exchange: Exchange | undefined, deadline: number) {
    this.request = request
    this.caller = caller
    this.waiters = exchange ? [exchange] : []
    this.isRestored = !exchange
    this.deadline = deadline
    const { capability, firstId, id, timeLeftMs } = request
    const receivedAt = exchange ? exchange.deadline - timeLeftMs : NaN
    const span = (this.span = new Span(
      'job',
      capability,
      exchange?.session.incarnation ?? '',
      firstId ?? id,
      receivedAt
    ))
    span.task = request.task
    span.joins = request.traceId
    span.hop = request.path?.length ?? 0
    span.peer = caller.id
    span.agent = caller.agent
    span.attempt = request.attempt
    span.isOfTask = request.task !== undefined || (request.flags & OF_TASK) !== 0
  }

  get callId(): string {
    return this.span.id
  }

  get traceId(): string {
    return this.span.traceId
  }

  /** What the policy's rules are matched against. */
  get subject(): Subject {
    return this.storedSubject ?? this.definition?.offer ?? { name: this.request.capability }
  }

  get isOneWay(): boolean {
    return (this.request.flags & ONE_WAY) !== 0
  }

  get isTask(): boolean {
    return this.request.task !== undefined
  }

  get hasCaller(): boolean {
    return this.waiters.some(({ session }) => session.wire)
  }

  /** Names its caller's affinity key, under which one job runs at a time. */
  get turn(): string {
    return this.request.affinity === undefined ? '' : this.caller.id + this.request.affinity
  }

  whenEnded(action: () => void): void {
    ;(this.onEnd ??= []).push(action)
  }

  /** In the queue, waiting for approval, or back from the inbox and waiting for its handler. */
  get isWaiting(): boolean {
    if (this.stage !== 'admitting') return this.stage === 'queued'
    return this.awaitsApproval || (this.isRestored && this.keyRecord !== undefined)
  }

  get isUnstarted(): boolean {
    return this.stage === 'admitting' || this.stage === 'queued'
  }

  /** Made on first use: most handlers never look, and a signal costs more than the rest of a call. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController()
      if (this.abortReason) this.controller.abort(this.abortReason)
    }
    return this.controller.signal
  }

  /** The fields that every event about this job has. */
  about() {
    return { call: this.callId, traceId: this.traceId, capability: this.request.capability, caller: this.caller }
  }

  /** Tells each waiting caller how far the job has got, if that is news. */
  acknowledge(): void {
    for (const waiter of this.waiters) waiter.session.accept(waiter, this)
  }

  answerWaiters(answer: Answer): void {
    const { storedLog, waiters } = this
    this.waiters = []
    for (const waiter of waiters) {
      if (storedLog) waiter.session.feedOf(waiter, storedLog.run)?.follow(storedLog)
      waiter.session.answer(waiter, answer, this.capability?.load ?? 0)
    }
  }

  leaveQueue(): void {
    this.place?.queue.remove(this.place)
    this.place = undefined
  }

  abort(reason: ReachError): void {
    this.abortReason ??= reason
    this.output?.abort(reason)
    this.controller?.abort(reason)
  }
}
