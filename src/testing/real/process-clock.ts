import { Chores } from '../../protocol/chores.ts'
import { systemClock } from '../../system.ts'
import type { Timeline } from '../timeline.ts'
import { VirtualClock } from '../virtual-clock.ts'

/** The clock of a simulated process, which can be frozen and killed, on real time. */
export class ProcessClock extends VirtualClock {
  isKilled = false
  private readonly timers: Chores

  constructor() {
    const timers = new Chores(systemClock)
    const realTime: Pick<Timeline, 'now' | 'after'> = {
      get now() {
        return systemClock.now()
      },
      after(delayMs, action) {
        if (delayMs > 0) return timers.after(delayMs, action)
        const immediate = setImmediate(action)
        return { cancel: () => clearImmediate(immediate) }
      }
    }
    super(realTime as Timeline)
    this.timers = timers
  }

  override date(): number {
    return systemClock.date()
  }

  override kill(): void {
    super.kill()
    this.isKilled = true
    this.timers.stop()
  }

  /** Both the start of `work` and its outcome wait for a thaw, and neither comes after a crash. */
  gate<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) =>
      this.run(() => {
        work().then(
          (value) => this.run(() => resolve(value)),
          (error: unknown) => this.run(() => reject(error))
        )
      })
    )
  }
}
