import type { Chores } from '../../protocol/chores.ts'
import { SECOND } from '../../protocol/limits.ts'

/** Tries the disk again each second, until `work` succeeds or `isOver`. It never settles once the chores have stopped. */
export async function persist(chores: Chores, work: () => Promise<unknown>, isOver = () => false): Promise<void> {
  while (!(await work().then(() => true, isOver))) await new Promise<void>((resolve) => chores.after(SECOND, resolve))
}
