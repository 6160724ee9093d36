import type { Clock, Timer } from '../protocol/ports.ts'
import type { Timeline } from './timeline.ts'

/** The date at which every timeline begins. */
export const VIRTUAL_EPOCH = Date.UTC(2030, 0, 1)

/** One process's view of a timeline. All that the process hears comes through here, so this is what stops it. */
export class VirtualClock implements Clock {
  /** How far the local date is ahead. It may be stepped at any time. */
  skewMs: number
  private readonly timeline: Timeline
  private readonly originMs: number
  private state: 'running' | 'frozen' | 'killed' = 'running'
  private held: Array<() => void> = []

  constructor(timeline: Timeline, { originMs = 0, skewMs = 0 } = {}) {
    this.timeline = timeline
    this.originMs = originMs
    this.skewMs = skewMs
  }

  get isRunning(): boolean {
    return this.state === 'running'
  }

  now(): number {
    return this.originMs + this.timeline.now
  }

  date(): number {
    return Math.floor(VIRTUAL_EPOCH + this.timeline.now + this.skewMs)
  }

  /** Whole milliseconds and at least one, as Node's timers are. */
  after(delayMs: number, action: () => void): Timer {
    let wanted: (() => void) | undefined = action
    const timer = this.timeline.after(Math.max(1, Math.ceil(delayMs) || 0), () => this.run(() => wanted?.()))
    return {
      cancel() {
        timer.cancel()
        // It may have come due already, and be held by a freeze.
        wanted = undefined
      }
    }
  }

  soon(action: () => void): void {
    this.timeline.after(0, () => this.run(action))
  }

  /** Runs `action` in the process: at once, or in its turn after a thaw, or never. */
  run(action: () => void): void {
    if (this.isRunning && this.held.length === 0) action()
    else if (this.state !== 'killed') this.held.push(action)
  }

  freeze(): void {
    if (this.isRunning) this.state = 'frozen'
  }

  thaw(): void {
    if (this.state !== 'frozen') return
    this.state = 'running'
    this.releaseNext()
  }

  kill(): void {
    this.state = 'killed'
    this.held = []
  }

  /** One at a time, so that promise callbacks run in between. */
  private releaseNext(): void {
    this.timeline.after(0, () => {
      if (!this.isRunning) return
      const action = this.held.shift()
      if (this.held.length > 0) this.releaseNext()
      action?.()
    })
  }
}
