import { z } from 'zod'
import { limits, SECOND } from './limits.ts'

/** `calls` in each `perMs`, of which `burst` may come at once after a lull. */
export const rateSchema = z.strictObject({
  calls: z.int().positive(),
  perMs: z.number().min(1).max(limits.timeoutMs).default(SECOND),
  burst: z.int().positive().optional()
})

export type Rate = z.output<typeof rateSchema>

/** Rounding must not leave a caller that came back on time a hair short of its token. */
const HAIR = 1e-9

/** Starts full. Over any span it gives at most `burst` tokens, and those that the span earns. */
export class TokenBucket {
  private msPerToken = 1
  private capacity = Infinity
  private tokens = Infinity
  private countedAt: number

  constructor(rate: Rate, now: number) {
    this.countedAt = now
    this.setRate(rate, now)
  }

  /** What has been spent stays spent, so setting the rate again gives no new burst. */
  setRate({ calls, perMs, burst = calls }: Rate, now: number): void {
    this.refill(now)
    this.msPerToken = perMs / calls
    this.capacity = burst
    this.tokens = Math.min(this.tokens, burst)
  }

  available(now: number): number {
    this.refill(now)
    return Math.floor(this.tokens + HAIR)
  }

  /** Returns whether there was a token to take. */
  take(now: number): boolean {
    if (this.available(now) < 1) return false
    this.tokens--
    return true
  }

  /** Until the last of `count` tokens could be taken, if each is taken as it comes. */
  waitMs(now: number, count = 1): number {
    this.refill(now)
    return Math.max(0, Math.ceil((count - this.tokens - HAIR) * this.msPerToken))
  }

  private refill(now: number): void {
    this.tokens = Math.min(this.capacity, this.tokens + (now - this.countedAt) / this.msPerToken)
    this.countedAt = now
  }
}
