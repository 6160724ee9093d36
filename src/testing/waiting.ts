/** The scenario's waits, on either kind of time. */
import { within } from '../protocol/chores.ts'
import type { Timer } from '../protocol/ports.ts'
import type { Backend } from './backend.ts'
import { sleepOn } from './process.ts'

const POLL_MS = 20

export class Waiting {
  private readonly backend: Backend
  private readonly pending = new Set<Timer>()
  private isStopped = false

  constructor(backend: Backend) {
    this.backend = backend
  }

  /** Time keeps running until the action has run or is cancelled, unless the timer is in the `background`. */
  after(delayMs: number, action: () => void, { background = false } = {}): Timer {
    const letTimeStop = background ? undefined : this.backend.keepTimeRunning?.()
    const wait = {
      cancel: () => {
        timer.cancel()
        if (this.pending.delete(wait)) letTimeStop?.()
      }
    }
    const timer = this.backend.clock.after(delayMs, () => {
      wait.cancel()
      action()
    })
    this.pending.add(wait)
    if (this.isStopped) wait.cancel()
    return wait
  }

  sleep(ms: number): Promise<void> {
    return sleepOn(this, ms)
  }

  /** Gives what `work` gives, or nothing if time runs out first. */
  within<T>(timeoutMs: number, work: PromiseLike<T>): Promise<{ value: T } | undefined> {
    return within(
      this,
      timeoutMs,
      Promise.resolve(work).then((value) => ({ value }))
    )
  }

  /** Returns whether the condition came to hold in time. */
  async poll(timeoutMs: number, condition: () => unknown): Promise<boolean> {
    let isWanted = true
    const ask = async () => {
      while (isWanted && !(await condition())) await this.sleep(POLL_MS)
    }
    try {
      return (await this.within(timeoutMs, ask())) !== undefined
    } finally {
      isWanted = false
    }
  }

  stop(): void {
    this.isStopped = true
    for (const wait of this.pending) wait.cancel()
  }
}
