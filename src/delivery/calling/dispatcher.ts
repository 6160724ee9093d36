/** Gives each call to a provider with a free slot, and holds the rest, in order, for the first that comes free. */
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { isBuiltIn, PEER_ID } from '../../protocol/names.ts'
import { impliedOffer, type RouteTable } from '../../routing/route-table.ts'
import { Route } from '../../routing/route.ts'
import { pick } from '../../routing/scoring.ts'
import { Fifo, type Place } from '../fifo.ts'
import type { Link } from './link.ts'
import type { Links } from './links.ts'

/** Covers what ends by time alone: a provider's pause, a link's backoff, a call's patience. */
const POLL_MS = 50
/** Among more providers than this, only some are scored. */
const SCORED_AT_MOST = 16

/** Which providers will do. Calls that want the same wait in one line. */
export interface Want {
  readonly capability: string
  readonly to: string | undefined
  readonly idempotentOnly: boolean
  /** The instance that has the call's key. */
  readonly holder: string | undefined
  /** `slot`: a free one. `link`: the holder, however busy, as it may have the answer. `routes`: only who provides. */
  readonly needs: 'slot' | 'link' | 'routes'
}

export interface Seeker {
  place: Place<Seeker> | undefined
  waitingSince: number
  /** How long it waits while no provider is known or reachable. */
  readonly patienceMs: number
  send(route: Route, link: Link): void
  /** For a seeker that needs only `routes`. */
  consider?(routes: readonly Route[]): void
  /** Its holder is silent or down. It may leave the line. */
  onOutOfReach?(): void
  giveUp(routes: readonly Route[]): void
}

interface Line {
  readonly want: Want
  readonly seekers: Fifo<Seeker>
  hopelessSince: number | undefined
}

/** `soon`: some provider is busy or being dialled. `silent`: some may yet speak. `none`: none is known or reachable. */
type Prospect = 'soon' | 'silent' | 'none'

export function allows({ to, idempotentOnly, holder }: Want, route: Route): boolean {
  if (holder !== undefined) return route.peer === holder
  return (to === undefined || to === route.agent || to === route.peer) && (!idempotentOnly || route.offer.idempotent)
}

export class Dispatcher {
  private readonly node: NodeContext
  private readonly table: RouteTable
  private readonly links: Links
  private readonly chores: Chores
  private readonly lines = new Map<string, Map<string, Line>>()
  private isPollDue = false
  private isWakeDue = false
  private prospect: Prospect = 'none'

  constructor(node: NodeContext, table: RouteTable, links: Links) {
    this.node = node
    this.table = table
    this.links = links
    this.chores = new Chores(node.clock)
  }

  /** A call that has waited once goes `atFront`. */
  seek(seeker: Seeker, want: Want, atFront: boolean): void {
    const { capability, to, idempotentOnly, holder, needs } = want
    const lines = this.lines.get(capability)
    if (!lines && this.serve(seeker, want)) return
    const name = `${to}/${idempotentOnly}/${holder}/${needs}`
    const line = lines?.get(name) ?? { want, seekers: new Fifo<Seeker>(), hopelessSince: undefined }
    this.lines.set(capability, (lines ?? new Map<string, Line>()).set(name, line))
    seeker.place = line.seekers.add(seeker, atFront)
    seeker.waitingSince = this.node.clock.now()
    if (line.seekers.size === 1) this.wakeSoon()
    if (!this.isPollDue) this.pollSoon()
  }

  withdraw(seeker: Seeker): void {
    seeker.place?.queue.remove(seeker.place)
    seeker.place = undefined
  }

  wake(capability: string): void {
    const lines = this.lines.get(capability)
    if (!lines) return
    for (const [name, line] of lines.size === 1 ? lines : [...lines]) {
      const hasMoved = this.advance(line)
      // A line that was served goes last, so that the lines take turns.
      if (line.seekers.size === 0 || (hasMoved && lines.size > 1)) lines.delete(name)
      if (line.seekers.size > 0) lines.set(name, line)
    }
    if (lines.size === 0) this.lines.delete(capability)
  }

  wakeSoon(): void {
    if (this.isWakeDue || this.lines.size === 0) return
    this.isWakeDue = true
    this.node.clock.soon(() => {
      this.isWakeDue = false
      for (const capability of [...this.lines.keys()]) this.wake(capability)
    })
  }

  routesFor(want: Want): readonly Route[] {
    const all = this.table.for(want.capability)
    if (want.to === undefined && want.holder === undefined && !want.idempotentOnly) return all
    const routes = all.filter((route) => allows(want, route))
    // A holder answers from its records even if it no longer provides the capability.
    if (routes.length > 0 || want.holder === undefined || want.needs !== 'link') return routes
    return [new Route(want.holder, want.holder, impliedOffer(want.capability), 1)]
  }

  stop(): void {
    this.chores.stop()
  }

  private advance(line: Line): boolean {
    const { seekers, want } = line
    let hasMoved = false
    for (let seeker = seekers.first; seeker && this.serve(seeker, want); seeker = seekers.first) hasMoved = true
    if (seekers.size === 0) return hasMoved
    line.hopelessSince = this.prospect === 'none' ? (line.hopelessSince ?? this.node.clock.now()) : undefined
    if (this.prospect === 'none') this.searchFarther(want)
    if (this.prospect !== 'soon' && want.holder !== undefined)
      for (const seeker of seekers.toArray()) seeker.onOutOfReach?.()
    return hasMoved
  }

  /** Hands the seeker what it needs if that can be had now. If not, `prospect` says why. */
  private serve(seeker: Seeker, want: Want): boolean {
    const now = this.node.clock.now()
    const routes = this.routesFor(want)
    let ready = routes.length > SCORED_AT_MOST ? this.ready(this.someOf(routes), want, now) : []
    if (ready.length === 0) ready = this.ready(routes, want, now)
    const route = pick(ready, now, this.node.random)
    if (!route) return false
    this.withdraw(seeker)
    if (want.needs === 'routes') seeker.consider?.(routes)
    else seeker.send(route, this.links.to(route.peer))
    return true
  }

  /** A run from a random start, which costs the same however many there are. */
  private someOf(routes: readonly Route[]): Route[] {
    const start = Math.floor(this.node.random.fraction() * routes.length)
    const some = routes.slice(start, start + SCORED_AT_MOST)
    return some.concat(routes.slice(0, SCORED_AT_MOST - some.length))
  }

  /** Also dials providers that have no link, so that they are ready for the calls to come. */
  private ready(routes: readonly Route[], { needs }: Want, now: number): Route[] {
    const ready: Route[] = []
    let dials = 0
    this.prospect = 'none'
    for (const route of routes) {
      const known = this.links.peek(route.peer)
      if (!known && ++dials > SCORED_AT_MOST) continue
      const link = known ?? this.links.to(route.peer)
      if (link.state !== 'up') link.want()
      if (link.state === 'silent' && this.prospect === 'none') this.prospect = 'silent'
      if (link.state === 'silent' || link.state === 'down') continue
      this.prospect = 'soon'
      const hasSlot = needs === 'link' || route.inFlight < route.offer.concurrency
      if (needs === 'routes' || (link.hasRoom && hasSlot && route.pausedUntil <= now)) ready.push(route)
    }
    return ready
  }

  private searchFarther({ capability, to, holder }: Want): void {
    if (holder !== undefined) return
    if (to !== undefined && PEER_ID.test(to)) this.links.to(to).want()
    else if (!isBuiltIn(capability)) this.links.lookUpProviders(capability)
  }

  private pollSoon(): void {
    this.isPollDue = true
    this.chores.after(POLL_MS, () => {
      for (const [capability, lines] of [...this.lines]) {
        this.wake(capability)
        for (const line of lines.values()) this.endPatience(line)
      }
      this.isPollDue = false
      if (this.lines.size > 0) this.pollSoon()
    })
  }

  private endPatience({ hopelessSince, seekers, want }: Line): void {
    if (hopelessSince === undefined) return
    const now = this.node.clock.now()
    for (const seeker of seekers.toArray()) {
      if (now - Math.max(hopelessSince, seeker.waitingSince) >= seeker.patienceMs) seeker.giveUp(this.routesFor(want))
    }
  }
}
