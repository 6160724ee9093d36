/** The tasks that came by A2A: those still going in memory, and all of them on disk until the node forgets them. */
import type { ReachNode } from 'agent-reach'
import { isReachError, messageOf } from '../failure.ts'
import type { HttpApi } from '../http/api.ts'
import { Register, type Entry } from './register.ts'
import { TrackedTask } from './tracked-task.ts'
import { isTerminal } from './wire.ts'

const SWEEP_EVERY_MS = 3_600_000

export const isForgotten = (error: unknown) => isReachError(error) && error.code === 'NO_SUCH_TASK'

export class Tracker {
  readonly node: ReachNode
  readonly register: Register
  private readonly api: HttpApi
  private readonly unfinished = new Map<string, TrackedTask>()
  private readonly turns = new Map<string, Promise<unknown>>()
  private readonly sweeper = setInterval(() => this.inBackground(this.sweep()), SWEEP_EVERY_MS).unref()

  private constructor(api: HttpApi, register: Register) {
    this.api = api
    this.node = api.node
    this.register = register
  }

  static async open(api: HttpApi, folder: string): Promise<Tracker> {
    const tracker = new Tracker(api, await Register.open(folder))
    for await (const entry of tracker.register.entries()) if (!isTerminal(entry.state)) tracker.track(entry)
    tracker.inBackground(tracker.sweep())
    return tracker
  }

  get unfinishedCount(): number {
    return this.unfinished.size
  }

  track(entry: Entry): TrackedTask {
    const tracked = this.of(entry)
    if (this.unfinished.has(entry.id)) return tracked
    this.unfinished.set(entry.id, tracked)
    this.inBackground(tracked.follow().finally(() => this.unfinished.delete(entry.id)))
    return tracked
  }

  of(entry: Entry): TrackedTask {
    return this.unfinished.get(entry.id) ?? new TrackedTask(entry, this.node.task(entry.id), this.register)
  }

  async find(capability: string, id: string): Promise<TrackedTask | undefined> {
    const entry = await this.register.entry(capability, id)
    return entry && this.of(entry)
  }

  /** Work under one name runs one at a time. */
  inTurn<T>(name: string, work: () => Promise<T>): Promise<T> {
    const done = (this.turns.get(name) ?? Promise.resolve()).then(work, work)
    const forget = () => this.turns.get(name) === done && this.turns.delete(name)
    this.turns.set(name, done)
    done.then(forget, forget)
    return done
  }

  close(): Promise<void> {
    clearInterval(this.sweeper)
    return this.register.close()
  }

  private sweep(): Promise<void> {
    const isGone = (id: string) =>
      this.node
        .task(id)
        .status()
        .then(() => false, isForgotten)
    return this.register.sweep(isGone)
  }

  private inBackground(work: Promise<unknown>): void {
    work.catch((error: unknown) => {
      if (this.api.draining.aborted || isForgotten(error)) return
      this.api.warn(`The record of A2A tasks could not be kept up: ${messageOf(error)}`)
    })
  }
}
