import { BusyMap } from '../../protocol/busy-map.ts'
import type { TaskRecord } from './task-record.ts'

/** Hears the record if the task has ended, and nothing for any other change. */
type Wake = (ended: TaskRecord | undefined) => void

/** Those who wait for a task to change. */
export class Watchers {
  private readonly byTask = new BusyMap<string, Set<Wake>>()

  /** Begin before looking at the task, so that no change falls between. Always `stop` it. */
  watch(id: string): { changed: Promise<TaskRecord | undefined>; stop(): void } {
    const wakes = this.byTask.get(id) ?? new Set<Wake>()
    this.byTask.set(id, wakes)
    let wake!: Wake
    const changed = new Promise<TaskRecord | undefined>((resolve) => wakes.add((wake = resolve)))
    const stop = () => {
      if (wakes.delete(wake) && wakes.size === 0 && this.byTask.get(id) === wakes) this.byTask.delete(id)
    }
    return { changed, stop }
  }

  wake(id: string, ended: TaskRecord | undefined): void {
    const wakes = this.byTask.get(id)
    if (!wakes) return
    this.byTask.delete(id)
    for (const wake of wakes) wake(ended)
  }

  wakeAll(): void {
    for (const id of this.byTask.keys()) this.wake(id, undefined)
  }
}
