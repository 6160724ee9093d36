import { HIGH_PRIORITY, LOW_PRIORITY } from '../protocol/envelopes.ts'
import { Fifo, type Place } from './fifo.ts'

/** How many times each level may be passed over before it gets a turn, so that none starves. */
const PATIENCE = [Infinity, 8, 16]

/** High before normal before low, and in order within each. */
export class PriorityQueue<T> {
  private readonly levels = [new Fifo<T>(), new Fifo<T>(), new Fifo<T>()] as const
  private readonly passedOver = [0, 0, 0]

  get size(): number {
    return this.levels[0].size + this.levels[1].size + this.levels[2].size
  }

  get first(): T | undefined {
    return this.levels[this.nextLevel()]?.first
  }

  /** `flags` are a request's. */
  add(item: T, flags: number, atFront = false): Place<T> {
    return this.levels[flags & HIGH_PRIORITY ? 0 : flags & LOW_PRIORITY ? 2 : 1].add(item, atFront)
  }

  /** Call when `first` is served, before it leaves its place. */
  countTurn(): void {
    const served = this.nextLevel()
    for (let level = 1; level < 3; level++) {
      this.passedOver[level] = level === served || this.levels[level]!.size === 0 ? 0 : this.passedOver[level]! + 1
    }
  }

  toArray(): T[] {
    return this.levels.flatMap((level) => level.toArray())
  }

  private nextLevel(): number {
    let highest = -1
    for (let level = 2; level >= 0; level--) {
      if (this.levels[level]!.size === 0) continue
      if (this.passedOver[level]! >= PATIENCE[level]!) return level
      highest = level
    }
    return highest
  }
}
