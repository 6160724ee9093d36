/** A node that is short of CPU misses answers that were given, so it must not be quick to blame others (Lifeguard). */
import type { Clock } from '../protocol/ports.ts'

const LATE_MS = 200

export class Lateness {
  private readonly clock: Clock
  private dueAt = Infinity
  private lateAt = -Infinity

  constructor(clock: Clock) {
    this.clock = clock
  }

  /** Call from a repeating timer. */
  tick(intervalMs: number): void {
    const now = this.clock.now()
    if (now > this.dueAt + LATE_MS) this.lateAt = now
    this.dueAt = now + intervalMs
  }

  /** A tick that is overdue counts too, since after a pause other timers may fire before it. */
  wasLateSince(time: number): boolean {
    return this.lateAt > time || this.clock.now() > this.dueAt + LATE_MS
  }
}
