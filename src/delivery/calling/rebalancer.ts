/** Moves work that other callers' load has left queued at one provider to another that has come free. */
import { sample } from '../../protocol/chance.ts'
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { RouteTable } from '../../routing/route-table.ts'
import type { Route } from '../../routing/route.ts'
import { finishMs, slowFrom } from '../../routing/scoring.ts'
import { forCapability, type Want } from '../../routing/want.ts'
import type { Chooser } from './chooser.ts'
import type { Leg } from './leg.ts'
import type { Link } from './link.ts'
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
  private readonly chooser: Chooser
  private readonly links: Links
  private readonly chores: Chores
  private readonly queued = new Map<string, Map<Leg, Queued>>()
  /** Frees the slot that is kept for each recalled leg, and says whose it is. */
  private readonly holds = new Map<Leg, () => Route>()
  /** The capabilities for which each link will report a vacancy. */
  private readonly watches = new WeakMap<Link, Set<string>>()
  private isWatchDue = false

  constructor(node: NodeContext, table: RouteTable, chooser: Chooser, links: Links) {
    this.node = node
    this.table = table
    this.chooser = chooser
    this.links = links
    this.chores = new Chores(node.clock)
  }

  add(leg: Leg, want: Want): void {
    const { name } = leg.route.offer
    const legs = this.queued.get(name) ?? new Map<Leg, Queued>()
    this.queued.set(name, legs.set(leg, { want: forCapability(want, name), since: this.node.clock.now() }))
    if (!this.isWatchDue) this.watch()
    else if (legs.size <= WATCHED_AT_MOST) this.watchFor(name, legs)
  }

  /** Returns the provider that the leg was recalled for, if it was. */
  remove(leg: Leg): Route | undefined {
    const target = this.holds.size > 0 ? this.holds.get(leg)?.() : undefined
    if (this.queued.size === 0) return target
    const legs = this.queued.get(leg.route.offer.name)
    if (legs?.delete(leg) && legs.size === 0) this.queued.delete(leg.route.offer.name)
    return target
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
    this.recallFor(route, Math.min(slots, route.slots(this.node.clock.now()) - route.inFlight), Infinity)
  }

  /** Work that is stuck elsewhere has waited longer than any in this node's own line, so it gets the slot first. */
  onLegEnded({ link, route }: Leg): void {
    if (this.queued.size === 0 || link.state !== 'up') return
    const now = this.node.clock.now()
    this.recallFor(route, route.slots(now) - route.load(now), now - STUCK_AFTER_MS)
  }

  stop(): void {
    this.chores.stop()
  }

  private recallFor(route: Route, slots: number, queuedBy: number): void {
    let room = slots
    for (const [leg, queued] of this.queued.get(route.offer.name) ?? []) {
      if (room <= 0 || queued.since > queuedBy) return
      if (leg.link.state !== 'up' || !this.isBetterAt(route, leg, queued)) continue
      room--
      this.remove(leg)
      this.hold(route, leg)
      leg.link.tell({ kind: 'recall', id: leg.id })
    }
  }

  private isBetterAt(route: Route, { route: present }: Leg, { want, since }: Queued): boolean {
    const now = this.node.clock.now()
    if (route === present || route.pausedUntil > now) return false
    const { field, split } = this.table.poolFor(want)
    const bid = field.bidOf(route)
    if (!bid || !this.chooser.isSound(route, want) || !this.chooser.isAllowed(bid, want)) return false
    // A canary gets its share, and not whatever the others are too busy for.
    const { version } = route.offer
    if (split && version !== split.main.version && version !== present.offer.version) return false
    if (route.pace.timesSlowerThan(present.pace) < slowFrom(want.criteria?.options.prefer)) return true
    return Math.max(now - since, finishMs(present, present.load(now) - 1, now)) > route.serviceMs(now)
  }

  private hold(route: Route, leg: Leg): void {
    const free = () => {
      timer.cancel()
      this.holds.delete(leg)
      route.inFlight--
      return route
    }
    const timer = this.chores.after(HOLD_MS, free)
    this.holds.set(leg, free)
    route.inFlight++
  }

  private watch(): void {
    this.isWatchDue = this.queued.size > 0
    if (this.isWatchDue) this.chores.after(WATCH_EVERY_MS, () => this.watch())
    for (const [capability, legs] of this.queued) this.watchFor(capability, legs)
  }

  private watchFor(capability: string, legs: Map<Leg, Queued>): void {
    const waiting = [...legs]
    for (const route of sample(this.node.random, this.table.for(capability), WATCHED_AT_MOST)) {
      const known = this.links.peek(route.peer)
      // One that is down is dialled too, or it would never be found to be back.
      if (known?.state === 'down') known.want()
      const watched = (known && this.watches.get(known)) ?? new Set<string>()
      if (watched.has(capability) || !waiting.some(([leg, queued]) => this.isBetterAt(route, leg, queued))) continue
      const link = this.links.to(route.peer)
      link.want()
      if (link.state !== 'up') continue
      this.watches.set(link, watched.add(capability))
      link.tell({ kind: 'watch', capability })
    }
  }
}
