import type { Chores } from '../../protocol/chores.ts'
import { SECOND } from '../../protocol/limits.ts'

interface Persistence {
  isOver?: () => boolean
  /** Follows at once, where a `then` on the result would cost each task another promise. */
  afterwards?: () => Promise<void> | void
}

/** Tries the disk again each second, until `work` succeeds or `isOver`. It never settles once the chores have stopped. */
export function persist(chores: Chores, work: () => Promise<unknown>, options: Persistence = {}): Promise<void> {
  const { isOver, afterwards = () => {} } = options
  return work().then(afterwards, async () => {
    if (isOver?.()) return afterwards()
    await new Promise<void>((resolve) => chores.after(SECOND, resolve))
    return persist(chores, work, options)
  })
}
