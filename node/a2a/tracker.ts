/** The tasks that came by A2A: those still going in memory, and all of them on disk until the node forgets them. */
import { ReachError, type NodeMetrics, type ReachNode } from 'agent-reach'
import { hasCode, messageOf } from '../failure.ts'
import type { HttpApi } from '../http/api.ts'
import { Register, type Entry } from './register.ts'
import { TrackedTask } from './tracked-task.ts'
import { Turns } from '../common/turns.ts'
import { STATES } from './wire.ts'

const SWEEP_EVERY_MS = 3_600_000
/** The node keeps a result, or a canceled task, for longer. A dead letter can be discarded at any time. */
const SURELY_KEPT = { ms: 23 * 3_600_000, states: [STATES.completed, STATES.canceled] as string[] }
const METRICS_FRESH_MS = 1000

export const isForgotten = (error: unknown) => hasCode(error, 'NO_SUCH_TASK')

export function unlessForgotten(error: unknown): undefined {
  if (!isForgotten(error)) throw error
}

export class Tracker {
  readonly node: ReachNode
  readonly register: Register
  readonly turns = new Turns()
  private readonly api: HttpApi
  private readonly maxUnfinished: number
  private readonly unfinished = new Map<string, TrackedTask>()
  /** Tasks that have been let in, and are not yet among the unfinished. */
  private arriving = 0
  private metrics: { at: number; reading: Promise<NodeMetrics> } | undefined
  private readonly sweeper = setInterval(() => this.inBackground(this.sweep()), SWEEP_EVERY_MS).unref()

  private constructor(api: HttpApi, register: Register, maxUnfinished: number) {
    this.api = api
    this.node = api.node
    this.register = register
    this.maxUnfinished = maxUnfinished
  }

  static async open(api: HttpApi, folder: string, maxUnfinished: number): Promise<Tracker> {
    const { register, unfinished } = await Register.open(folder)
    const tracker = new Tracker(api, register, maxUnfinished)
    for (const entry of unfinished) tracker.track(entry)
    tracker.inBackground(tracker.sweep())
    return tracker
  }

  /** Follows the task that `send` makes, if there is room for one. */
  async admit(send: () => Promise<Entry>): Promise<TrackedTask> {
    if (!this.metrics || performance.now() - this.metrics.at > METRICS_FRESH_MS)
      this.metrics = { at: performance.now(), reading: this.node.metrics() }
    const { storedBytes, maxStoredBytes } = await this.metrics.reading
    if (storedBytes + this.register.bytes >= maxStoredBytes) {
      const words = 'This sidecar has no room for more A2A tasks. Raise its `maxStoredBytes`, or let old ones expire.'
      throw new ReachError('STORE_FULL', words, { outcome: 'not-run' })
    }
    if (this.unfinished.size + this.arriving >= this.maxUnfinished) {
      const words = `This sidecar has its limit of ${this.maxUnfinished} unfinished A2A tasks. Try again later.`
      throw new ReachError('BUSY', words, { outcome: 'not-run' })
    }
    this.arriving++
    try {
      return this.track(await send())
    } finally {
      this.arriving--
    }
  }

  unfinishedOf(capability: string): TrackedTask[] {
    return [...this.unfinished.values()].filter(({ entry }) => entry.capability === capability)
  }

  async find(capability: string, id: string): Promise<TrackedTask | undefined> {
    const tracked = this.unfinished.get(id)
    if (tracked?.entry.capability === capability) return tracked
    const entry = await this.register.entry(capability, id)
    return entry && this.of(entry)
  }

  close(): Promise<void> {
    clearInterval(this.sweeper)
    return this.register.close()
  }

  private track(entry: Entry): TrackedTask {
    const tracked = this.of(entry)
    if (this.unfinished.has(entry.id)) return tracked
    this.unfinished.set(entry.id, tracked)
    const following = tracked.follow().then(() => tracked.saved)
    this.inBackground(following.finally(() => this.unfinished.delete(entry.id)))
    return tracked
  }

  private of(entry: Entry): TrackedTask {
    return this.unfinished.get(entry.id) ?? new TrackedTask(entry, this.node.task(entry.id), this.register)
  }

  private async sweep(): Promise<void> {
    for await (const entry of this.register.entries()) {
      if (SURELY_KEPT.states.includes(entry.state) && Date.now() - entry.updatedAt < SURELY_KEPT.ms) continue
      if (!(await this.of(entry).state().catch(unlessForgotten))) await this.register.remove(entry)
    }
  }

  private inBackground(work: Promise<unknown>): void {
    work.catch((error: unknown) => {
      if (this.api.draining.aborted || isForgotten(error)) return
      this.api.warn(`The record of A2A tasks could not be kept up: ${messageOf(error)}`)
    })
  }
}
