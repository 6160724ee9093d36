/** The calling state machine: one call, from its first route to its one outcome. */
import { backoffMs } from '../../protocol/chance.ts'
import { AS_IDEMPOTENT, callId, ONE_WAY, REQUEST } from '../../protocol/envelopes.ts'
import { messageOf, type ErrorCode, type Outcome } from '../../protocol/errors.ts'
import { endingOf, failure, refusal, toError, type Answer, type Failure } from '../../protocol/failure.ts'
import { defaults, limits, SECOND } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'
import { decodeValue } from '../../protocol/values.ts'
import type { Route } from '../../routing/route.ts'
import type { Place } from '../fifo.ts'
import type { CallSettings, Parent } from './call-options.ts'
import type { Caller } from './caller.ts'
import type { Seeker, Want } from './dispatcher.ts'
import { explainNoRoute } from './explain.ts'
import type { Leg, LegOwner, Link } from './link.ts'
import { isProvidersFault, nextStep } from './next-step.ts'

/** Paces what uses no attempt, so that it cannot spin. */
export const REBUFF = { initialMs: 25, maxMs: SECOND }
const FREE_REROUTES = 2

export interface Order {
  capability: string
  body: Uint8Array
  settings: CallSettings
  isOneWay: boolean
  parent: Parent | undefined
  /** Of the input. Worked out only where a key may need it. */
  fingerprint: string | undefined
}

export class Call implements Seeker, LegOwner {
  place: Place<Seeker> | undefined
  waitingSince = 0
  readonly order: Order
  protected readonly host: Caller
  protected readonly startedAt: number
  protected deadline = Infinity
  protected key: string | undefined
  protected lineage: string | undefined
  /** Rises whenever the search for a provider is called off, so that its late steps do nothing. */
  protected search = 0
  protected rebuffs = 0
  /** It has gone out as idempotent work, so it may go only to providers that declare it so. */
  protected idempotentOnly = false
  protected isIdempotent = false
  /** The last attempt that did or may have run. */
  protected ran: Outcome = 'not-run'
  private readonly id: number
  private readonly resolve: (result: unknown) => void
  private readonly reject: (error: Error) => void
  private timer: Timer | undefined
  private pause: Timer | undefined
  /** More than one only while idempotent work waits on a silent provider and another at once. */
  private legs: Leg[] = []
  private isSeeking = false
  private hasBeenSent = false
  private attempts = 0
  private lastFailure: Failure | undefined
  private isSettled = false

  constructor(host: Caller, order: Order, resolve: Call['resolve'], reject: Call['reject']) {
    this.host = host
    this.order = order
    this.id = host.nextId()
    this.resolve = resolve
    this.reject = reject
    this.startedAt = host.node.clock.now()
  }

  get patienceMs(): number {
    return this.legs.length > 0 ? Infinity : this.order.settings.waitForProvider
  }

  get traceId(): string {
    return this.order.parent?.traceId ?? callId(this.host.node.incarnation, this.id)
  }

  begin(): void {
    this.host.node.events.emit?.({ type: 'call.started', ...this.about(), oneWay: this.order.isOneWay, key: this.key })
    this.setDeadline(undefined)
    this.start()
  }

  /** Ends the call from this side. Its outcome is the most that can be said with certainty. */
  fail(failed: Failure, peer?: string): void {
    if (this.isSettled) return
    const isOutThere = this.abandonLegs(failed.code)
    const mayHaveRun = isOutThere || (this.ran === 'not-run' && this.isRepeat && failed.code !== 'KEY_CONFLICT')
    const outcome = failed.outcome !== 'not-run' ? failed.outcome : mayHaveRun ? 'unknown' : this.ran
    const earlier = this.lastFailure && this.lastFailure !== failed && peer === undefined ? [this.lastFailure] : []
    const causes = failed.causes ?? earlier.flatMap((cause) => [cause, ...(cause.causes ?? [])])
    this.settle({ ...failed, outcome, causes }, undefined, peer)
  }

  send(route: Route, link: Link): void {
    const { body, capability, fingerprint, isOneWay, parent } = this.order
    const { node } = this.host
    this.isSeeking = false
    if (!this.hasBeenSent && route.offer.timeoutMs !== undefined) this.setDeadline(route.offer.timeoutMs)
    const timeLeftMs = Math.ceil(this.deadline - node.clock.now())
    if (timeLeftMs <= 0) return this.expire()
    this.isIdempotent = route.offer.idempotent
    const attempt = ++this.attempts
    const request = {
      kind: REQUEST,
      id: this.hasBeenSent ? this.host.nextId() : this.id,
      capability,
      body,
      timeLeftMs: Math.min(timeLeftMs, limits.timeoutMs),
      attempt,
      flags: (isOneWay ? ONE_WAY : 0) | (this.isIdempotent ? AS_IDEMPOTENT : 0),
      traceId: parent?.traceId,
      key: this.key,
      fingerprint: this.key && fingerprint,
      firstId: this.hasBeenSent ? this.id : undefined,
      lineage: this.lineage
    } as const
    this.hasBeenSent = true
    this.legs.push(link.begin(request, route, this))
    node.events.emit?.({ type: 'call.sent', ...this.about(), peer: route.peer, attempt })
  }

  giveUp(routes: readonly Route[]): void {
    const noRoute = explainNoRoute(this.want(), routes, this.host.discovery)
    this.fail(this.ran !== 'not-run' && this.lastFailure ? this.lastFailure : noRoute)
  }

  onAccepted(leg: Leg, queued: boolean): void {
    if (leg.isAbandoned) return
    this.host.node.events.emit?.({ type: 'call.accepted', ...this.about(), peer: leg.link.peer, queued })
    if (queued && this.key === undefined) this.host.rebalancer.add(leg, this.want())
    else this.host.rebalancer.remove(leg)
  }

  /** Idempotent work does not wait on a provider in doubt, though that provider's result still counts. */
  onLinkChanged(): void {
    if (this.legs.length === 0 || !this.isIdempotent) return
    if (this.legs.some(({ link }) => link.state === 'up')) return this.stopSeeking()
    if (this.isSeeking || this.attempts >= this.order.settings.attempts || !this.letMove()) return
    this.idempotentOnly = true
    this.seekAfter(0)
  }

  onAnswer(leg: Leg, answer: Answer): void {
    const { node, rebalancer } = this.host
    const { route } = leg
    rebalancer.remove(leg)
    if (leg.isAbandoned) return node.events.emit?.({ type: 'call.late', ...this.about(), peer: route.peer })
    this.legs = this.legs.length === 1 ? [] : this.legs.filter((other) => other !== leg)
    if (answer instanceof Uint8Array) {
      route.reportResult(true, node.clock.now())
      return this.succeed(answer, route.peer)
    }
    if (isProvidersFault(answer)) route.reportResult(false, node.clock.now())
    this.onFailure(route, answer)
  }

  protected start(): void {
    this.seek()
  }

  /** An earlier call may have done this work, so this one cannot say "not-run". */
  protected get isRepeat(): boolean {
    return false
  }

  /** Frees the call to go to another provider, and returns whether it may. */
  protected letMove(): boolean {
    return true
  }

  protected onFailure(route: Route, failed: Failure): void {
    const { budget, node } = this.host
    const { attempts, backoff } = this.order.settings
    const step = nextStep(failed, route.offer.idempotent && this.isIdempotent)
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
      const isPointless =
        node.clock.now() + pauseMs >= this.deadline && this.host.dispatcher.routesFor(this.want()).length <= 1
      if (step === 'wait' && isPointless && this.legs.length === 0) return this.fail(failed, route.peer)
      if (failed.code !== 'UNREACHABLE') route.pausedUntil = node.clock.now() + pauseMs
      if (++this.rebuffs > FREE_REROUTES && (step === 'reroute' || (failed.thrown && pauseMs < REBUFF.initialMs))) {
        delayMs = backoffMs(node.random, REBUFF, this.rebuffs - FREE_REROUTES)
      }
    } else if (step === 'fail-over' && this.legs.length > 0) {
      // Another attempt is under way already.
    } else if (step === 'end' || this.attempts >= attempts) {
      return this.fail(failed, route.peer)
    } else if (step === 'retry') {
      delayMs = Math.max(failed.retryAfterMs ?? 0, backoffMs(node.random, backoff, this.attempts))
      if (node.clock.now() + delayMs >= this.deadline || !budget.spend()) return this.fail(failed, route.peer)
    }

    if (this.legs.some(({ link }) => link.state === 'up') || this.attempts >= attempts) return
    if (step !== 'wait' && step !== 'retry') this.letMove()
    node.events.emit?.({ type: 'call.retried', ...this.about(), peer: route.peer, code: failed.code, delayMs })
    if (delayMs > 0) return this.seekAfter(delayMs)
    // At once, so that it is back at the head of its line before the slot that it has left is given out.
    this.stopSeeking()
    this.seek()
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
  }

  protected want(): Want {
    const { capability, settings } = this.order
    return { capability, to: settings.to, idempotentOnly: this.idempotentOnly, holder: undefined, needs: 'slot' }
  }

  protected seek(): void {
    this.isSeeking = true
    this.host.dispatcher.seek(this, this.want(), this.hasBeenSent)
    if (this.place) this.adoptOfferedTimeout()
  }

  /** Always on a timer, so that the dispatcher is never entered from inside itself. */
  protected seekAfter(delayMs: number): void {
    this.stopSeeking()
    this.isSeeking = true
    this.pause = this.host.node.clock.after(delayMs, () => this.seek())
  }

  protected stopSeeking(): void {
    this.search++
    this.isSeeking = false
    this.pause?.cancel()
    this.host.dispatcher.withdraw(this)
  }

  /** The capability's own timeout also bounds the wait for a slot. */
  protected adoptOfferedTimeout(): void {
    if (this.hasBeenSent || this.order.settings.timeoutMs !== undefined) return
    const timeoutMs = this.host.dispatcher.routesFor(this.want())[0]?.offer.timeoutMs
    if (timeoutMs !== undefined) this.setDeadline(timeoutMs)
  }

  private setDeadline(providersTimeoutMs: number | undefined): void {
    const { parent, settings } = this.order
    const timeoutMs = settings.timeoutMs ?? providersTimeoutMs ?? (parent ? Infinity : defaults.timeoutMs)
    const deadline = Math.min(this.startedAt + timeoutMs, parent?.deadline ?? Infinity)
    if (deadline === this.deadline) return
    // A whole timeout, where it can be, since Node keeps timers of one length in one cheap list.
    const delayMs = this.timer || parent ? deadline - this.host.node.clock.now() : timeoutMs
    this.timer?.cancel()
    this.deadline = deadline
    this.timer = this.host.node.clock.after(delayMs, () => this.expire())
  }

  private expire(): void {
    const routes = this.host.dispatcher.routesFor(this.want())
    const isUnsent = this.legs.length === 0 && this.ran === 'not-run'
    if (isUnsent && routes.length === 0 && !this.isRepeat) return this.giveUp(routes)
    const waitedFor = isUnsent ? 'found no provider free to take it' : 'gave no result'
    const message = `"${this.order.capability}" ${waitedFor} within ${Math.round(this.deadline - this.startedAt)} ms.`
    this.fail(refusal('DEADLINE', `${message} Raise \`timeoutMs\` if that is too short.`))
  }

  /** Returns whether any had left this node. */
  private abandonLegs(why: ErrorCode): boolean {
    let isOutThere = false
    for (const leg of this.legs) {
      this.host.rebalancer.remove(leg)
      if (!leg.link.abandon(leg, why)) isOutThere = true
    }
    this.legs.length = 0
    return isOutThere
  }

  protected settle(answer: Answer, result: unknown, peer: string | undefined): void {
    this.isSettled = true
    this.stopSeeking()
    this.timer?.cancel()
    const failed = answer instanceof Uint8Array ? undefined : answer
    this.host.forget(this)
    this.host.node.events.emit?.({
      type: 'call.ended',
      ...this.about(),
      peer,
      attempts: this.attempts,
      ...endingOf(answer)
    })
    if (!failed) return this.resolve(result)
    if (this.attempts > 0) this.order.parent?.onFailure()
    this.reject(toError(failed, this.traceId))
  }

  private about() {
    return {
      call: callId(this.host.node.incarnation, this.id),
      traceId: this.traceId,
      capability: this.order.capability
    }
  }
}
