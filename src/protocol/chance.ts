import { asBuffer } from './codec.ts'
import type { Random } from './ports.ts'

export interface Backoff {
  initialMs: number
  maxMs: number
}

/** Doubles with each failure, and falls in the upper half of that span so that nodes do not move in step. */
export function backoffMs(random: Random, backoff: Backoff, failures: number): number {
  return (Math.min(backoff.maxMs, backoff.initialMs * 2 ** Math.min(failures - 1, 30)) * (1 + random.fraction())) / 2
}

export function sample<T>(random: Random, items: Iterable<T>, count: number): T[] {
  const pool = [...items]
  const chosen: T[] = []
  while (chosen.length < count && pool.length > 0) {
    chosen.push(...pool.splice(Math.floor(random.fraction() * pool.length), 1))
  }
  return chosen
}

export function randomHex(random: Random, bytes: number): string {
  return asBuffer(random.bytes(bytes)).toString('hex')
}
