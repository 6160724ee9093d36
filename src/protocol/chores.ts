import { BusySet } from './busy-map.ts'
import type { Clock, Timer } from './ports.ts'

/** A part's background timers, so that stopping the part ends them all. */
export class Chores {
  stopped = false
  private readonly clock: Clock
  private readonly timers = new BusySet<Timer>()

  constructor(clock: Clock) {
    this.clock = clock
  }

  after(delayMs: number, action: () => void): Timer {
    const cancel = () => {
      timer.cancel()
      this.timers.delete(timer)
    }
    const timer = this.clock.after(delayMs, () => {
      this.timers.delete(timer)
      action()
    })
    this.timers.add(timer)
    if (this.stopped) cancel()
    return { cancel }
  }

  every(intervalMs: number, action: () => void): void {
    this.after(intervalMs, () => {
      this.every(intervalMs, action)
      action()
    })
  }

  stop(): void {
    this.stopped = true
    for (const timer of this.timers) timer.cancel()
    this.timers.clear()
  }
}

/** Waits for `work`, but no longer than `limitMs`. */
export async function within<T>(
  clock: Pick<Clock, 'after'>,
  limitMs: number,
  work: Promise<T>
): Promise<T | undefined> {
  let timer: Timer | undefined
  const timeout = new Promise<undefined>((resolve) => (timer = clock.after(limitMs, () => resolve(undefined))))
  try {
    return await Promise.race([work, timeout])
  } finally {
    timer?.cancel()
  }
}

/** Waits for `work`, or rejects with the signal's reason. For a signal that lasts no longer than the work. */
export function unlessAborted<T>(signal: AbortSignal, work: T | PromiseLike<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    Promise.resolve(work).then(resolve, reject)
    signal.throwIfAborted()
    signal.addEventListener('abort', () => reject(signal.reason))
  })
}

/** Polls `condition`, for start-up and shutdown, where a hook in the hot path would cost more than the wait. */
export async function until(clock: Clock, limitMs: number, condition: () => boolean): Promise<void> {
  const end = clock.now() + limitMs
  for (let pause = 1; !condition() && clock.now() < end; pause = Math.min(2 * pause, 20)) {
    await new Promise<void>((resolve) => clock.after(pause, resolve))
  }
}

/** Returns a function that runs each piece of work after the one before has ended, however that ended. */
export function oneAtATime(): <T>(work: () => T | Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve()
  return (work) => {
    const result = last.then(work)
    last = result.catch(() => {})
    return result
  }
}
