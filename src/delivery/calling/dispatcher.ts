/** Gives each call to a provider with a free slot, and holds the rest, in order, for the first that comes free. */
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { isBuiltIn, partnerIn, PEER_ID } from '../../protocol/names.ts'
import type { Timer } from '../../protocol/ports.ts'
import { filterAgainst } from '../../routing/filters.ts'
import type { Route } from '../../routing/route.ts'
import { forCapability, matchNameOf, tiersOf, type Want } from '../../routing/want.ts'
import type { Place } from '../fifo.ts'
import { PriorityQueue } from '../priority-queue.ts'
import type { Chooser } from './chooser.ts'
import type { Link } from './link.ts'
import type { Links } from './links.ts'
import type { Basis } from '../../observe/traces/records.ts'
import type { Span } from '../../observe/traces/span.ts'

/** Covers what ends by time alone: a provider's pause, a link's backoff, a call's patience. */
const POLL_MS = 50
/** Tasks may wait for hours with no provider in sight. News of one wakes them at once. */
const IDLE_POLL_MS = 1000
const IDLE_AFTER_MS = 10_000

export type { Want }

export interface Seeker {
  place: Place<Seeker> | undefined
  waitingSince: number
  /** Its request's, which hold its priority. */
  readonly flags: number
  /** How long it waits while no provider is known or reachable. */
  readonly patienceMs: number
  /** The provider that it was recalled for. */
  called: Route | undefined
  /** The provider whose handler has just failed it. */
  readonly failedAt?: Route | undefined
  readonly span: Span
  send(route: Route, link: Link): void
  /** For a seeker that needs only `routes`. */
  consider?(routes: readonly Route[]): void
  /** Its holder is silent or down. It may leave the line. */
  onOutOfReach?(): void
  giveUp(): void
}

interface Line {
  readonly want: Want
  readonly seekers: PriorityQueue<Seeker>
  hopelessSince: number | undefined
}

function basisOf({ breaker, offer }: Route, { capability, criteria, holder, to }: Want, among: number): Basis {
  if (holder !== undefined) return 'holder'
  if (breaker.isOpen) return 'probe'
  if (offer.name !== capability && criteria?.options.fallback?.includes(offer.name)) return 'fallback'
  return to !== undefined ? 'named' : among > 1 ? 'score' : 'only'
}

export class Dispatcher {
  private readonly node: NodeContext
  private readonly chooser: Chooser
  private readonly links: Links
  private readonly chores: Chores
  private readonly lines = new Map<string, Map<string, Line>>()
  /** The capabilities whose lines may also be served by a fallback. */
  private readonly fallingBack = new Set<string>()
  private poll: { timer: Timer; isIdle: boolean } | undefined
  private isWakeDue = false

  constructor(node: NodeContext, chooser: Chooser, links: Links) {
    this.node = node
    this.chooser = chooser
    this.links = links
    this.chores = new Chores(node.clock)
  }

  /** A call that has waited once goes `atFront`. */
  seek(seeker: Seeker, want: Want, atFront: boolean): void {
    const { capability } = want
    const lines = this.lines.get(capability)
    if (!lines && this.serve(seeker, want)) return
    const name = want.isSticky ? `sticky ${want.needs} ${matchNameOf(want)}` : want.needs + matchNameOf(want)
    const line = lines?.get(name) ?? { want, seekers: new PriorityQueue<Seeker>(), hopelessSince: undefined }
    this.lines.set(capability, (lines ?? new Map<string, Line>()).set(name, line))
    if (want.criteria?.options.fallback) this.fallingBack.add(capability)
    seeker.place = line.seekers.add(seeker, seeker.flags, atFront)
    seeker.waitingSince = this.node.clock.now()
    if (line.seekers.size === 1) this.wakeSoon()
    if (this.poll?.isIdle !== false) this.pollSoon(false)
  }

  withdraw(seeker: Seeker): void {
    seeker.place?.queue.remove(seeker.place)
    seeker.place = undefined
  }

  /** Call when `route` has answered. */
  onFreed(route: Route): void {
    const { name } = route.offer
    this.wake(name, route)
    if (this.fallingBack.size > 0)
      for (const other of [...this.fallingBack]) if (other !== name) this.wake(other, route)
  }

  private wake(capability: string, freed?: Route): void {
    const lines = this.lines.get(capability)
    if (!lines) return
    for (const [name, line] of lines.size === 1 ? lines : [...lines]) {
      const hasMoved = this.advance(line, freed)
      // A line that was served goes last, so that the lines take turns.
      if (line.seekers.size === 0 || (hasMoved && lines.size > 1)) lines.delete(name)
      if (line.seekers.size > 0) lines.set(name, line)
    }
    if (lines.size > 0) return
    this.lines.delete(capability)
    this.fallingBack.delete(capability)
  }

  wakeSoon(): void {
    if (this.isWakeDue || this.lines.size === 0) return
    this.isWakeDue = true
    this.node.clock.soon(() => {
      this.isWakeDue = false
      for (const capability of [...this.lines.keys()]) this.wake(capability)
    })
  }

  /** Those that match, of the capability that the call would go to now. */
  routesFor(want: Want): readonly Route[] {
    return this.chooser.poolOf(this.chooser.tierFor(want)).routes
  }

  stop(): void {
    this.chores.stop()
  }

  private advance(line: Line, freed: Route | undefined): boolean {
    const { seekers, want } = line
    let hasMoved = false
    for (let seeker = seekers.first; seeker && this.serve(seeker, want, seekers, freed); seeker = seekers.first)
      hasMoved = true
    if (seekers.size === 0) return hasMoved
    let { prospect } = this.chooser
    if (prospect === 'none') {
      const outlooks = tiersOf(want).map(({ capability }) => this.links.federation.outlookFor(capability))
      if (outlooks.includes('soon')) prospect = 'soon'
      else if (outlooks.every((outlook) => outlook === 'denied'))
        for (const seeker of seekers.toArray()) seeker.giveUp()
    }
    const isHopeless = prospect === 'none' || prospect === 'unwell'
    line.hopelessSince = isHopeless ? (line.hopelessSince ?? this.node.clock.now()) : undefined
    if (prospect === 'none')
      for (const tier of tiersOf(want)) this.searchFarther(tier, this.node.clock.now() - line.hopelessSince!)
    if ((prospect === 'none' || prospect === 'silent') && want.holder !== undefined)
      for (const seeker of seekers.toArray()) seeker.onOutOfReach?.()
    return hasMoved
  }

  /** Hands the seeker what it needs if that can be had now. If not, the chooser's `prospect` says why. */
  private serve(seeker: Seeker, want: Want, line?: PriorityQueue<Seeker>, freed?: Route): boolean {
    const waiting = line?.size ?? 1
    const vacant = seeker.called && this.answerCall(seeker, want)
    const other = vacant ?? (seeker.failedAt && this.chooser.chooseOther(seeker.failedAt, want, waiting))
    const route = other ?? this.chooser.choose(want, waiting, freed)
    if (!route) return false
    line?.countTurn()
    this.withdraw(seeker)
    if (want.needs === 'routes') seeker.consider?.(this.routesFor(want))
    else {
      const { among, free } = this.chooser
      seeker.span.routed(
        vacant ? 'vacancy' : other ? 'other' : basisOf(route, want, among),
        among,
        free,
        this.node.tracer.now
      )
      seeker.send(route, this.links.to(route.peer))
    }
    return true
  }

  private answerCall(seeker: Seeker, want: Want): Route | undefined {
    const route = seeker.called!
    seeker.called = undefined
    return this.chooser.isFree(route, forCapability(want, route.offer.name)) ? route : undefined
  }

  private searchFarther({ capability, to, holder }: Want, searchedMs: number): void {
    if (holder !== undefined || partnerIn(capability) !== undefined) return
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
    const wouldDo = (route: Route) =>
      route.offer.name === want.capability && (want.holder ?? route.peer) === route.peer && !filterAgainst(route, want)
    if (this.links.hasSilentLeg(({ route }) => wouldDo(route))) return
    const now = this.node.clock.now()
    for (const seeker of seekers.toArray()) {
      if (now - Math.max(hopelessSince, seeker.waitingSince) >= seeker.patienceMs) seeker.giveUp()
    }
  }
}
