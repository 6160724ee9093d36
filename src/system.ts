/** The real Clock and Random. */
import { randomBytes } from 'node:crypto'
import type { Clock, Random, Timer } from './protocol/ports.ts'

class SystemTimer implements Timer {
  private readonly timeout: NodeJS.Timeout

  constructor(timeout: NodeJS.Timeout) {
    this.timeout = timeout
  }

  cancel(): void {
    clearTimeout(this.timeout)
  }
}

export const systemClock: Clock = {
  now: () => performance.now(),
  date: () => Date.now(),
  after: (delayMs, action) => new SystemTimer(setTimeout(action, Math.max(0, Math.ceil(delayMs)))),
  soon: (action) => void setImmediate(action)
}

export const systemRandom: Random = { bytes: randomBytes, fraction: Math.random }
