/** Moves work that other callers' load has left queued at one provider to another that has come free. */
import { sample } from '../../protocol/chance.ts'
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { RouteTable } from '../../routing/route-table.ts'
import { allows, type Want } from './dispatcher.ts'
import type { Leg, Link } from './link.ts'
import type { Links } from './links.ts'

const WATCH_EVERY_MS = 25
const WATCHED_AT_MOST = 16

export class Rebalancer {
  private readonly node: NodeContext
  private readonly table: RouteTable
  private readonly links: Links
  private readonly chores: Chores
  private readonly queued = new Map<string, Map<Leg, Want>>()
  /** The capabilities for which each link will report a vacancy. */
  private readonly watches = new WeakMap<Link, Set<string>>()
  private isWatchDue = false

  constructor(node: NodeContext, table: RouteTable, links: Links) {
    this.node = node
    this.table = table
    this.links = links
    this.chores = new Chores(node.clock)
  }

  add(leg: Leg, want: Want): void {
    this.queued.set(want.capability, (this.queued.get(want.capability) ?? new Map<Leg, Want>()).set(leg, want))
    if (!this.isWatchDue) this.watch()
  }

  remove(leg: Leg): void {
    if (this.queued.size === 0) return
    const legs = this.queued.get(leg.route.offer.name)
    if (legs?.delete(leg) && legs.size === 0) this.queued.delete(leg.route.offer.name)
  }

  /** A provider forgets who watched when their link ends. */
  forgetWatches(link: Link): void {
    this.watches.delete(link)
  }

  onVacancy(link: Link, capability: string, slots: number): void {
    if (!this.watches.get(link)?.delete(capability)) return
    const route = this.table.for(capability).find(({ peer }) => peer === link.peer)
    if (!route) return
    const { concurrency } = route.offer
    route.reportLoad(concurrency - slots, this.node.clock.now())
    let room = Math.min(slots, concurrency - route.inFlight)
    for (const [leg, want] of this.queued.get(capability) ?? []) {
      if (room <= 0) return
      if (leg.route === route || !allows(want, route)) continue
      room--
      this.remove(leg)
      leg.link.tell({ kind: 'recall', id: leg.id })
    }
  }

  stop(): void {
    this.chores.stop()
  }

  private watch(): void {
    this.isWatchDue = this.queued.size > 0
    if (this.isWatchDue) this.chores.after(WATCH_EVERY_MS, () => this.watch())
    const now = this.node.clock.now()
    for (const [capability, legs] of this.queued) {
      const waiting = [...legs]
      for (const route of sample(this.node.random, this.table.for(capability), WATCHED_AT_MOST)) {
        if (route.pausedUntil > now || !waiting.some(([leg, want]) => leg.route !== route && allows(want, route)))
          continue
        const link = this.links.to(route.peer)
        link.want()
        const watched = this.watches.get(link) ?? new Set()
        if (link.state !== 'up' || watched.has(capability)) continue
        this.watches.set(link, watched.add(capability))
        link.tell({ kind: 'watch', capability })
      }
    }
  }
}
