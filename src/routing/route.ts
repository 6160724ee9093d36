/** One provider of one capability, and what this node has seen of it. */
import { SECOND } from '../protocol/limits.ts'
import { isBuiltIn } from '../protocol/names.ts'
import type { Offer } from '../protocol/records.ts'
import { Breaker } from './breaker.ts'
import type { ProviderView } from './interface.ts'
import { Pace } from './pace.ts'

/** How far one result moves the success rate. */
const SMOOTHING = 0.2
/** Failures are forgotten over time, or a provider that is avoided could never show that it has recovered. */
const FORGIVENESS_HALF_LIFE_MS = 10 * SECOND
const LOAD_REPORT_LIFE_MS = 2 * SECOND
/** The calls that a provider is first trusted with at once, and what each result adds. */
const SLOW_START = { onArrival: 10, afterBreaker: 2, perResult: 0.25 }
/** A provider that is only new to this node needs no sparing. It need only show itself before it gets a burst. */
const TRIAL_DOUBLING_MS = 100
/** A failure rate below this is none, or `minSuccessRate: 1` would never be met again. */
const FORGOTTEN = 0.001

export class Route {
  readonly peer: string
  /** False for the library's own capabilities, which are neither timed, scored by the user, nor shut out. */
  readonly isJudged: boolean
  readonly breaker = new Breaker()
  readonly pace = new Pace()
  agent: string
  offer: Offer
  weight: number
  /** The node's, and over them the offer's. */
  tags: Readonly<Record<string, string>> = {}
  /** The run of the provider's process that this record speaks of. */
  incarnation: string | undefined
  /** This node's exchanges that the provider has yet to answer. */
  inFlight = 0
  /** When it last answered, or was given work while it had none. */
  activeAt = 0
  /** The provider has asked for a pause until then. */
  pausedUntil = -Infinity
  /** How many calls it is trusted with at once, during a slow start. */
  private allowance = Infinity
  private perResult = 0
  private allowedAt = 0
  private doublingMs = SECOND
  private othersLoad = 0
  private loadReportedAt = 0
  private failureRate = 0
  private ratedAt = 0

  constructor(peer: string, agent: string, offer: Offer, weight: number) {
    this.peer = peer
    this.agent = agent
    this.offer = offer
    this.weight = weight
    this.isJudged = !isBuiltIn(offer.name)
  }

  /** `load` is the provider's own count, which includes this node's work. */
  reportLoad(load: number, now: number): void {
    this.othersLoad = Math.max(0, load - this.inFlight)
    this.loadReportedAt = now
  }

  /** After a pause one more call goes first, or the whole backlog would be thrown back at once, again and again. */
  throttle(slotsKept: number): void {
    this.startSlowly(slotsKept + 1, 1, this.pausedUntil)
  }

  /** It has just started, come back or become ready, and a backlog may be waiting. */
  warmUp(now: number): void {
    if (this.isJudged) this.startSlowly(SLOW_START.onArrival, SLOW_START.perResult, now)
  }

  /** This node has yet to call it, and has others to choose from. */
  beginTrial(now: number): void {
    this.warmUp(now)
    this.doublingMs = TRIAL_DOUBLING_MS
  }

  /** During a slow start they grow with each result, and double as time passes without complaint. */
  slots(now: number): number {
    const { concurrency } = this.offer
    if (this.allowance === Infinity) return concurrency
    const allowed = Math.floor(this.allowance) * 2 ** Math.floor(Math.max(0, now - this.allowedAt) / this.doublingMs)
    if (allowed >= concurrency) this.allowance = Infinity
    return Math.min(allowed, concurrency)
  }

  reportResult(succeeded: boolean, now: number): void {
    if (succeeded) this.allowance += this.perResult
    if (succeeded && this.failureRate === 0) return
    const rate = (1 - this.successRate(now)) * (1 - SMOOTHING) + (succeeded ? 0 : SMOOTHING)
    this.failureRate = rate < FORGOTTEN ? 0 : rate
    this.ratedAt = now
  }

  /** Its handler works. If its breaker was open, it gets its share back by degrees. */
  reportHealth(now: number): void {
    if (this.breaker.isOpen) {
      this.failureRate = Math.min(1 - this.successRate(now), SMOOTHING)
      this.ratedAt = now
      this.startSlowly(SLOW_START.afterBreaker, SLOW_START.perResult, now)
    }
    this.breaker.close()
  }

  /** Forgets its failures, its speed, and any pause that it asked for. */
  pardon(now: number): void {
    this.reportHealth(now)
    this.pace.forget()
    this.pausedUntil = -Infinity
    this.allowedAt = Math.min(this.allowedAt, now)
    this.failureRate = 0
  }

  load(now: number): number {
    return this.inFlight + (now - this.loadReportedAt < LOAD_REPORT_LIFE_MS ? this.othersLoad : 0)
  }

  successRate(now: number): number {
    if (this.failureRate === 0) return 1
    const rate = this.failureRate * 2 ** ((this.ratedAt - now) / FORGIVENESS_HALF_LIFE_MS)
    return rate < FORGOTTEN ? 1 : 1 - rate
  }

  /** The time for one call. A provider that has long sat on this node's work, and others' before it, is no faster. */
  serviceMs(now: number): number {
    if (this.inFlight === 0) return this.pace.paddedMs
    const turns = 1 + Math.floor((this.load(now) - this.inFlight) / this.offer.concurrency)
    return Math.max(this.pace.paddedMs, (now - this.activeAt) / turns)
  }

  view(now: number): ProviderView {
    const { name, version, cost, concurrency } = this.offer
    const latencyMs = this.pace.typicalMs
    return {
      agent: this.agent,
      id: this.peer,
      capability: name,
      ...(version !== undefined && { version }),
      tags: { ...this.tags },
      weight: this.weight,
      ...(cost !== undefined && { cost }),
      concurrency,
      load: this.load(now),
      successRate: this.successRate(now),
      ...(latencyMs !== undefined && { latencyMs }),
      breaker: this.breaker.state
    }
  }

  private startSlowly(allowance: number, perResult: number, from: number): void {
    this.allowance = allowance
    this.perResult = perResult
    this.allowedAt = from
    this.doublingMs = SECOND
  }
}
