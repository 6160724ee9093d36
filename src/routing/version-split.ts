/**
 * Where versions differ in weight, each lighter one gets its share of the calls and no more, whatever the load. The
 * heaviest takes the rest, and never waits for the others.
 */
import { groupBy } from '../protocol/collections.ts'
import type { Random } from '../protocol/ports.ts'
import { Field } from './field.ts'
import type { Bid } from './scoring.ts'

/** The turns that a version keeps while it has no free slot. */
const OWED_AT_MOST = 3

export interface Cohort {
  readonly version: string | undefined
  readonly field: Field
  readonly share: number
  owed: number
}

const weightOf = (bids: readonly Bid[]) => bids.reduce((sum, { route }) => sum + route.weight, 0)

export class VersionSplit {
  readonly main: Cohort
  readonly lighter: readonly Cohort[]
  private isDrawn = false

  private constructor([main, ...lighter]: Cohort[]) {
    this.main = main!
    this.lighter = lighter
  }

  /** Nothing in an ordinary rollout, where all weigh the same and work goes to whoever can best take it. */
  static among(bids: readonly Bid[]): VersionSplit | undefined {
    if (bids.every(({ route }) => route.weight === bids[0]!.route.weight)) return undefined
    const byVersion = groupBy(bids, ({ route }) => route.offer.version)
    if (byVersion.size === 1) return undefined
    const total = weightOf(bids)
    const cohorts = Array.from(byVersion, ([version, members]) => ({
      version,
      field: new Field(members),
      share: weightOf(members) / total,
      owed: 0
    }))
    return new VersionSplit(cohorts.toSorted((a, b) => b.share - a.share))
  }

  /** Decides whose turn the next call is, once however often it is asked. */
  draw(random: Random): void {
    if (this.isDrawn) return
    this.isDrawn = true
    let mark = random.fraction()
    const cohort = this.lighter.find(({ share }) => (mark -= share) < 0)
    if (cohort && cohort.owed < OWED_AT_MOST) cohort.owed++
  }

  onServed(cohort: Cohort): void {
    this.isDrawn = false
    if (cohort.owed > 0) cohort.owed--
  }
}
