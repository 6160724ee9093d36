/**
 * Agents that poll for work. A poll's response only names a job, and its input comes when the agent takes it. So a job
 * whose response was lost has certainly not run.
 */
import type { CapabilityOptions } from 'agent-reach'
import { formatJson } from '../json.ts'
import type { Job } from './job.ts'
import type { Providers } from './providers.ts'
import type { Roster, Seat } from './roster.ts'

export const TAKE_WITHIN_MS = 5000
/** How long an agent counts as present after its poll or its job has ended, while it comes back for more. */
const LINGER_MS = 3000

/** Null for a capability of which the agent has nothing to declare. */
export type Declarations = Record<string, CapabilityOptions | null>

/** Stands for one thread of an agent, from its request until the end of the job that it got. */
interface Poll {
  seats: PollSeat[]
  give(job: Job): void
}

/** All those that poll for one capability with the same options. */
class PollSeat implements Seat {
  readonly options: CapabilityOptions
  /** The most threads seen at once, since following each one would flood the team with changes. */
  capacity = 1
  readonly waiting = new Set<Poll>()
  /** Those waiting, and those with a job of any capability. */
  threads = 0
  roster: Roster | undefined
  linger: NodeJS.Timeout | undefined
  readonly name: string
  readonly key: string
  private readonly providers: Providers

  constructor(providers: Providers, name: string, options: CapabilityOptions, key: string) {
    this.providers = providers
    this.name = name
    this.options = options
    this.key = key
  }

  get room(): number {
    return this.waiting.size
  }

  give(job: Job): void {
    const [longestWaiting] = this.waiting
    longestWaiting!.give(job)
  }

  onShortage(): void {
    this.setCapacity(this.threads)
  }

  setCapacity(threads: number): void {
    const capacity = Math.max(1, Math.min(threads, this.options.concurrency ?? Infinity))
    if (capacity === this.capacity) return
    this.capacity = capacity
    this.providers.review(this.name)
  }
}

export class Polls {
  private readonly providers: Providers
  private readonly seats = new Map<string, PollSeat>()
  private readonly offered = new Map<string, { job: Job; timer: NodeJS.Timeout }>()
  private readonly taken = new Map<string, Job>()

  constructor(providers: Providers) {
    this.providers = providers
  }

  /** Resolves with a job, which the agent must then take, or with nothing. Throws if a declaration is unsound. */
  poll(declarations: Declarations, waitMs: number, endings: AbortSignal[]): Promise<Job | undefined> {
    const seats = Object.entries(declarations).map(([name, options]) => this.seatFor(name, options ?? {}))
    return new Promise((resolve) => {
      const stopWaiting = (job?: Job) => {
        clearTimeout(timer)
        for (const ending of endings) ending.removeEventListener('abort', giveUp)
        for (const seat of seats) seat.waiting.delete(poll)
        resolve(job)
      }
      const giveUp = () => {
        stopWaiting()
        this.release(poll)
      }
      const poll: Poll = {
        seats,
        give: (job) => {
          stopWaiting(job)
          this.offer(job, poll)
        }
      }
      const timer = setTimeout(giveUp, waitMs)
      for (const seat of seats) {
        seat.waiting.add(poll)
        seat.threads++
      }
      if (endings.some(({ aborted }) => aborted)) return giveUp()
      for (const ending of endings) ending.addEventListener('abort', giveUp)
      for (const seat of seats) seat.setCapacity(Math.max(seat.capacity, seat.threads))
      for (const seat of seats) seat.roster?.advance()
    })
  }

  /** Gives the job to the first that asks, and to nobody else. */
  take(id: string): Job | undefined {
    const { job, timer } = this.offered.get(id) ?? {}
    if (!job) return undefined
    clearTimeout(timer)
    this.offered.delete(id)
    this.taken.set(id, job)
    job.reached()
    return job
  }

  running(id: string): Job | undefined {
    return this.taken.get(id)
  }

  private offer(job: Job, poll: Poll): void {
    const timer = setTimeout(() => job.lose(`did not take the job within ${TAKE_WITHIN_MS} ms`), TAKE_WITHIN_MS)
    this.offered.set(job.id, { job, timer })
    job.onEnd = () => {
      clearTimeout(timer)
      this.offered.delete(job.id)
      this.taken.delete(job.id)
      this.release(poll)
    }
  }

  private release({ seats }: Poll): void {
    for (const seat of seats) if (--seat.threads === 0) this.linger(seat)
  }

  private linger(seat: PollSeat): void {
    clearTimeout(seat.linger)
    seat.linger = setTimeout(() => {
      if (seat.threads > 0) return
      this.seats.delete(seat.key)
      this.providers.unseat(seat.name, seat)
    }, LINGER_MS).unref()
  }

  private seatFor(name: string, options: CapabilityOptions): PollSeat {
    const key = formatJson([name, options], 0)
    const known = this.seats.get(key)
    if (known) return known
    const seat = new PollSeat(this.providers, name, options, key)
    seat.roster = this.providers.seat(name, seat)
    this.seats.set(key, seat)
    // The rest of the poll may yet be refused.
    this.linger(seat)
    return seat
  }
}
