import { MINUTE } from '../protocol/limits.ts'
import type { Clock } from '../protocol/ports.ts'

/** How often a partner may make this node do something costly, such as checking a signature. */
export class Allowance {
  private readonly clock: Clock
  private readonly most: number
  private readonly perMinute: number
  private left: number
  private countedAt: number

  constructor(clock: Clock, { atOnce, perMinute }: { atOnce: number; perMinute: number }) {
    this.clock = clock
    this.most = this.left = atOnce
    this.perMinute = perMinute
    this.countedAt = clock.now()
  }

  spend(): boolean {
    const now = this.clock.now()
    this.left = Math.min(this.most, this.left + ((now - this.countedAt) / MINUTE) * this.perMinute)
    this.countedAt = now
    if (this.left < 1) return false
    this.left--
    return true
  }
}
