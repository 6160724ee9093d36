/** The points of the plots, for the team and for each busy capability. */
import type { Figures, Point, TeamView } from './view.ts'

const KEPT_MS = 15 * 60_000
const MOST_POINTS = 450

export class History {
  private moments: Array<{ at: number; totals: Figures; byName: Map<string, Figures> }> = []

  add(at: number, { totals, capabilities }: Pick<TeamView, 'totals' | 'capabilities'>): void {
    const byName = new Map(capabilities.map(({ name, ...figures }) => [name, figures]))
    // The date may have been stepped back, and a plot needs its points in order.
    const kept = this.moments.filter((moment) => moment.at < at && moment.at > at - KEPT_MS)
    this.moments = [...kept, { at, totals, byName }].slice(-MOST_POINTS)
  }

  of(capability: string | undefined): Point[] {
    return this.moments.map(({ at, totals, byName }) => ({
      at,
      ...(capability === undefined ? totals : (byName.get(capability) ?? { rate: 0 }))
    }))
  }
}
