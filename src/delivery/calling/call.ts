/** The calling state machine: one call, from its first route to its one outcome. */
import { backoffMs } from '../../protocol/chance.ts'
import { AS_IDEMPOTENT, REQUEST, type Request, type Update } from '../../protocol/envelopes.ts'
import { messageOf, type ErrorCode } from '../../protocol/errors.ts'
import { endingOf, failure, toError, type Answer, type Failure } from '../../protocol/failure.ts'
import { limits, SECOND } from '../../protocol/limits.ts'
import { decodeValue } from '../../protocol/values.ts'
import type { Route } from '../../routing/route.ts'
import { pauseAfter } from '../breathing.ts'
import { doneWith } from '../wire.ts'
import type { Caller } from './caller.ts'
import { learnFrom, learnFromReceipt, learnFromTimeout } from './learn.ts'
import type { Leg, LegOwner } from './leg.ts'
import type { Link } from './link.ts'
import { nextStep } from './next-step.ts'
import type { Order } from './order.ts'
import { Search } from './search.ts'
import { callbackSink, UpdateReader, type ReaderHost } from './update-reader.ts'
import { Span } from '../../observe/traces/span.ts'
import { reasonFor, type Step } from '../../observe/traces/records.ts'

/** Paces what uses no attempt, so that it cannot spin. */
export const REBUFF = { initialMs: 25, maxMs: SECOND }
const FREE_REROUTES = 2

export class Call extends Search implements LegOwner, ReaderHost {
  readonly span: Span
  protected key: string | undefined
  protected lineage: string | undefined
  protected rebuffs = 0
  protected isIdempotent = false
  protected reader: UpdateReader | undefined
  protected attempts = 0
  private resultAt: number | undefined
  private readonly id: number
  private readonly resolve: (result: unknown) => void
  private readonly reject: (error: Error) => void

  constructor(host: Caller, order: Order, resolve: Call['resolve'], reject: Call['reject']) {
    super(host, order)
    this.id = host.nextId()
    this.resolve = resolve
    this.reject = reject
    const { capability, isOneWay, parent, settings, task } = order
    const kind = task !== undefined ? 'task' : isOneWay ? 'notify' : 'call'
    this.span = new Span(kind, capability, host.node.incarnation, this.id, this.startedAt)
    this.span.joins = settings.traceId
    if (parent) this.span.follow(parent)
  }

  get traceId(): string {
    return this.span.traceId
  }

  begin(): void {
    const { isOneWay: oneWay, task } = this.order
    this.host.node.tracer.begin(this.span, this.order.settings.parentSpan)
    this.host.node.events.emitWork?.({ type: 'call.started', ...this.about(), oneWay, key: this.key, task })
    this.awaitTurn()
  }

  /** Ends the call from this side. Its outcome is the most that can be said with certainty. */
  fail(failed: Failure, peer?: string): void {
    if (this.isSettled) return
    const isOutThere = this.abandonLegs(failed.code)
    const mayHaveRun = isOutThere || (this.ran === 'not-run' && this.isRepeat && failed.code !== 'KEY_CONFLICT')
    const outcome = failed.outcome !== 'not-run' ? failed.outcome : mayHaveRun ? 'unknown' : this.ran
    const earlier = this.lastFailure && this.lastFailure !== failed && peer === undefined ? [this.lastFailure] : []
    const causes =
      failed.causes ?? earlier.flatMap((cause) => [cause, ...(cause.causes ?? [])].slice(0, limits.errorCauses))
    this.settle({ ...failed, outcome, causes }, undefined, peer)
  }

  send(route: Route, link: Link): void {
    const { node } = this.host
    this.isSeeking = false
    if (!this.hasBeenSent && route.offer.timeoutMs !== undefined) this.setDeadline(route.offer.timeoutMs)
    const now = node.clock.now()
    const timeLeftMs = Math.ceil(this.deadline - now)
    if (timeLeftMs <= 0) return this.expire()
    this.isIdempotent = route.offer.idempotent
    const attempt = ++this.attempts
    const request = this.request(Math.min(timeLeftMs, limits.timeoutMs))
    request.capability = route.offer.name
    this.hasBeenSent = true
    if (this.span.twin) request.parentSpan = this.span.twin.handle
    this.span.sent(now, route.peer, route.agent, attempt)
    this.legs.push(link.begin(request, route, this, now))
    node.events.emitWork?.({ type: 'call.sent', ...this.about(), peer: route.peer, attempt })
  }

  onAccepted(leg: Leg, queued: boolean): void {
    if (queued) leg.startedAt = NaN
    else if (Number.isNaN(leg.startedAt)) leg.startedAt = this.host.node.clock.now()
    if (leg.isAbandoned) return
    this.heldAt = undefined
    this.host.node.events.emitWork?.({ type: 'call.accepted', ...this.about(), peer: leg.link.peer, queued })
    this.noteAt(leg.route, { type: 'accepted', isQueued: queued })
    this.reader?.onAccepted(leg)
    if (queued && this.isMovableWhileQueued) this.host.rebalancer.add(leg, this.want())
    else this.host.rebalancer.remove(leg)
  }

  onHeld({ route }: Leg): void {
    this.heldAt = route.agent
  }

  onUpdate(leg: Leg, update: Update): void {
    // The reader follows one run, so once a newer attempt speaks, the older is given up.
    if (leg !== this.legs[0] && this.abandonLegs('CANCELED', this.legs.indexOf(leg))) this.ran = 'unknown'
    this.reader ??= this.createReader()
    this.reader.receive(leg, update)
  }

  /** Idempotent work does not wait on a provider in doubt, though that provider's result still counts. */
  onLinkChanged(): void {
    this.reader?.ack()
    if (this.legs.length === 0 || !this.isIdempotent) return
    if (this.legs.some(({ link }) => link.state === 'up')) return this.stopSeeking()
    if (this.isSeeking || this.attempts >= this.order.settings.attempts || !this.letMove()) return
    this.idempotentOnly = true
    this.seekAfter(0)
  }

  onAnswer(leg: Leg, answer: Answer): void {
    const { node, rebalancer } = this.host
    const { route } = leg
    this.called = rebalancer.remove(leg)
    // A repeat may be answered from the provider's records, which say nothing of how it is now.
    if (this.order.isOneWay) learnFromReceipt(leg, answer, node)
    else if (!this.isRepeat) learnFrom(leg, answer, node)
    if (leg.isAbandoned && (answer instanceof Uint8Array || answer.thrown)) this.noteAt(route, { type: 'late' })
    if (leg.isAbandoned) return node.events.emitWork?.({ type: 'call.late', ...this.about(), peer: route.peer })
    this.legs = this.legs.length === 1 ? [] : this.legs.filter((other) => other !== leg)
    const isResult = answer instanceof Uint8Array
    if (isResult || answer.code !== 'DEADLINE') this.heldAt = undefined
    if (isResult && !this.reader) this.resultAt = leg.answeredAt
    if (!this.reader) return isResult ? this.succeed(answer, route.peer) : this.onFailure(route, answer)
    // The updates that came before it are read first.
    if (isResult || this.legs.length === 0) this.stopSeeking()
    if (isResult) this.abandonLegs('CANCELED')
    if (isResult || answer.outcome !== 'not-run') this.ran = isResult ? 'unknown' : answer.outcome
    this.reader.finish(leg, answer, () => {
      if (!this.isSettled) return isResult ? this.succeed(answer, route.peer) : this.onFailure(route, answer)
    })
  }

  protected createReader(): UpdateReader {
    return new UpdateReader(this, callbackSink(this.order.settings))
  }

  protected get isMovableWhileQueued(): boolean {
    return this.key === undefined && this.placed === undefined
  }

  protected request(timeLeftMs: number): Request {
    const { body, capability, fingerprint, parent, settings, task } = this.order
    return {
      kind: REQUEST,
      id: this.hasBeenSent ? this.host.nextId() : this.id,
      capability,
      body,
      timeLeftMs,
      attempt: this.attempts,
      flags: this.flags | (this.isIdempotent ? AS_IDEMPOTENT : 0),
      traceId: this.span.joins,
      key: this.key,
      fingerprint: this.key && fingerprint,
      firstId: this.hasBeenSent ? this.id : undefined,
      lineage: this.lineage,
      path: parent?.path,
      affinity: settings.affinity,
      task,
      sentTo: undefined
    }
  }

  protected onFailure(route: Route, failed: Failure): void {
    const { node } = this.host
    const { attempts, backoff } = this.order.settings
    const step =
      (failed.code === 'LOOP' && !failed.thrown && this.isMovableWhileQueued && this.avoid(route)) ||
      (failed.code === 'INVALID_INPUT' && failed.outcome === 'not-run' && this.outgrow(route))
        ? 'reroute'
        : nextStep(failed, route.offer.idempotent && this.isIdempotent)
    // A later refusal must not hide how an attempt that ran has ended.
    if (failed.outcome !== 'not-run' || this.ran === 'not-run') this.lastFailure = failed
    if (failed.outcome !== 'not-run') {
      this.ran = failed.outcome
      this.idempotentOnly = true
    }

    let delayMs = 0
    if (step === 'wait' || step === 'reroute') {
      this.attempts--
      const pauseMs = failed.retryAfterMs ?? backoffMs(node.random, REBUFF, this.rebuffs + 1)
      const comeBackAt = node.clock.now() + pauseMs
      const isPointless = step === 'wait' && comeBackAt >= this.deadline && !this.hasOther(route)
      if (isPointless && this.legs.length === 0) return this.fail(failed, route.peer)
      if (step === 'wait' || failed.code === 'NO_PROVIDER') this.host.table.pause(route, comeBackAt)
      // A limit on its rate says nothing of the work that it has taken already.
      if (step === 'wait' && (failed.thrown || pauseMs > 0)) route.throttle(failed.thrown ? 0 : route.inFlight)
      if (++this.rebuffs > FREE_REROUTES && (step === 'reroute' || (failed.thrown && pauseMs < REBUFF.initialMs))) {
        delayMs = backoffMs(node.random, REBUFF, this.rebuffs - FREE_REROUTES)
      }
    } else if (step === 'fail-over' && this.legs.length > 0) {
      // Another attempt is under way already.
    } else if (step === 'end' || this.attempts >= attempts) {
      return this.fail(failed, route.peer)
    } else if (step === 'retry') {
      this.failedAt = route
      if (route.breaker.isOpen && !this.evadeBreaker()) return this.fail(failed, route.peer)
      delayMs = Math.max(failed.retryAfterMs ?? 0, backoffMs(node.random, backoff, this.attempts))
      if (node.clock.now() + delayMs < this.deadline) delayMs = Math.max(delayMs, this.budgetDelayMs())
      if (node.clock.now() + delayMs >= this.deadline) return this.fail(failed, route.peer)
    }

    if (this.legs.some(({ link }) => link.state === 'up') || this.attempts >= attempts) return
    if (step !== 'wait' && step !== 'retry') this.letMove()
    node.events.emitWork?.({ type: 'call.retried', ...this.about(), peer: route.peer, code: failed.code, delayMs })
    this.noteAt(route, { type: 'retried', delayMs, ...reasonFor(failed) })
    if (delayMs > 0) return this.seekAfter(delayMs)
    // At once, so that it is back at the head of its line before the slot that it has left is given out.
    this.stopSeeking()
    this.seek()
  }

  /** Whether the retry has somewhere else to go. A call does not wait for a breaker, as a task does. */
  private evadeBreaker(): boolean {
    this.letMove()
    return this.order.task !== undefined || this.hasOther(undefined)
  }

  /** How long a retry must wait for the node's budget. A call does not wait. */
  protected budgetDelayMs(): number {
    return this.host.budget.spend() ? 0 : Infinity
  }

  private succeed(answer: Uint8Array, peer: string): void {
    let result: unknown
    try {
      result = decodeValue(answer)
    } catch (error) {
      return this.fail(
        failure('INVALID_OUTPUT', 'unknown', `The result could not be decoded: ${messageOf(error)}.`),
        peer
      )
    }
    this.abandonLegs('CANCELED')
    this.onResult(answer, result, peer)
  }

  protected onResult(answer: Uint8Array, result: unknown, peer: string): void {
    this.settle(answer, result, peer)
    // The result of a task has yet to be stored.
    if (this.order.task === undefined) doneWith(answer)
  }

  /** Gives up the oldest `count`. Returns whether any had left this node. */
  private abandonLegs(why: ErrorCode, count = this.legs.length): boolean {
    if (count === 0) return false
    let isOutThere = false
    for (const leg of this.legs.splice(0, count)) {
      this.host.rebalancer.remove(leg)
      if (why === 'DEADLINE')
        learnFromTimeout(leg, this.host.table.for(leg.route.offer.name), this.host.node.clock.now())
      if (!leg.link.abandon(leg, why)) isOutThere = true
    }
    return isOutThere
  }

  protected settle(answer: Answer, result: unknown, peer: string | undefined): void {
    this.isSettled = true
    this.stopSeeking()
    this.timer?.cancel()
    this.reader?.stop()
    // A task keeps its turn until the next of its key is in line.
    if (this.order.task === undefined) this.leaveTurn()
    this.host.forget(this)
    this.endSpan(answer)
    this.host.node.events.emitWork?.({
      type: 'call.ended',
      ...this.about(),
      peer,
      attempts: this.attempts,
      ...endingOf(answer)
    })
    if (answer instanceof Uint8Array)
      return this.resolve(pauseAfter(answer, this.host.node.clock)?.then(() => result) ?? result)
    if (this.attempts > 1) this.order.parent?.onFailure()
    this.reject(toError(answer, this.traceId))
  }

  protected endSpan(answer: Answer): void {
    this.host.node.tracer.endCall(this.span, answer, this.order.parent?.span, this.resultAt)
  }

  private noteAt({ peer, agent }: Route, step: Omit<Step, 'ms'>): void {
    this.span.note(this.host.node.clock.now(), Object.assign(step, { peer, agent }))
  }

  private about() {
    return {
      call: this.span.id,
      traceId: this.traceId,
      capability: this.order.capability
    }
  }
}
