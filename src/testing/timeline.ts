import { setImmediate as quiescence } from 'node:timers/promises'
import { MINUTE } from '../protocol/limits.ts'
import type { Timer } from '../protocol/ports.ts'

class Entry implements Timer {
  readonly time: number
  readonly order: number
  action: (() => void) | undefined

  constructor(time: number, order: number, action: () => void) {
    this.time = time
    this.order = order
    this.action = action
  }

  cancel(): void {
    this.action = undefined
  }

  precedes(other: Entry): boolean {
    return this.time < other.time || (this.time === other.time && this.order < other.order)
  }
}

/**
 * Virtual time. It moves only inside `advance` and `runUntil`, which reject with whatever an action throws, or under
 * `keepRunning`, where that is an uncaught exception, as it is from a real timer.
 */
export class Timeline {
  now = 0
  private readonly heap: Entry[] = []
  private scheduled = 0
  private keepers = 0
  private isStepDue = false

  after(delayMs: number, action: () => void): Timer {
    const entry = new Entry(this.now + Math.max(0, delayMs), this.scheduled++, action)
    let index = this.heap.length
    while (index > 0) {
      const parentIndex = (index - 1) >> 1
      const parent = this.heap[parentIndex]!
      if (parent.precedes(entry)) break
      this.heap[index] = parent
      index = parentIndex
    }
    this.heap[index] = entry
    this.stepSoon()
    return entry
  }

  /** Time runs by itself until the function returned has been called, once. */
  keepRunning(): () => void {
    this.keepers++
    this.stepSoon()
    return () => this.keepers--
  }

  async advance(ms: number): Promise<void> {
    await this.runWhile(() => true, ms)
  }

  /** Stops the moment that the promise settles or the condition holds, and rejects if `limitMs` passes first. */
  runUntil(goal: () => boolean, limitMs?: number): Promise<void>
  runUntil<T>(goal: PromiseLike<T>, limitMs?: number): Promise<T>
  async runUntil(goal: PromiseLike<unknown> | (() => boolean), limitMs = 10 * MINUTE): Promise<unknown> {
    let settled = false
    const settle = () => (settled = true)
    const isCondition = typeof goal === 'function'
    if (!isCondition) goal.then(settle, settle)
    const isReached = isCondition ? goal : () => settled
    await this.runWhile(() => !isReached(), limitMs)
    if (!isReached()) throw new Error(`Still waiting after ${limitMs} ms of virtual time`)
    return isCondition ? undefined : goal
  }

  private async runWhile(isWanted: () => boolean, limitMs: number): Promise<void> {
    const end = this.now + limitMs
    for (await quiescence(); isWanted(); await quiescence()) {
      if (this.runNext(end)) continue
      this.now = Math.max(this.now, end)
      return
    }
  }

  private stepSoon(): void {
    if (this.isStepDue || this.keepers === 0) return
    this.isStepDue = true
    setImmediate(this.step)
  }

  private readonly step = (): void => {
    this.isStepDue = false
    if (this.keepers === 0 || this.heap.length === 0) return
    this.stepSoon()
    this.runNext(Infinity)
  }

  /** Returns whether anything was due by `end`. */
  private runNext(end: number): boolean {
    while (this.heap[0] && !this.heap[0].action) this.takeFirst()
    const next = this.heap[0]
    if (!next || next.time > end) return false
    this.takeFirst()
    this.now = next.time
    next.action?.()
    return true
  }

  private takeFirst(): void {
    const last = this.heap.pop()
    if (!last || this.heap.length === 0) return
    let index = 0
    for (let child = 1; child < this.heap.length; child = 2 * index + 1) {
      if (this.heap[child + 1]?.precedes(this.heap[child]!)) child++
      if (last.precedes(this.heap[child]!)) break
      this.heap[index] = this.heap[child]!
      index = child
    }
    this.heap[index] = last
  }
}
