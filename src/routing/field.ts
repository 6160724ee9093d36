/** Providers that compete for the same calls, and a way to look at a few of them however many there are. */
import type { Random } from '../protocol/ports.ts'
import type { Route } from './route.ts'
import type { Bid } from './scoring.ts'

/** Among more providers than this, only some are scored. */
export const SCORED_AT_MOST = 16

export class Field {
  readonly bids: readonly Bid[]
  /** The running total of their standings, if there are too many to score and those differ. */
  private readonly totals: number[] | undefined
  private byRoute: Map<Route, Bid> | undefined

  constructor(bids: readonly Bid[]) {
    this.bids = bids
    let total = 0
    const isUneven = bids.length > SCORED_AT_MOST && bids.some(({ standing }) => standing !== bids[0]!.standing)
    this.totals = isUneven ? bids.map(({ standing }) => (total += standing)) : undefined
  }

  /** A sample follows the standings, so they must not count again in a choice from it. */
  get isSampledByStanding(): boolean {
    return this.totals !== undefined
  }

  bidOf(route: Route): Bid | undefined {
    return (this.byRoute ??= new Map(this.bids.map((bid) => [bid.route, bid]))).get(route)
  }

  sample(random: Random): Bid[] {
    const { bids, totals } = this
    const some: Bid[] = []
    const start = random.fraction()
    if (!totals) {
      const first = Math.floor(start * bids.length)
      for (let step = 0; step < SCORED_AT_MOST; step++) some.push(bids[(first + step) % bids.length]!)
      return some
    }
    // Evenly spaced marks from a random start, so one with a large standing is never missed.
    const spacing = totals.at(-1)! / SCORED_AT_MOST
    for (let step = 0, low = 0; step < SCORED_AT_MOST; step++) {
      const mark = (start + step) * spacing
      for (let high = bids.length - 1; low < high;) {
        const middle = (low + high) >> 1
        if (totals[middle]! <= mark) low = middle + 1
        else high = middle
      }
      some.push(bids[low]!)
    }
    return some
  }
}
