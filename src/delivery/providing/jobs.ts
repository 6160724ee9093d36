/** The providing state machine: admit, queue, end. The runner has the part between. */
import { BusySet } from '../../protocol/busy-map.ts'
import type { Federation } from '../../federation/federation.ts'
import type { Warden } from '../../policy/warden.ts'
import { Chores, until } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { CANCELS, type Request } from '../../protocol/envelopes.ts'
import { libraryError } from '../../protocol/errors.ts'
import { failure, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { SECOND } from '../../protocol/limits.ts'
import { namesOf } from '../../protocol/offers.ts'
import type { Bar } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import { encodeValue } from '../../protocol/values.ts'
import type { Retained } from '../retained.ts'
import { doneWith } from '../wire.ts'
import { ADMISSION, isShutOut, notOffered, notStarted, type Ruling } from './admission.ts'
import type { Capabilities, Capability } from './capabilities.ts'
import type { Nesting } from './handler-context.ts'
import { Job } from './job.ts'
import { KeyRecords } from './key-records.ts'
import { Runner, type RunnerHost } from './runner.ts'
import type { Exchange } from './session.ts'
import { isTaskKey } from '../keys.ts'
import { Inbox } from './inbox.ts'
import { tellWatchers } from './watchers.ts'
import type { Span } from '../../observe/traces/span.ts'

/** Work that ends within this needs no `accepted` ack and no timer: its result stands for both. */
const MOMENT_MS = 10
/** The caller's timer should fire first, so that it is the one to say why the call ended. */
const DEADLINE_SLACK_MS = 50
/** How long a closing node waits for the syncs of keyed work. */
const LAST_SYNC_MS = SECOND
const NOTHING = new Uint8Array(encodeValue(undefined))

export class Jobs implements RunnerHost {
  readonly node: NodeContext
  readonly federation: Federation
  readonly warden: Warden
  readonly capabilities: Capabilities
  readonly retained: Retained
  readonly keys: KeyRecords
  isDraining = false
  heldInputBytes = 0
  readonly inbox: Inbox
  readonly turns = new Map<string, Job>()
  readonly nesting: Nesting
  readonly chores: Chores
  private readonly runner = new Runner(this)
  private readonly open = new BusySet<Job>()
  private isReviewDue = false
  private advancing: Capability | undefined

  constructor(
    node: NodeContext,
    federation: Federation,
    warden: Warden,
    capabilities: Capabilities,
    retained: Retained,
    nesting: Nesting
  ) {
    this.node = node
    this.federation = federation
    this.warden = warden
    this.capabilities = capabilities
    this.retained = retained
    this.nesting = nesting
    this.inbox = new Inbox(node, retained)
    this.keys = new KeyRecords(retained, this.inbox, node.self.principal.agent, (key) => capabilities.aliasKeys(key))
    this.chores = new Chores(node.clock)
  }

  get count(): number {
    return this.open.size
  }

  openSpans(): Span[] {
    return Array.from(this.open, ({ span }) => span).filter(({ number }) => number > 0)
  }

  some(test: (job: Job) => boolean): boolean {
    for (const job of this.open) if (test(job)) return true
    return false
  }

  /** A draining node still serves itself, or the calls and handlers that it is waiting for could not finish. */
  isClosedTo(job: Job): boolean {
    return this.isDraining && (this.chores.stopped || job.isTask || job.caller.id !== this.node.self.principal.id)
  }

  receive(request: Request, exchange: Exchange): void {
    exchange.isCanceled = (request.flags & CANCELS) !== 0
    this.take(
      (exchange.job = new Job(request, exchange.session.caller, exchange, exchange.deadline + DEADLINE_SLACK_MS))
    )
  }

  /** Takes up the tasks in the inbox. Each has its key before the next, and before a sender or `close` can look. */
  async load(): Promise<void> {
    for (const job of await this.inbox.load()) {
      this.take(job)
      await this.keys.settled()
    }
  }

  /** Hears of each capability that is added, updated or withdrawn. */
  onCapability(capability: Capability, isWithdrawn: boolean): void {
    if (isWithdrawn) return this.evict(capability)
    for (const name of namesOf(capability.definition.offer)) this.inbox.unpark(name)
    // A task whose sender is away has nobody to go back to, so it waits here.
    if (capability.unavailable) this.evict(capability, (job) => isShutOut(job, this) && job.hasCaller)
    this.advance(capability)
  }

  private take(job: Job): void {
    const { request } = job
    job.capability = this.capabilities.get(request.capability)
    job.definition = job.capability?.definition
    this.node.tracer.beginJob(job)
    this.open.add(job)
    this.heldInputBytes += request.body.length
    this.reviewSoon()
    this.admit(job, 0)
  }

  /** Makes `exchange` wait on a job that another request began. */
  attach(exchange: Exchange, job: Job): void {
    exchange.job = job
    job.waiters.push(exchange)
    job.deadline = Math.max(job.deadline, exchange.deadline + DEADLINE_SLACK_MS)
    exchange.session.accept(exchange, job)
    job.output?.welcome(exchange)
    if (exchange.isCanceled) this.cancel(exchange, false)
  }

  /** The caller no longer wants the result. Running work is signalled, and still answers when it ends. */
  cancel(exchange: Exchange, expired: boolean): void {
    const { job } = exchange
    exchange.isCanceled = true
    if (job && (isTaskKey(job.request.key) || job.waiters.every(({ isCanceled }) => isCanceled)))
      this.interrupt(job, expired ? 'DEADLINE' : 'CANCELED')
  }

  /** A task's sender has synced its outcome, perhaps before this node has. */
  onCollected(caller: Principal, key: string): void {
    const job = this.keys.discard(caller, key)
    if (!job?.isAnsweredEarly) return
    job.isCollected = true
    this.runner.saveUnlessCollected(job)
  }

  /** Keyed work stays, since other callers may be counting on it being here. */
  handBack({ job, session }: Exchange): void {
    // It would wait for approval at any other provider too.
    if (job?.awaitsApproval && session.wire) return
    if (!job?.isWaiting || (job.request.key !== undefined && !isTaskKey(job.request.key))) return
    this.refuse(job, refusal('BUSY', `"${this.node.self.principal.agent}" had no free slot.`, { retryAfterMs: 0 }))
  }

  /** Returns queued work to its callers. A notification has none to go back to, so it stays. */
  evict(capability: Capability, which: (job: Job) => boolean = () => true): void {
    for (const job of capability.queue.toArray()) if (!job.isOneWay && which(job)) this.turnAway(job)
  }

  /** Ends the work of callers that are shut out. Under a suspension, which may end, what has started goes on. */
  shutOut(barOn: (caller: Principal) => Bar | undefined): void {
    for (const job of [...this.open]) {
      const bar = barOn(job.caller)
      // Another instance, with a sound invite, may be waiting under the same key.
      if (!bar || job.waiters.some(({ session }) => !barOn(session.caller))) continue
      // Not `DENIED`, which is final: a sender that is let in again may still want its task.
      const failed = refusal('UNREACHABLE', `The work was stopped, since its caller or its provider was ${bar}.`)
      if (job.isUnstarted) this.refuse(job, failed)
      else if (bar !== 'suspended')
        job.abort(libraryError('CANCELED', failed.message, { outcome: 'unknown', traceId: job.traceId }))
    }
  }

  /** Refuses the waiting work that a new policy denies. */
  reviewWaiting(): void {
    for (const job of [...this.open]) {
      const denied = job.isWaiting && this.warden.permit(job)
      if (denied) this.refuse(job, denied)
    }
  }

  /** Refuses new work from other nodes, and hands back theirs that has not started. */
  beginDrain(): void {
    this.isDraining = true
    for (const capability of this.capabilities.offered()) this.evict(capability, (job) => this.isClosedTo(job))
    for (const job of this.open) if ((job.isRestored || job.awaitsApproval) && job.isUnstarted) this.turnAway(job)
  }

  /** Starts queued work while there are slots, and then tells those who watch for one. */
  advance(capability: Capability): void {
    // A handler that ends at once comes back here.
    if (this.advancing === capability) return
    const outer = this.advancing
    this.advancing = capability
    for (let job = capability.queue.first; job && capability.freeSlots > 0; job = capability.queue.first) {
      capability.queue.countTurn()
      job.leaveQueue()
      this.runner.start(job, capability)
      job.acknowledge()
    }
    this.advancing = outer
    if (capability.limiter) this.awaitToken(capability)
    if (capability.watchers.size > 0) tellWatchers(capability, this.chores)
  }

  /** The grace period is over. */
  async abandonAll(): Promise<void> {
    this.isDraining = true
    this.chores.stop()
    const message = `"${this.node.self.principal.agent}" shut down before the work ended. Raise its \`graceMs\`.`
    const lost = failure('UNREACHABLE', 'unknown', message)
    for (const job of this.open) if (job.isUnstarted) this.turnAway(job)
    for (const job of this.open) this.runner.saveUnlessCollected(job)
    for (const job of this.open) {
      job.abort(libraryError('CLOSED', message, { outcome: 'unknown', traceId: job.traceId }))
      // Asking again would get no better answer, so a task that cannot run again need not wait for this node.
      if (job.stage === 'running')
        this.end(job, job.isTask && !job.definition!.offer.idempotent ? { ...lost, final: true } : lost)
    }
    // The rest are one sync away from a certain answer: a result, or a key that is free again.
    await until(this.node.clock, LAST_SYNC_MS, () => this.open.size === 0)
    for (const job of this.open) this.end(job, lost)
  }

  private admit(job: Job, from: number): void {
    for (let step = from; step < ADMISSION.length; step++) {
      const ruling = ADMISSION[step]!(job, this)
      if (ruling instanceof Promise) {
        return void ruling.then(
          (late) => job.stage === 'admitting' && (late ? this.rule(job, late) : this.admit(job, step + 1))
        )
      }
      if (ruling) return this.rule(job, ruling)
    }
    this.enqueue(job, job.capability!)
  }

  private rule(job: Job, ruling: NonNullable<Ruling>): void {
    // The key's owner ended while the ruling was on its way, so look again.
    if (ruling instanceof Job && ruling.stage === 'ended') return this.admit(job, 0)
    if (!(ruling instanceof Job || ruling instanceof Uint8Array) && ruling.outcome === 'not-run')
      return this.refuse(job, ruling)
    job.span.note(this.node.clock.now(), { type: 'duplicate' })
    this.node.events.emitWork?.({ type: 'job.duplicate', ...job.about() })
    if (ruling instanceof Job) for (const waiter of job.waiters.splice(0)) this.attach(waiter, ruling)
    // An entry that stays behind gets the same ruling at the next start.
    this.inbox.remove(job).catch(() => {})
    this.end(job, ruling instanceof Job ? NOTHING : ruling)
  }

  private enqueue(job: Job, capability: Capability): void {
    if (job.isOneWay) job.answerWaiters(NOTHING)
    if (capability.freeSlots > 0 && capability.queue.size === 0) {
      this.runner.start(job, capability)
      // Admission took so long that the review has been and gone.
      if (job.timer) job.acknowledge()
      return
    }
    job.stage = 'queued'
    job.place = capability.queue.add(job, job.caller.id, job.request.flags)
    if (capability.limiter) this.awaitToken(capability)
    job.span.note(this.node.clock.now(), { type: 'queued', count: capability.queue.size - 1 })
    this.node.events.emitWork?.({ type: 'job.queued', ...job.about() })
    if (!job.isTask) return job.acknowledge()
    this.inbox.add(job).then(
      () => job.acknowledge(),
      (error) => job.stage === 'queued' && this.refuse(job, this.runner.storeFailure(error))
    )
  }

  private awaitToken(capability: Capability): void {
    const { idleSlots, limiter, queue, watchers } = capability
    if (idleSlots > 0 && (queue.size > 0 || (watchers.size > 0 && limiter!.tokens === 0)))
      limiter!.awaitToken(this.chores, () => this.advance(capability))
  }

  /** A closing node keeps a task whose sender is not here to take it back. */
  private turnAway(job: Job): void {
    if (!this.isDraining || !job.inbox || job.hasCaller) return this.refuse(job, notOffered(job, this))
    this.end(
      job,
      failure('UNREACHABLE', 'unknown', 'The provider has shut down, and keeps the task for its next start.')
    )
  }

  private interrupt(job: Job, code: 'DEADLINE' | 'CANCELED'): void {
    this.stopJob(job, notStarted(code))
  }

  /** Refuses it, or signals its handler. */
  stopJob(job: Job, failed: Failure): void {
    if (job.isUnstarted) this.refuse(job, failed)
    else job.abort(libraryError(failed.code, failed.message, { outcome: 'unknown', traceId: job.traceId }))
  }

  private refuse(job: Job, failed: Failure): void {
    this.node.events.emitWork?.({ type: 'job.refused', ...job.about(), code: failed.code })
    // "Not run" is said only once the task cannot come back from the inbox.
    if (!job.inbox) return this.end(job, failed)
    job.leaveQueue()
    void this.runner.endKeyed(job, failed)
  }

  end(job: Job, answer: Answer): void {
    if (job.stage === 'ended') return
    job.stage = 'ended'
    job.timer?.cancel()
    job.leaveQueue()
    this.open.delete(job)
    if (!job.isAnsweredEarly) this.node.tracer.endJob(job, answer)
    this.heldInputBytes -= job.request.body.length
    this.keys.release(job)
    const isKeyFree = job.keyRecord !== undefined && !job.receipt && !job.inbox && !(answer instanceof Uint8Array)
    job.answerWaiters(isKeyFree ? { ...answer, keyFree: true } : answer)
    if (job.onEnd) for (const action of job.onEnd) action()
    // The store may still be writing a task's input.
    if (!job.isTask) doneWith(job.request.body)
  }

  private reviewSoon(): void {
    if (this.isReviewDue) return
    this.isReviewDue = true
    this.chores.after(MOMENT_MS / 2, () => {
      this.isReviewDue = false
      for (const job of this.open) {
        if (job.timer) continue
        // A busy node always has jobs that have only just come.
        if (!job.isReviewed) {
          job.isReviewed = true
          this.reviewSoon()
          continue
        }
        this.runner.saveUnlessCollected(job)
        if (job.stage === 'ended') continue
        this.watchDeadline(job)
        job.acknowledge()
      }
    })
  }

  private watchDeadline(job: Job): void {
    const { deadline } = job
    job.timer = this.chores.after(deadline - this.node.clock.now(), () =>
      job.deadline > deadline ? this.watchDeadline(job) : this.interrupt(job, 'DEADLINE')
    )
  }
}
