/** Moves work that other callers' load has left queued at one provider to another that has come free. */
import { sample } from '../../protocol/chance.ts'
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { RouteTable } from '../../routing/route-table.ts'
import type { Route } from '../../routing/route.ts'
import { allows, type Want } from './dispatcher.ts'
import type { Leg, Link } from './link.ts'
import type { Links } from './links.ts'

const WATCH_EVERY_MS = 25
const WATCHED_AT_MOST = 16
/** Moving work idles a slot for a round trip, so a short queue is left to clear by itself. */
const STUCK_AFTER_MS = 100
/** The longest that a slot is kept for recalled work, whose provider may have gone silent. */
const HOLD_MS = 250

interface Queued {
  want: Want
  since: number
}

export class Rebalancer {
  private readonly node: NodeContext
  private readonly table: RouteTable
  private readonly links: Links
  private readonly chores: Chores
  private readonly queued = new Map<string, Map<Leg, Queued>>()
  /** Frees the slot that is kept for each recalled leg. */
  private readonly holds = new Map<Leg, () => void>()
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
    const legs = this.queued.get(want.capability) ?? new Map<Leg, Queued>()
    this.queued.set(want.capability, legs.set(leg, { want, since: this.node.clock.now() }))
    if (!this.isWatchDue) this.watch()
  }

  remove(leg: Leg): void {
    if (this.holds.size > 0) this.holds.get(leg)?.()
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
    this.recallFor(route, Math.min(slots, concurrency - route.inFlight), Infinity)
  }

  /** Work that is stuck elsewhere has waited longer than any in this node's own line, so it gets the slot first. */
  onLegEnded({ link, route }: Leg): void {
    if (this.queued.size === 0 || link.state !== 'up') return
    const now = this.node.clock.now()
    if (route.pausedUntil <= now) this.recallFor(route, route.offer.concurrency - route.load(now), now - STUCK_AFTER_MS)
  }

  stop(): void {
    this.chores.stop()
  }

  private recallFor(route: Route, slots: number, queuedBy: number): void {
    let room = slots
    for (const [leg, { want, since }] of this.queued.get(route.offer.name) ?? []) {
      if (room <= 0 || since > queuedBy) return
      if (leg.route === route || leg.link.state !== 'up' || !allows(want, route)) continue
      room--
      this.remove(leg)
      this.hold(route, leg)
      leg.link.tell({ kind: 'recall', id: leg.id })
    }
  }

  private hold(route: Route, leg: Leg): void {
    const free = () => {
      timer.cancel()
      this.holds.delete(leg)
      route.inFlight--
    }
    const timer = this.chores.after(HOLD_MS, free)
    this.holds.set(leg, free)
    route.inFlight++
  }

  private watch(): void {
    this.isWatchDue = this.queued.size > 0
    if (this.isWatchDue) this.chores.after(WATCH_EVERY_MS, () => this.watch())
    const now = this.node.clock.now()
    for (const [capability, legs] of this.queued) {
      const waiting = [...legs]
      for (const route of sample(this.node.random, this.table.for(capability), WATCHED_AT_MOST)) {
        if (route.pausedUntil > now || !waiting.some(([leg, { want }]) => leg.route !== route && allows(want, route)))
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
