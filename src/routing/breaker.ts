/** Stops calling a provider that keeps failing, but for a probe now and then. */
import { SECOND } from '../protocol/limits.ts'

const FAILURES_TO_OPEN = 5
/** One bad input fails on every attempt, and must not shut out the others. */
const CALLS_TO_OPEN = 3
/** Each failed probe doubles these. A probe is somebody's call, so probes are rare while others can take the work. */
const PAUSE = { firstMs: SECOND, mostMs: 15 * SECOND }
const CALLS_BETWEEN = { first: 8, most: 64 }
/** Under the default `waitForProvider`, so that no call that comes after a recovery is refused. */
const LAST_RESORT_PAUSE = { firstMs: 25, mostMs: SECOND }

export class Breaker {
  isOpen = false
  /** Since the last sign of health. */
  failures = 0
  /** What the last of them said. */
  lastError = ''
  /** Calls that have gone elsewhere since the last probe. */
  passedOver = 0
  private failedCalls = 0
  private doubling = 1
  private triedAt = 0
  private isProbing = false

  get state(): 'closed' | 'open' | 'half-open' {
    return !this.isOpen ? 'closed' : this.isProbing ? 'half-open' : 'open'
  }

  /** Failures often come sooner than results, so they must outnumber the calls still `inFlight`. */
  onFailure(message: string, isFirstAttempt: boolean, inFlight: number, now: number): void {
    this.failures++
    this.lastError = message
    if (isFirstAttempt) this.failedCalls++
    if (this.isProbing) {
      this.isProbing = false
      this.doubling = Math.min(2 * this.doubling, 1024)
      this.triedAt = now
    } else if (!this.isOpen && this.failures >= Math.max(FAILURES_TO_OPEN, inFlight + 1)) {
      this.isOpen = this.failedCalls >= CALLS_TO_OPEN
      this.triedAt = now
    }
  }

  /** Probes are paced by time and not by their answers, so one that hangs blocks no other. */
  isProbeDue(now: number, isLastResort: boolean): boolean {
    const { firstMs, mostMs } = isLastResort ? LAST_RESORT_PAUSE : PAUSE
    if (now < this.triedAt + Math.min(mostMs, firstMs * this.doubling)) return false
    return isLastResort || this.passedOver >= Math.min(CALLS_BETWEEN.most, CALLS_BETWEEN.first * this.doubling)
  }

  onProbe(now: number): void {
    // The last one has no answer yet.
    if (this.isProbing) this.doubling = Math.min(2 * this.doubling, 1024)
    this.isProbing = true
    this.triedAt = now
    this.passedOver = 0
  }

  close(): void {
    this.isOpen = this.isProbing = false
    this.failures = this.failedCalls = this.passedOver = 0
    this.doubling = 1
    this.lastError = ''
  }
}
