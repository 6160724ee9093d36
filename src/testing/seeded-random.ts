import { sha256 } from '../protocol/codec.ts'
import type { Random } from '../protocol/ports.ts'

export type Seed = number | string

/** Marsaglia's xorshift128. Its bytes are no secret. */
export class SeededRandom implements Random {
  private readonly seed: Seed
  private readonly state: [number, number, number, number]

  constructor(seed: Seed) {
    const digest = sha256(String(seed))
    this.seed = seed
    this.state = [digest.readInt32LE(0), digest.readInt32LE(4), digest.readInt32LE(8), digest.readInt32LE(12)]
  }

  /** A stream of its own, so that one part's draws do not shift another's. */
  fork(label: string): SeededRandom {
    return new SeededRandom(`${this.seed}/${label}`)
  }

  bytes(length: number): Uint8Array {
    return new Uint8Array(length).map(() => this.next() >>> 24)
  }

  fraction(): number {
    return this.next() / 2 ** 32
  }

  between(least: number, most: number): number {
    return least + (most - least) * this.fraction()
  }

  private next(): number {
    const { state } = this
    const mixed = state[0] ^ (state[0] << 11)
    state[0] = state[1]
    state[1] = state[2]
    state[2] = state[3]
    state[3] ^= (state[3] >>> 19) ^ mixed ^ (mixed >>> 8)
    return state[3] >>> 0
  }
}
