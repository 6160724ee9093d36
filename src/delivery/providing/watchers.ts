/** Callers with work queued elsewhere, who want to hear of a free slot. */
import type { Chores } from '../../protocol/chores.ts'
import type { Capability } from './capabilities.ts'

/** Time for a caller nearby to bring its work. */
const TURN_MS = 3

const awaited = new WeakSet<Capability>()

/**
 * Those who have watched longest hear first, one for each slot. Told all at once, they would all bring their work, and
 * all but one would lose their places for nothing. While the slots stay free, twice as many hear at each turn.
 */
export function tellWatchers(capability: Capability, chores: Chores, each = 1): void {
  const { watchers, freeSlots, unavailable } = capability
  if (freeSlots === 0 || unavailable) return
  let untold = each * freeSlots
  for (const session of watchers) {
    if (untold-- === 0) break
    watchers.delete(session)
    session.reportVacancy(capability)
  }
  if (watchers.size === 0 || awaited.has(capability)) return
  awaited.add(capability)
  chores.after(TURN_MS, () => {
    awaited.delete(capability)
    tellWatchers(capability, chores, 2 * each)
  })
}
