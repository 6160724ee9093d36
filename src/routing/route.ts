/** One provider of one capability, and what this node has seen of it. */
import type { Offer } from '../protocol/records.ts'
import { SECOND } from '../protocol/limits.ts'

/** How far one result moves the success rate. */
const SMOOTHING = 0.2
/** Failures are forgotten over time, or a provider that is avoided could never show that it has recovered. */
const FORGIVENESS_HALF_LIFE_MS = 10 * SECOND
const LOAD_REPORT_LIFE_MS = 2 * SECOND

export class Route {
  readonly peer: string
  agent: string
  offer: Offer
  weight: number
  /** This node's exchanges that the provider has yet to answer. */
  inFlight = 0
  /** The provider has asked for a pause until then. */
  pausedUntil = -Infinity
  /** How many calls it is trusted with since its handler last said to come back later. */
  private allowance = Infinity
  private othersLoad = 0
  private loadReportedAt = 0
  private failureRate = 0
  private ratedAt = 0

  constructor(peer: string, agent: string, offer: Offer, weight: number) {
    this.peer = peer
    this.agent = agent
    this.offer = offer
    this.weight = weight
  }

  /** `load` is the provider's own count, which includes this node's work. */
  reportLoad(load: number, now: number): void {
    this.othersLoad = Math.max(0, load - this.inFlight)
    this.loadReportedAt = now
  }

  /** After the pause one call goes first, or the whole backlog would be thrown back at once, again and again. */
  throttle(): void {
    this.allowance = 1
  }

  /** A throttled provider earns a slot with each result, and twice as many for each second without complaint. */
  slots(now: number): number {
    const { concurrency } = this.offer
    if (this.allowance === Infinity) return concurrency
    const allowed = this.allowance * 2 ** Math.floor(Math.max(0, now - this.pausedUntil) / SECOND)
    if (allowed >= concurrency) this.allowance = Infinity
    return Math.min(allowed, concurrency)
  }

  reportResult(succeeded: boolean, now: number): void {
    if (succeeded) this.allowance++
    if (succeeded && this.failureRate === 0) return
    const rate = (1 - this.successRate(now)) * (1 - SMOOTHING) + (succeeded ? 0 : SMOOTHING)
    this.failureRate = rate < 0.001 ? 0 : rate
    this.ratedAt = now
  }

  load(now: number): number {
    return this.inFlight + (now - this.loadReportedAt < LOAD_REPORT_LIFE_MS ? this.othersLoad : 0)
  }

  successRate(now: number): number {
    return this.failureRate === 0 ? 1 : 1 - this.failureRate * 2 ** ((this.ratedAt - now) / FORGIVENESS_HALF_LIFE_MS)
  }
}
