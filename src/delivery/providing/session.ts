/** All that a provider remembers of one incarnation of one caller, across its links. */
import { OVER_QUOTA } from '../../federation/quotas.ts'
import { BusyMap } from '../../protocol/busy-map.ts'
import type { Subject } from '../../policy/rulebook.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { ACCEPTED, ANSWER, CONFIRM, READS_UPDATES, RELEASE, REPLY, REQUEST } from '../../protocol/envelopes.ts'
import type { Frame, Garbled, Hello, Request } from '../../protocol/envelopes.ts'
import { failure, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { namesOf } from '../../protocol/offers.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Receipt } from '../retained.ts'
import type { Wire } from '../wire.ts'
import { busy } from './admission.ts'
import type { Capability } from './capabilities.ts'
import { Feed } from './feed.ts'
import type { Job } from './job.ts'
import type { Jobs } from './jobs.ts'
import { LINGER_MS, SavedAnswers, sizeOf } from './saved-answers.ts'

const NOT_LOOKED_FOR = failure('UNREACHABLE', 'unknown', 'This team has too many open calls here to look for this one.')

export interface Exchange {
  readonly session: Session
  readonly id: number
  readonly deadline: number
  /** Keyed answers are on disk already. */
  readonly needsSaving: boolean
  /** What the request asked for. */
  readonly flags: number
  feed: Feed | undefined
  job: Job | undefined
  /** The capability that its answer came from, once it has no job. */
  subject: Subject | undefined
  answer: Answer | undefined
  /** The answer, and the updates that were unread when it came. */
  heldBytes: number
  acked: 'held' | 'queued' | 'started' | undefined
  isCanceled: boolean
  /** A confirmation normally comes before the second review, and then the answer is never written. */
  reviews: number
  saved: Promise<Receipt | undefined> | undefined
}

function leaveJob(exchange: Exchange): void {
  const { job } = exchange
  if (job) job.waiters = job.waiters.filter((waiter) => waiter !== exchange)
}

export class Session {
  caller: Principal
  readonly incarnation: string
  /** Names this memory. A caller that brings another token was talking to one that is gone. */
  readonly token: string
  /** For a partner's caller: a count that all of that team's sessions share. */
  ofPartner: { exchanges: number } | undefined
  link = -1
  wire: Wire | undefined
  unconfirmedBytes = 0
  /** With no link, nothing is owed to the caller after this. */
  keepUntil = 0
  private readonly node: NodeContext
  private readonly jobs: Jobs
  private readonly saved: SavedAnswers
  private readonly onAnswer: (session: Session) => void
  private readonly exchanges = new BusyMap<number, Exchange>()
  private readonly watching = new Set<Capability>()

  constructor(jobs: Jobs, caller: Principal, incarnation: string, token: string, onAnswer: Session['onAnswer']) {
    this.node = jobs.node
    this.jobs = jobs
    this.caller = caller
    this.incarnation = incarnation
    this.token = token
    this.saved = new SavedAnswers(jobs, `${caller.id}/${incarnation}`)
    this.onAnswer = onAnswer
  }

  get isSettled(): boolean {
    return this.exchanges.size === 0
  }

  /** Every answer has been handed to the link, so whatever is sent next arrives after them all. */
  get hasAnsweredAll(): boolean {
    return (
      this.wire?.isTransferring === false &&
      [...this.exchanges.values()].every(({ answer, feed }) => answer && (feed?.isSent ?? true))
    )
  }

  /** The older link is fenced first, so nothing stalled on it can run once the caller is told that it did not. */
  resume(wire: Wire, hello: Hello): void {
    this.wire?.close()
    this.wire = wire
    this.link = hello.link
    wire.send({ kind: 'welcome', session: this.token })
    const wanted = new Set(hello.open.map(({ id }) => id))
    for (const exchange of this.exchanges.values())
      if (!wanted.has(exchange.id)) this.forget(exchange, !exchange.job?.isTask)
    for (const open of hello.open) {
      const exchange = this.exchanges.get(open.id)
      if (exchange) this.repeat(exchange)
      else if (open.session !== this.token && this.isPartnerFull) this.refuse(open.id, NOT_LOOKED_FOR)
      else if (open.session !== this.token) void this.saved.recover(this.track(open.id, 0, false), open)
      else this.refuse(open.id, refusal('UNREACHABLE', 'The connection broke before the call started.'))
    }
  }

  /** The caller may never come back, so its queued work gives way. It is told so if it does. */
  disconnect(): void {
    this.wire = undefined
    this.keepUntil = this.node.clock.now() + LINGER_MS
    for (const capability of this.watching) capability.watchers.delete(this)
    this.watching.clear()
    for (const exchange of this.exchanges.values()) {
      this.keepUntil = Math.max(this.keepUntil, exchange.deadline)
      if (!exchange.job?.isTask) this.jobs.handBack(exchange)
      exchange.feed?.onRoom?.()
    }
    this.saveUnconfirmed(true)
  }

  /** Keyed work carries on, for whoever repeats its key. */
  end(): void {
    for (const exchange of this.exchanges.values()) this.forget(exchange, exchange.job?.request.key === undefined)
    this.wire?.close()
    this.disconnect()
    this.keepUntil = 0
  }

  receive(frame: Frame | Garbled): void {
    switch (frame.kind) {
      case REQUEST:
        return this.onRequest(frame)
      case CONFIRM:
        for (const id of frame.ids) {
          const exchange = this.exchanges.get(id)
          if (exchange?.answer) this.forget(exchange)
        }
        return
      case REPLY: {
        const exchange = this.exchanges.get(frame.id)
        return exchange?.job?.output?.onReply(exchange, frame)
      }
      case 'read':
        return this.exchanges.get(frame.id)?.feed?.onRead(frame.run, frame.count)
      case RELEASE:
        for (const key of frame.keys) this.jobs.onCollected(this.caller, key)
        return
      case 'garbled':
        this.node.events.emit?.({ type: 'peer.garbled', peer: this.caller.id })
        if (this.exchanges.has(frame.id)) return
        return this.refuse(frame.id, refusal('INVALID_INPUT', 'The provider could not read the request.'))
      case 'cancel':
      case 'recall': {
        const exchange = this.exchanges.get(frame.id)
        if (!exchange) return
        if (frame.kind === 'recall') return this.jobs.handBack(exchange)
        this.jobs.cancel(exchange, frame.expired)
        // The caller reads no more, and waits only for the answer that frees its slot.
        return this.dropFeed(exchange)
      }
      case 'watch':
        return this.watch(frame.capability)
      case 'ask-key':
        return void this.reportKey(frame.id, frame.key)
      case 'ping':
        return this.wire?.send({ kind: 'pong' })
      default:
    }
  }

  accept(exchange: Exchange, job: Job): void {
    // A partner is told nothing of this team's policy.
    const isHeld = job.awaitsApproval && job.isWaiting && !this.ofPartner
    const stage = isHeld ? 'held' : job.isWaiting ? 'queued' : 'started'
    const isTaken = job.isTask ? job.isStored : isHeld || job.stage !== 'admitting'
    if (!isTaken || exchange.acked === stage || (job.stage === 'ending' && !job.starts)) return
    exchange.acked = stage
    const { id } = exchange
    if (job.isTask || !isHeld)
      this.wire?.send({ kind: ACCEPTED, id, queued: stage !== 'started', load: job.capability?.load ?? 0 })
    if (isHeld) this.wire?.send({ kind: 'held', id })
  }

  answer(exchange: Exchange, given: Answer, load = 0): void {
    const subject = (exchange.subject = exchange.job?.subject ?? exchange.subject)
    exchange.job = undefined
    if (this.exchanges.get(exchange.id) !== exchange) return
    const isNew = subject !== undefined && given !== exchange.answer
    const answer = isNew ? this.jobs.warden.screenAnswer(this.caller, subject, given) : given
    exchange.answer = answer
    this.unconfirmedBytes -= exchange.heldBytes
    this.unconfirmedBytes += exchange.heldBytes = sizeOf(answer) + (exchange.feed?.backlog ?? 0)
    const frame = { kind: ANSWER, id: exchange.id, body: answer, load } as const
    if (exchange.feed) exchange.feed.endWith(frame)
    else this.wire?.send(frame)
    this.onAnswer(this)
  }

  /** Nothing, if the policy withholds it from this caller. */
  screenUpdate({ job, subject }: Exchange, body: Uint8Array): Uint8Array | undefined {
    return this.jobs.warden.screenUpdate(this.caller, job?.subject ?? subject!, body)
  }

  /** Ends an exchange whose updates cannot all be delivered. The work goes on. */
  cutOff(exchange: Exchange, failed: Failure): void {
    leaveJob(exchange)
    exchange.answer = undefined
    this.dropFeed(exchange)
    this.answer(exchange, failed)
  }

  /** Nothing, if the caller reads no updates, has canceled or has gone. */
  feedOf(exchange: Exchange, run: number): Feed | undefined {
    const { flags, id, isCanceled } = exchange
    if (!(flags & READS_UPDATES) || isCanceled || this.exchanges.get(id) !== exchange) return undefined
    return (exchange.feed ??= new Feed(exchange, run))
  }

  reportVacancy(capability: Capability): void {
    this.watching.delete(capability)
    // A caller ignores the names that it does not watch.
    for (const name of namesOf(capability.definition.offer))
      this.wire?.send({ kind: 'vacant', capability: name, slots: capability.freeSlots })
  }

  /** Writes the answers that the caller is slow to confirm. Returns whether any is left to review. */
  saveUnconfirmed(atOnce = false): boolean {
    return this.saved.review(this.exchanges.values(), atOnce || !this.wire)
  }

  private get isPartnerFull(): boolean {
    return this.ofPartner !== undefined && this.ofPartner.exchanges >= limits.partner.exchanges
  }

  private onRequest(request: Request): void {
    if (this.exchanges.has(request.id)) return
    // A sound caller keeps to half of this, but its confirmations may be on their way.
    if (this.exchanges.size >= 2 * limits.exchangesPerLink) {
      return this.refuse(request.id, busy(this.jobs, `${limits.exchangesPerLink} open calls from one caller`))
    }
    if (this.isPartnerFull) return this.refuse(request.id, OVER_QUOTA.exchanges)
    this.jobs.receive(request, this.track(request.id, request.timeLeftMs, request.key === undefined, request.flags))
  }

  private track(id: number, timeLeftMs: number, needsSaving: boolean, flags = 0): Exchange {
    const exchange: Exchange = {
      session: this,
      id,
      deadline: this.node.clock.now() + timeLeftMs,
      needsSaving,
      flags,
      feed: undefined,
      job: undefined,
      subject: undefined,
      answer: undefined,
      heldBytes: 0,
      acked: undefined,
      isCanceled: false,
      reviews: 0,
      saved: undefined
    }
    this.exchanges.set(id, exchange)
    if (this.ofPartner) this.ofPartner.exchanges++
    return exchange
  }

  /** Needs no record: to have none in this session says the same. */
  private refuse(id: number, body: Answer): void {
    this.wire?.send({ kind: ANSWER, id, body, load: 0 })
  }

  private repeat(exchange: Exchange): void {
    exchange.acked = undefined
    if (exchange.job) this.accept(exchange, exchange.job)
    if (exchange.feed) exchange.feed.rewind()
    else if (exchange.answer) this.wire?.send({ kind: ANSWER, id: exchange.id, body: exchange.answer, load: 0 })
  }

  private dropFeed(exchange: Exchange): void {
    const { answer, feed } = exchange
    exchange.feed = undefined
    feed?.stop()
    if (answer && feed && !feed.isSent) this.answer(exchange, answer)
  }

  private forget(exchange: Exchange, cancels = true): void {
    const { id, answer, feed, saved } = exchange
    if (this.exchanges.delete(id) && this.ofPartner) this.ofPartner.exchanges--
    if (answer) this.unconfirmedBytes -= exchange.heldBytes
    else if (cancels) this.jobs.cancel(exchange, false)
    else leaveJob(exchange)
    feed?.stop()
    if (saved) this.saved.discard(exchange)
  }

  private watch(name: string): void {
    const capability = this.jobs.capabilities.get(name)
    if (!capability || this.jobs.isDraining) return
    this.watching.add(capability)
    capability.watchers.add(this)
    this.jobs.advance(capability)
  }

  private async reportKey(id: number, key: string): Promise<void> {
    // In doubt, the call had better come here and be told.
    const held = await this.jobs.keys.holds(this.caller, key).catch(() => true)
    this.wire?.send({ kind: 'has-key', id, held })
  }
}
