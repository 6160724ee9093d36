import type { SendOptions } from '../../api.ts'
import { isLibraryError } from '../../protocol/errors.ts'
import { AbortWatch } from '../calling/abort-watch.ts'

/** What a task's sender gave that cannot be stored, and so lasts only for this process. */
export interface Tie {
  onAsk?: SendOptions['onAsk']
  /** Somebody waits for it to be accepted, so it may queue at a provider and need not wait here for a free slot. */
  isEager?: boolean
  parentSignal?: AbortSignal
}

export class Ties {
  private readonly byTask = new Map<string, Tie>()
  private readonly parents: AbortWatch<string>
  private readonly onAbort: (id: string, reason: unknown) => void

  constructor(cancel: (id: string) => void) {
    // A parent's deadline is the task's own already, and a task outlives its node's shutdown.
    this.onAbort = (id, reason) => isLibraryError(reason) && reason.code === 'CANCELED' && cancel(id)
    this.parents = new AbortWatch(this.onAbort)
  }

  of(id: string): Tie | undefined {
    return this.byTask.get(id)
  }

  /** Each part that is given replaces the earlier one. */
  add(id: string, tie: Tie): void {
    const earlier = this.byTask.get(id) ?? {}
    const { onAsk = earlier.onAsk, isEager = earlier.isEager, parentSignal = earlier.parentSignal } = tie
    this.parents.remove(earlier.parentSignal, id)
    this.parents.add(parentSignal, id)
    this.byTask.set(id, { onAsk, isEager, parentSignal })
    if (tie.parentSignal?.aborted) this.onAbort(id, tie.parentSignal.reason)
  }

  remove(id: string): void {
    if (this.byTask.size === 0) return
    this.parents.remove(this.byTask.get(id)?.parentSignal, id)
    this.byTask.delete(id)
  }
}
