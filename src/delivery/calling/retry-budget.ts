import { SECOND } from '../../protocol/limits.ts'
import type { Clock } from '../../protocol/ports.ts'

const BURST = 100
const PER_CALL = 0.1
const PER_SECOND = 5

/** One node's allowance of retries after failures, so that a failing provider sees little more than the first tries. */
export class RetryBudget {
  private readonly clock: Clock
  private tokens = BURST
  private lentUntil = -Infinity
  private refilledAt: number

  constructor(clock: Clock) {
    this.clock = clock
    this.refilledAt = clock.now()
  }

  earn(): void {
    this.tokens = Math.min(BURST, this.tokens + PER_CALL)
  }

  spend(): boolean {
    this.refill()
    if (this.tokens < 1) return false
    this.tokens--
    return true
  }

  /** For a task, which can wait. Returns how long it must, so that those beyond the budget go at a steady pace. */
  borrow(): number {
    if (this.spend()) return 0
    const now = this.clock.now()
    this.lentUntil = Math.max(now, this.lentUntil) + SECOND / PER_SECOND
    return this.lentUntil - now
  }

  private refill(): void {
    const now = this.clock.now()
    this.tokens = Math.min(BURST, this.tokens + ((now - this.refilledAt) / SECOND) * PER_SECOND)
    this.refilledAt = now
  }
}
