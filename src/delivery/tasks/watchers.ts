import { BusyMap } from '../../protocol/busy-map.ts'
import type { TaskRecord } from './task-record.ts'

/** One task's next change, shared by all who wait for it. */
class Watch {
  watchers = 0
  wake!: (ended: TaskRecord | undefined) => void
  /** Gives the record if the task has ended, and nothing for any other change. */
  readonly changed = new Promise<TaskRecord | undefined>((resolve) => (this.wake = resolve))
}

export class Watchers {
  private readonly byTask = new BusyMap<string, Watch>()

  /** Begin before looking at the task, so that no change falls between. Always `stop` it, once. */
  watch(id: string): Watch {
    let watch = this.byTask.get(id)
    if (!watch) this.byTask.set(id, (watch = new Watch()))
    watch.watchers++
    return watch
  }

  stop(id: string, watch: Watch): void {
    if (--watch.watchers === 0 && this.byTask.get(id) === watch) this.byTask.delete(id)
  }

  wake(id: string, ended: TaskRecord | undefined): void {
    const watch = this.byTask.get(id)
    if (!watch) return
    this.byTask.delete(id)
    watch.wake(ended)
  }

  wakeAll(): void {
    for (const id of this.byTask.keys()) this.wake(id, undefined)
  }
}
