/** The time that a suspected node has to refute, before anyone acts on the suspicion. */
import { Chores } from '../protocol/chores.ts'
import { SECOND } from '../protocol/limits.ts'
import type { Clock, Timer } from '../protocol/ports.ts'
import type { Lateness } from './lateness.ts'

const TURN_MS = 3 * SECOND
const MOST_TURNS = 5
/** When a partition heals, a whole team refutes at once. While refutations keep coming, this many get more turns. */
const BACKLOG = 8

export class Accusations<Accused> {
  private readonly clock: Clock
  private readonly lateness: Lateness
  private readonly chores: Chores
  private readonly uphold: (accused: Accused) => void
  private readonly open = new Map<Accused, Timer>()
  private refutedAt = -Infinity

  constructor(clock: Clock, lateness: Lateness, uphold: (accused: Accused) => void) {
    this.clock = clock
    this.lateness = lateness
    this.chores = new Chores(clock)
    this.uphold = uphold
  }

  raise(accused: Accused, turns = MOST_TURNS): void {
    const since = this.clock.now()
    const judge = () => {
      const areRefuting = this.open.size >= BACKLOG && this.clock.now() - this.refutedAt < 2 * TURN_MS
      if (turns > 1 && (areRefuting || this.lateness.wasLateSince(since))) return this.raise(accused, turns - 1)
      this.open.delete(accused)
      this.uphold(accused)
    }
    this.open.set(accused, this.chores.after(TURN_MS, judge))
  }

  refute(accused: Accused): void {
    this.refutedAt = this.clock.now()
    this.drop(accused)
  }

  drop(accused: Accused): void {
    this.open.get(accused)?.cancel()
    this.open.delete(accused)
  }

  stop(): void {
    this.chores.stop()
  }
}
