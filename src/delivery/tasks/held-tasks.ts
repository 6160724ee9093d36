/** The tasks in memory. There is never a second copy of one, so every part sees every change. */
import { BusyMap } from '../../protocol/busy-map.ts'
import type { Retained } from '../retained.ts'
import { Serial } from '../serial.ts'
import { StoredTask, TASKS } from './stored-task.ts'
import { recordSchema } from './task-record.ts'

export class HeldTasks {
  private readonly retained: Retained
  private readonly onLoad: (task: StoredTask) => Promise<void> | undefined
  private readonly held = new BusyMap<string, StoredTask>()
  /** How many pieces of work are using each, besides its own call. */
  private readonly uses = new BusyMap<string, { count: number; loaded: Promise<unknown> | undefined }>()
  private readonly turns = new Serial()

  constructor(retained: Retained, onLoad: HeldTasks['onLoad']) {
    this.retained = retained
    this.onLoad = onLoad
  }

  peek(id: string): StoredTask | undefined {
    return this.held.get(id)
  }

  values(): Iterable<StoredTask> {
    return this.held.values()
  }

  hold(task: StoredTask): void {
    this.held.set(task.id, task)
  }

  /** Runs `work` with the task in memory, or with nothing if there is no such task. */
  use<T>(id: string, work: (task: StoredTask | undefined) => T | Promise<T>): Promise<T> {
    return this.useAll([id], ([task]) => work(task))
  }

  /** Reads them all at once, and gives those that exist in the order asked. */
  async useAll<T>(ids: string[], work: (tasks: StoredTask[]) => T | Promise<T>): Promise<T> {
    const uses = ids.map((id) => {
      const use = this.uses.get(id) ?? { count: 0, loaded: this.held.has(id) ? undefined : this.read(id) }
      this.uses.set(id, use)
      use.count++
      return use
    })
    try {
      // None may still be reading after a failure, or it would bring a second copy.
      const loads = await Promise.allSettled(uses.flatMap(({ loaded }) => loaded ?? []))
      for (const load of loads) if (load.status === 'rejected') throw load.reason
      return await work(ids.flatMap((id) => this.held.get(id) ?? []))
    } finally {
      for (const [at, id] of ids.entries()) {
        if (--uses[at]!.count === 0) this.uses.delete(id)
        this.unloadIfIdle(this.held.get(id))
      }
    }
  }

  /** For what makes, remakes or removes a task: each sees what the one before it has stored. */
  useAlone<T>(id: string, work: (task: StoredTask | undefined) => T | Promise<T>): Promise<T> {
    return this.turns.run(id, () =>
      this.use(id, async (task) => {
        if (task?.record === task?.saved) await task?.ending
        return work(task)
      })
    )
  }

  unloadIfIdle(task: StoredTask | undefined): void {
    if (task?.isIdle && !this.uses.has(task.id) && this.held.get(task.id) === task) this.held.delete(task.id)
  }

  private async read(id: string): Promise<void> {
    const stored = await this.retained.get(TASKS + id, recordSchema)
    if (!stored) return
    const task = new StoredTask(this.retained, id, stored.value, stored)
    await this.onLoad(task)
    this.hold(task)
  }
}
