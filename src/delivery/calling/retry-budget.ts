import { SECOND } from '../../protocol/limits.ts'
import type { Clock } from '../../protocol/ports.ts'

const BURST = 100
const PER_CALL = 0.1
const PER_SECOND = 5

/** One node's allowance of retries after failures, so that a failing provider sees little more than the first tries. */
export class RetryBudget {
  private readonly clock: Clock
  private tokens = BURST
  private refilledAt: number

  constructor(clock: Clock) {
    this.clock = clock
    this.refilledAt = clock.now()
  }

  earn(): void {
    this.tokens = Math.min(BURST, this.tokens + PER_CALL)
  }

  spend(): boolean {
    const now = this.clock.now()
    this.tokens = Math.min(BURST, this.tokens + ((now - this.refilledAt) / SECOND) * PER_SECOND)
    this.refilledAt = now
    if (this.tokens < 1) return false
    this.tokens--
    return true
  }
}
