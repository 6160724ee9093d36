/** The real Clock and Random. */
import { randomBytes } from 'node:crypto'
// The global of this name is a getter, which costs half as much again as the reading.
import { performance } from 'node:perf_hooks'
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

/** Ids are short and many, and a draw costs the same for 16 bytes as for a few hundred. Keys are never pooled. */
const LONGEST_ID_BYTES = 16
let pool: Buffer = Buffer.alloc(0)

function bytes(length: number): Buffer {
  if (length > LONGEST_ID_BYTES) return randomBytes(length)
  if (pool.length < length) pool = randomBytes(1024)
  const drawn = Buffer.from(pool.subarray(0, length))
  pool = pool.subarray(length)
  return drawn
}

export const systemRandom: Random = { bytes, fraction: Math.random }
