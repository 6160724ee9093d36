/** The agents that have come for one capability's work, by polling or with a socket. */
import { ReachError, type CapabilityOptions } from 'agent-reach'
import type { Way } from './adapter.ts'
import type { Job } from './job.ts'

/** How long a job waits for an agent to come free, before its caller may try elsewhere. */
const WAIT_MS = 2000
/** Just enough that the caller's next choice is another provider, if there is one. */
const PAUSE_MS = 100

export interface Seat {
  /** As the agent declared them. */
  options: CapabilityOptions
  /** Completes "The agent …", while it says that it is not ready. */
  fault?: string | undefined
  /** How many jobs it runs at once. */
  readonly capacity: number
  /** Above zero if it can take a job now. The seat with the most gets the next. */
  readonly room: number
  give(job: Job): void
  /** A job has waited for it in vain. */
  onShortage?(): void
}

export class Roster implements Way {
  /** The latest to declare is the last. */
  readonly seats = new Set<Seat>()
  /** They outlast the last agent, since its jobs fail over only while the offer is still idempotent. */
  lastDefaults: CapabilityOptions = {}
  private readonly waiting = new Set<Job>()

  get defaults(): CapabilityOptions {
    const seats = [...this.seats]
    if (seats.length === 0) return this.lastDefaults
    const capacity = seats.reduce((sum, seat) => sum + (seat.fault === undefined ? seat.capacity : 0), 0)
    return {
      ...seats.at(-1)?.options,
      // A job may go to any of them, so each must be able to bear a second run.
      idempotent: seats.every(({ options }) => options.idempotent),
      concurrency: Math.max(1, capacity)
    }
  }

  probe(): string | undefined {
    const faults = [...this.seats].map(({ fault }) => fault)
    return faults.includes(undefined) ? undefined : (faults[0] ?? 'is neither polling nor connected')
  }

  start(job: Job): void {
    const seat = this.waiting.size === 0 && this.roomiest()
    if (seat) return seat.give(job)
    const timer = setTimeout(() => {
      const message = `The agent behind "${job.capability}" is busy.`
      job.fail(new ReachError('BUSY', message, { outcome: 'not-run', retryAfterMs: PAUSE_MS }))
      for (const seat of this.seats) seat.onShortage?.()
    }, WAIT_MS)
    job.onEnd = () => {
      clearTimeout(timer)
      this.waiting.delete(job)
    }
    this.waiting.add(job)
  }

  /** A seat has come, gone, or made room. */
  advance(): void {
    for (const job of this.waiting) {
      const seat = this.roomiest()
      const fault = seat ? undefined : this.probe()
      if (fault !== undefined) job.lose(fault)
      else if (!seat) return
      else {
        job.onEnd?.()
        seat.give(job)
      }
    }
  }

  private roomiest(): Seat | undefined {
    let best: Seat | undefined
    for (const seat of this.seats) if (seat.fault === undefined && seat.room > (best?.room ?? 0)) best = seat
    return best
  }
}
