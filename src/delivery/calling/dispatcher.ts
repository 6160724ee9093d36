/** Gives each call to a provider with a free slot, and holds the rest, in order, for the first that comes free. */
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { isBuiltIn, PEER_ID } from '../../protocol/names.ts'
import { impliedOffer, type RouteTable } from '../../routing/route-table.ts'
import { Route } from '../../routing/route.ts'
import { pick } from '../../routing/scoring.ts'
import type { Place } from '../fifo.ts'
import { PriorityQueue } from '../priority-queue.ts'
import type { Link } from './link.ts'
import type { Links } from './links.ts'
import { limits } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'

/** Covers what ends by time alone: a provider's pause, a link's backoff, a call's patience. */
const POLL_MS = 50
/** Tasks may wait for hours with no provider in sight. News of one wakes them at once. */
const IDLE_POLL_MS = 1000
const IDLE_AFTER_MS = 10_000
/** Among more providers than this, only some are scored. */
const SCORED_AT_MOST = 16

/** Which providers will do. Calls that want the same wait in one line. */
export interface Want {
  readonly capability: string
  readonly to: string | undefined
  readonly idempotentOnly: boolean
  /** The instance that has the call's key. */
  readonly holder: string | undefined
  /** Providers whose slots are held by the call's own ancestors. */
  readonly except: readonly string[] | undefined
  /**
   * `slot`: a free one. `queue`: room to wait at the provider. `link`: a provider however busy, as it may have the
   * answer. `routes`: only who provides.
   */
  readonly needs: 'slot' | 'queue' | 'link' | 'routes'
}

export interface Seeker {
  place: Place<Seeker> | undefined
  waitingSince: number
  /** Its request's, which hold its priority. */
  readonly flags: number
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
  readonly seekers: PriorityQueue<Seeker>
  hopelessSince: number | undefined
}

/** `soon`: some provider is busy or being dialled. `silent`: some may yet speak. `none`: none is known or reachable. */
type Prospect = 'soon' | 'silent' | 'none'

export function allows({ to, idempotentOnly, holder, except }: Want, route: Route): boolean {
  if (except?.includes(route.peer)) return false
  if (holder !== undefined) return route.peer === holder
  return (to === undefined || to === route.agent || to === route.peer) && (!idempotentOnly || route.offer.idempotent)
}

export class Dispatcher {
  private readonly node: NodeContext
  private readonly table: RouteTable
  private readonly links: Links
  private readonly chores: Chores
  private readonly lines = new Map<string, Map<string, Line>>()
  private poll: { timer: Timer; isIdle: boolean } | undefined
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
    const { capability, to, idempotentOnly, holder, except, needs } = want
    const lines = this.lines.get(capability)
    if (!lines && this.serve(seeker, want)) return
    const name = `${to}/${idempotentOnly}/${holder}/${except?.join()}/${needs}`
    const line = lines?.get(name) ?? { want, seekers: new PriorityQueue<Seeker>(), hopelessSince: undefined }
    this.lines.set(capability, (lines ?? new Map<string, Line>()).set(name, line))
    seeker.place = line.seekers.add(seeker, seeker.flags, atFront)
    seeker.waitingSince = this.node.clock.now()
    if (line.seekers.size === 1) this.wakeSoon()
    if (this.poll?.isIdle !== false) this.pollSoon(false)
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
    if (want.to === undefined && want.holder === undefined && !want.idempotentOnly && !want.except) return all
    const routes = all.filter((route) => allows(want, route))
    // A holder answers from its records even if it no longer provides the capability.
    if (routes.length > 0 || want.holder === undefined || want.needs !== 'link' || want.except) return routes
    return [new Route(want.holder, want.holder, impliedOffer(want.capability), 1)]
  }

  stop(): void {
    this.chores.stop()
  }

  private advance(line: Line): boolean {
    const { seekers, want } = line
    let hasMoved = false
    for (let seeker = seekers.first; seeker && this.serve(seeker, want, seekers); seeker = seekers.first)
      hasMoved = true
    if (seekers.size === 0) return hasMoved
    line.hopelessSince = this.prospect === 'none' ? (line.hopelessSince ?? this.node.clock.now()) : undefined
    if (this.prospect === 'none') this.searchFarther(want, this.node.clock.now() - line.hopelessSince!)
    if (this.prospect !== 'soon' && want.holder !== undefined)
      for (const seeker of seekers.toArray()) seeker.onOutOfReach?.()
    return hasMoved
  }

  /** Hands the seeker what it needs if that can be had now. If not, `prospect` says why. */
  private serve(seeker: Seeker, want: Want, line?: PriorityQueue<Seeker>): boolean {
    const now = this.node.clock.now()
    const routes = this.routesFor(want)
    let ready = routes.length > SCORED_AT_MOST ? this.ready(this.someOf(routes), want, now) : []
    if (ready.length === 0) ready = this.ready(routes, want, now)
    const route = pick(ready, now, this.node.random)
    if (!route) return false
    line?.countTurn()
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
  private ready(routes: readonly Route[], { needs, holder }: Want, now: number): Route[] {
    const ready: Route[] = []
    let dials = 0
    this.prospect = 'none'
    for (const route of routes) {
      // A holder is asked all the same: it may have the answer, or else says that the key is free.
      if (route.offer.unavailable && holder === undefined) continue
      const known = this.links.peek(route.peer)
      if (!known && ++dials > SCORED_AT_MOST) continue
      const link = known ?? this.links.to(route.peer)
      if (link.state !== 'up') link.want()
      if (link.state === 'silent' && this.prospect === 'none') this.prospect = 'silent'
      if (link.state === 'silent' || link.state === 'down') continue
      this.prospect = 'soon'
      const hasSlot =
        needs === 'link' || route.inFlight < route.slots(now) + (needs === 'queue' ? limits.queuedJobs : 0)
      if (needs === 'routes' || (link.hasRoom && hasSlot && route.pausedUntil <= now)) ready.push(route)
    }
    return ready
  }

  private searchFarther({ capability, to, holder }: Want, searchedMs: number): void {
    if (holder !== undefined) return
    if (to !== undefined && PEER_ID.test(to)) this.links.to(to).want()
    else if (!isBuiltIn(capability)) this.links.lookUpProviders(capability, searchedMs)
  }

  private pollSoon(isIdle: boolean): void {
    this.poll?.timer.cancel()
    const timer = this.chores.after(isIdle ? IDLE_POLL_MS : POLL_MS, () => {
      const idleBy = this.node.clock.now() - IDLE_AFTER_MS
      let areAllIdle = true
      for (const [capability, lines] of [...this.lines]) {
        this.wake(capability)
        for (const line of lines.values()) {
          this.endPatience(line)
          areAllIdle &&= (line.hopelessSince ?? Infinity) < idleBy
        }
      }
      if (this.lines.size > 0) this.pollSoon(areAllIdle)
      else this.poll = undefined
    })
    this.poll = { timer, isIdle }
  }

  private endPatience({ hopelessSince, seekers, want }: Line): void {
    if (hopelessSince === undefined) return
    // A provider that is silent with such a call in hand may only be busy, though the team has unlisted it.
    if (this.links.hasSilentLeg(({ route }) => route.offer.name === want.capability && allows(want, route))) return
    const now = this.node.clock.now()
    for (const seeker of seekers.toArray()) {
      if (now - Math.max(hopelessSince, seeker.waitingSince) >= seeker.patienceMs) seeker.giveUp(this.routesFor(want))
    }
  }
}
