/**
 * One capability's rate limit. A token is spent when a handler starts, so no backlog can exceed the rate. Work that
 * would wait long for one is told when to come back, and a caller that does so gets a place in the queue, where
 * callers take turns.
 */
import { setWithin } from '../../protocol/collections.ts'
import type { Chores } from '../../protocol/chores.ts'
import { limits, SECOND } from '../../protocol/limits.ts'
import type { Clock, Timer } from '../../protocol/ports.ts'
import { TokenBucket, type Rate } from '../../protocol/token-bucket.ts'
import type { FairQueue } from './fair-queue.ts'

/** A shorter wait for a token is spent in the queue, which costs less than a refusal and a return. */
const SHORT_WAIT_MS = 100
/** How late a caller may come back. */
const LATENESS_MS = 2 * SECOND

export class RateLimiter {
  rate: Rate
  private readonly clock: Clock
  private readonly bucket: TokenBucket
  /** When each caller that was refused was told to come back. */
  private readonly appointments = new Map<string, number>()
  private timer: Timer | undefined

  constructor(clock: Clock, rate: Rate) {
    this.clock = clock
    this.rate = rate
    this.bucket = new TokenBucket(rate, clock.now())
  }

  get tokens(): number {
    return this.bucket.available(this.clock.now())
  }

  setRate(rate: Rate): void {
    this.rate = rate
    this.bucket.setRate(rate, this.clock.now())
    this.timer?.cancel()
    this.timer = undefined
  }

  spend(): void {
    this.bucket.take(this.clock.now())
  }

  /** Nothing lets the caller's work into the queue. */
  comeBackInMs(caller: string, queue: FairQueue<unknown>): number | undefined {
    const now = this.clock.now()
    const waitMs = this.bucket.waitMs(now, queue.size + 1)
    const told = this.appointments.get(caller) ?? -Infinity
    if (now < told && waitMs > SHORT_WAIT_MS) return Math.ceil(told - now)
    const queued = queue.countOf(caller)
    const places = Math.max(1, (SHORT_WAIT_MS * this.rate.calls) / this.rate.perMs)
    if (queued + 1 >= places) this.appointments.delete(caller)
    if (waitMs <= SHORT_WAIT_MS || (now <= told + LATENESS_MS && queued < places)) return undefined
    this.appointments.delete(caller)
    setWithin(limits.sessions, this.appointments, caller, now + waitMs)
    return waitMs
  }

  /** Does nothing while an earlier `wake` is waiting. */
  awaitToken(chores: Chores, wake: () => void): void {
    if (this.timer) return
    this.timer = chores.after(this.bucket.waitMs(this.clock.now()), () => {
      this.timer = undefined
      wake()
    })
  }
}
