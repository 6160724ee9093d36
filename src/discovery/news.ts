/**
 * Passes changes on. Gossip is quickest, but costs every node several copies of each. So renewals, and changes that
 * come in a crowd, are offered to neighbours by version instead, in batches, and each node fetches one copy.
 */
import { Chores } from '../protocol/chores.ts'
import { SECOND } from '../protocol/limits.ts'
import type { Clock } from '../protocol/ports.ts'

/** News that gossip has not brought by then is offered. */
const OFFER_AFTER_MS = 100
/** More changes than this, in this time, are a crowd: a team that starts, splits or heals. */
const CROWD = { changes: 6, withinMs: 3 * SECOND }

export class News<Source> {
  private readonly clock: Clock
  private readonly chores: Chores
  private readonly offer: (news: ReadonlyMap<string, Set<Source>>) => void
  /** By the ID of the node that has changed: the neighbours that are known to have the change. */
  private unoffered = new Map<string, Set<Source>>()
  private isOfferDue = false
  private readonly latestTimes: number[] = Array(CROWD.changes).fill(-Infinity)

  constructor(clock: Clock, offer: News<Source>['offer']) {
    this.clock = clock
    this.chores = new Chores(clock)
    this.offer = offer
  }

  get isCrowded(): boolean {
    return this.clock.now() - this.latestTimes[0]! < CROWD.withinMs
  }

  countChange(): void {
    this.latestTimes.shift()
    this.latestTimes.push(this.clock.now())
  }

  offerSoon(id: string, source?: Source): void {
    this.unoffered.set(id, new Set(source ? [source] : []))
    if (this.isOfferDue) return
    this.isOfferDue = true
    this.chores.after(OFFER_AFTER_MS, () => {
      const news = this.unoffered
      this.unoffered = new Map()
      this.isOfferDue = false
      if (news.size > 0) this.offer(news)
    })
  }

  heldBy(id: string, source: Source): void {
    this.unoffered.get(id)?.add(source)
  }

  leaveToGossip(id: string): void {
    this.unoffered.delete(id)
  }

  stop(): void {
    this.chores.stop()
  }
}
