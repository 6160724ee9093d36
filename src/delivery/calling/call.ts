/** The calling state machine: one call, from its first route to its one outcome. */
import { backoffMs } from '../../protocol/chance.ts'
import { AS_IDEMPOTENT, callId, ONE_WAY, REQUEST } from '../../protocol/envelopes.ts'
import { messageOf, type Outcome } from '../../protocol/errors.ts'
import { endingOf, failure, refusal, toError, type Answer, type Failure } from '../../protocol/failure.ts'
import { defaults, limits, SECOND } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'
import { decodeValue } from '../../protocol/values.ts'
import type { Route } from '../../routing/route.ts'
import type { Place } from '../fifo.ts'
import { agentKey, derivedKey } from '../keys.ts'
import { storeFailure } from '../retained.ts'
import type { CallSettings, Parent } from './call-options.ts'
import type { Caller } from './caller.ts'
import type { Seeker, Want } from './dispatcher.ts'
import { explainNoRoute } from './explain.ts'
import { KeyClaim } from './key-claim.ts'
import type { Leg, LegOwner, Link } from './link.ts'
import { isProvidersFault, nextStep } from './next-step.ts'

/** Paces what uses no attempt, so that it cannot spin. */
const REBUFF = { initialMs: 25, maxMs: SECOND }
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
  private readonly host: Caller
  private readonly id: number
  private readonly resolve: (result: unknown) => void
  private readonly reject: (error: Error) => void
  private readonly startedAt: number
  private readonly lineage: string | undefined
  private deadline = Infinity
  private timer: Timer | undefined
  private pause: Timer | undefined
  private claim: KeyClaim | undefined
  /** More than one only while idempotent work waits on a silent provider and another at once. */
  private legs: Leg[] = []
  /** Rises whenever the search for a provider is called off, so that its late steps do nothing. */
  private search = 0
  private isSeeking = false
  private hasBeenSent = false
  private attempts = 0
  private rebuffs = 0
  /** It has gone out as idempotent work, so it may go only to providers that declare it so. */
  private idempotentOnly = false
  private isIdempotent = false
  /** The last attempt that did or may have run, and the last failure of any kind. */
  private ran: Outcome = 'not-run'
  private lastFailure: Failure | undefined
  private isSettled = false

  constructor(host: Caller, order: Order, resolve: Call['resolve'], reject: Call['reject']) {
    this.host = host
    this.order = order
    this.id = host.nextId()
    this.resolve = resolve
    this.reject = reject
    this.startedAt = host.node.clock.now()
    const { capability, fingerprint, parent, settings } = order
    this.lineage =
      settings.key === undefined ? parent?.lineageOf?.([capability, settings.to, fingerprint].join('\n')) : undefined
  }

  get patienceMs(): number {
    return this.legs.length > 0 ? Infinity : this.order.settings.waitForProvider
  }

  get traceId(): string {
    return this.order.parent?.traceId ?? callId(this.host.node.incarnation, this.id)
  }

  begin(): void {
    const { capability, isOneWay, settings } = this.order
    const key = settings.key === undefined ? undefined : agentKey(capability, settings.key)
    this.host.node.events.emit?.({ type: 'call.started', ...this.about(), oneWay: isOneWay, key })
    this.setDeadline(undefined)
    if (key === undefined) this.seek()
    else this.claimKey(key)
  }

  /** Ends the call from this side. Its outcome is the most that can be said with certainty. */
  fail(failed: Failure, peer?: string): void {
    if (this.isSettled) return
    const isOutThere = this.abandonLegs(failed.code === 'DEADLINE')
    const mayHaveRun =
      isOutThere || (this.ran === 'not-run' && this.claim?.isInherited && failed.code !== 'KEY_CONFLICT')
    const outcome = failed.outcome !== 'not-run' ? failed.outcome : mayHaveRun ? 'unknown' : this.ran
    const earlier = this.lastFailure && this.lastFailure !== failed && peer === undefined ? [this.lastFailure] : []
    const causes = failed.causes ?? earlier.flatMap((cause) => [cause, ...(cause.causes ?? [])])
    this.settle({ ...failed, outcome, causes }, undefined, peer)
  }

  send(route: Route, link: Link): void {
    const { body, capability, isOneWay, parent } = this.order
    const { node } = this.host
    this.isSeeking = false
    // The key's holder may have changed its mind about being idempotent since the work first ran.
    if (this.idempotentOnly && !route.offer.idempotent && this.claim?.isMovable) {
      this.claim.holder = undefined
      return this.seekAfter(REBUFF.initialMs)
    }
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
      key: this.claim?.key,
      fingerprint: this.claim?.fingerprint,
      firstId: this.hasBeenSent ? this.id : undefined,
      lineage: this.lineage
    } as const
    this.hasBeenSent = true
    this.legs.push(link.begin(request, route, this))
    node.events.emit?.({ type: 'call.sent', ...this.about(), peer: route.peer, attempt })
  }

  consider(routes: readonly Route[]): void {
    const { claim, lineage } = this
    if (!claim) {
      if (routes.some(({ offer }) => !offer.idempotent)) return this.claimKey(derivedKey(lineage!))
      this.idempotentOnly = true
      return this.seek()
    }
    if (!this.hasBeenSent && routes[0]?.offer.timeoutMs !== undefined) this.setDeadline(routes[0].offer.timeoutMs)
    const { search } = this
    this.afterStore(
      claim.place(routes, this.deadline - this.startedAt, () => search === this.search),
      () =>
        claim.holder === undefined
          ? this.seekAfter(backoffMs(this.host.node.random, REBUFF, ++this.rebuffs))
          : this.seek()
    )
  }

  onOutOfReach(): void {
    if (!this.claim?.isMovable) return
    this.claim.holder = undefined
    this.seekAfter(0)
  }

  giveUp(routes: readonly Route[]): void {
    const noRoute = explainNoRoute(this.want(), routes, this.host.discovery)
    this.fail(this.ran !== 'not-run' && this.lastFailure ? this.lastFailure : noRoute)
  }

  onAccepted(leg: Leg, queued: boolean): void {
    if (leg.isAbandoned) return
    this.host.node.events.emit?.({ type: 'call.accepted', ...this.about(), peer: leg.link.peer, queued })
    if (queued && !this.claim) this.host.rebalancer.add(leg, this.want())
    else this.host.rebalancer.remove(leg)
  }

  /** Idempotent work does not wait on a provider in doubt, though that provider's result still counts. */
  onLinkChanged(): void {
    if (this.isSettled || !this.isIdempotent) return
    if (this.legs.some(({ link }) => link.state === 'up')) return this.stopSeeking()
    if (this.isSeeking || this.attempts >= this.order.settings.attempts || this.claim?.isMovable === false) return
    this.idempotentOnly = true
    if (this.claim) this.claim.holder = undefined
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

  private onFailure(route: Route, failed: Failure): void {
    const { budget, node } = this.host
    const { attempts, backoff } = this.order.settings
    const step = nextStep(failed, route.offer.idempotent && this.isIdempotent)
    this.lastFailure = failed
    if (failed.outcome !== 'not-run') {
      this.ran = failed.outcome
      this.idempotentOnly = true
    } else if (failed.keyFree) this.claim?.markFree()

    let delayMs = 0
    if (step === 'wait' || step === 'reroute') {
      this.attempts--
      const pauseMs = failed.retryAfterMs ?? backoffMs(node.random, REBUFF, this.rebuffs + 1)
      const isPointless =
        node.clock.now() + pauseMs >= this.deadline && this.host.dispatcher.routesFor(this.want()).length <= 1
      if (step === 'wait' && isPointless && this.legs.length === 0) return this.fail(failed, route.peer)
      if (failed.code !== 'UNREACHABLE') route.pausedUntil = node.clock.now() + pauseMs
      if (++this.rebuffs > FREE_REROUTES && (step === 'reroute' || (failed.thrown && pauseMs === 0))) {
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
    if (step !== 'wait' && step !== 'retry' && this.claim?.isMovable) this.claim.holder = undefined
    node.events.emit?.({ type: 'call.retried', ...this.about(), peer: route.peer, code: failed.code, delayMs })
    this.seekAfter(delayMs)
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
    this.abandonLegs(false)
    if (!this.claim?.isMovable || !this.isIdempotent) return this.settle(answer, result, peer)
    this.ran = 'unknown'
    this.stopSeeking()
    this.afterStore(this.claim.pinTo(peer), () => this.settle(answer, result, peer))
  }

  private claimKey(key: string): void {
    const claim = (this.claim = new KeyClaim(this.host, key, this.order.fingerprint!))
    this.afterStore(claim.open(), (full) => {
      if (full) return this.fail(full)
      this.idempotentOnly = claim.isInherited && claim.isMovable
      this.seek()
    })
  }

  private afterStore<T>(work: Promise<T>, then: (result: T) => void): void {
    const { search } = this
    work.then(
      (result) => search === this.search && then(result),
      (error) => search === this.search && this.fail(storeFailure(error, 'this node'))
    )
  }

  private want(): Want {
    const { claim, idempotentOnly } = this
    const { capability, settings } = this.order
    // A nested call needs a key only if some provider is not idempotent, and a key needs a holder.
    const mustSurvey = claim ? claim.holder === undefined : this.lineage !== undefined && !idempotentOnly
    const needs = mustSurvey ? 'routes' : claim?.isInherited ? 'link' : 'slot'
    return { capability, to: settings.to, idempotentOnly, holder: claim?.holder, needs }
  }

  private seek(): void {
    this.isSeeking = true
    this.host.dispatcher.seek(this, this.want(), this.hasBeenSent)
  }

  /** Always on a timer, so that the dispatcher is never entered from inside itself. */
  private seekAfter(delayMs: number): void {
    this.stopSeeking()
    this.isSeeking = true
    this.pause = this.host.node.clock.after(delayMs, () => this.seek())
  }

  private stopSeeking(): void {
    this.search++
    this.isSeeking = false
    this.pause?.cancel()
    this.host.dispatcher.withdraw(this)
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
    if (isUnsent && routes.length === 0 && !this.claim?.isInherited) return this.giveUp(routes)
    const waitedFor = isUnsent ? 'found no provider free to take it' : 'gave no result'
    const message = `"${this.order.capability}" ${waitedFor} within ${Math.round(this.deadline - this.startedAt)} ms.`
    this.fail(refusal('DEADLINE', `${message} Raise \`timeoutMs\` if that is too short.`))
  }

  /** Returns whether any had left this node. */
  private abandonLegs(expired: boolean): boolean {
    let isOutThere = false
    for (const leg of this.legs) {
      this.host.rebalancer.remove(leg)
      if (!leg.link.abandon(leg, expired)) isOutThere = true
    }
    this.legs.length = 0
    return isOutThere
  }

  private settle(answer: Answer, result: unknown, peer: string | undefined): void {
    this.isSettled = true
    this.stopSeeking()
    this.timer?.cancel()
    const failed = answer instanceof Uint8Array ? undefined : answer
    this.claim?.close(failed?.outcome === 'not-run' && failed.code !== 'KEY_CONFLICT')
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
