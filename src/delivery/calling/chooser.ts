/** One routing decision: which capability of a call's fallbacks, which version, and then which provider. */
import type { NodeContext } from '../../protocol/context.ts'
import { SECOND } from '../../protocol/limits.ts'
import { SCORED_AT_MOST, type Field } from '../../routing/field.ts'
import type { Scorer } from '../../routing/interface.ts'
import { guardScorer } from '../../routing/own-scorer.ts'
import { Pool } from '../../routing/pool.ts'
import { impliedOffer, type RouteTable } from '../../routing/route-table.ts'
import { Route } from '../../routing/route.ts'
import { markOutpaced, pick, score, type Bid } from '../../routing/scoring.ts'
import { isInquiry, tiersOf, type Want } from '../../routing/want.ts'
import type { Link } from './link.ts'
import type { Links } from './links.ts'
import { delayOf, isDelay, obstacleOf, type Obstacle } from './obstacles.ts'

/** A provider that asks for a longer pause than this is not waited for where there is a fallback. */
const BRIEF_PAUSE_MS = SECOND

/**
 * `soon`: some provider is busy or being dialled. `silent`: some may yet speak. `unwell`: those in reach are ruled out
 * for their failures, or by the scorer. `none`: none is known or reachable.
 */
export type Prospect = 'soon' | 'silent' | 'unwell' | 'none'

const RANK = { none: 0, unwell: 1, silent: 2, soon: 3 }

function prospectOf(obstacle: Obstacle): Prospect {
  return isDelay(obstacle) ? 'soon' : obstacle === 'down' ? 'none' : obstacle === 'silent' ? 'silent' : 'unwell'
}

export class Chooser {
  /** Why the last `choose` gave nothing. */
  prospect: Prospect = 'none'
  /** The providers that matched the last `choose`, and those that it found free. */
  among = 0
  free = 0
  private readonly node: NodeContext
  private readonly table: RouteTable
  private readonly links: Links
  private readonly rescore: ReturnType<typeof guardScorer> | undefined

  constructor(node: NodeContext, table: RouteTable, links: Links, scorer: Scorer | undefined) {
    this.node = node
    this.table = table
    this.links = links
    this.rescore = scorer && guardScorer(scorer, node.events)
  }

  /**
   * The provider for the first of `waiting` calls, if it can go now. `freed` has just finished one, which among many
   * providers saves a look at them all.
   */
  choose(want: Want, waiting: number, freed?: Route): Route | undefined {
    const now = this.node.clock.now()
    const tier = this.tierFor(want)
    const pool = this.poolOf(tier)
    this.among = pool.field.bids.length
    this.free = 1
    const route =
      (tier === want ? undefined : this.probeBefore(tier, want, now)) ??
      this.chooseAmong(pool, tier, waiting, freed, now)
    if (route || !freed || waiting < 2 || !this.maySendAhead(freed, pool, tier, now)) return route
    // It is a turn like any other, or under a backlog a lighter version would never be drawn again.
    pool.split?.onServed(pool.split.main)
    return freed
  }

  /** For a retry: a free provider besides the one that has failed it. Not a probe, which would likely fail it again. */
  chooseOther(failedAt: Route, want: Want, waiting: number): Route | undefined {
    if (want.holder !== undefined || want.needs === 'routes') return undefined
    const now = this.node.clock.now()
    const tier = this.tierFor(want)
    const { field, split } = this.poolOf(tier)
    // Another's failures must not give a canary more than its share.
    const rivals = split?.main.field ?? field
    const bids = rivals.bids.length > SCORED_AT_MOST ? rivals.sample(this.node.random) : rivals.bids
    const others = bids.filter(({ route }) => route !== failedAt && !route.breaker.isOpen)
    return this.contest(others, tier, waiting, true, bids !== rivals.bids && rivals.isSampledByStanding, now)
  }

  /** The want as it applies to the first of its capabilities that has a healthy provider, or else to the likeliest. */
  tierFor(want: Want): Want {
    if (!want.criteria?.options.fallback || this.isHealthy(want)) return want
    const tiers = tiersOf(want)
    const hasAny = (test: (route: Route, tier: Want) => boolean) => (tier: Want) =>
      this.table.poolFor(tier).field.bids.some(({ route }) => test(route, tier))
    return (
      tiers.slice(1).find((tier) => this.isHealthy(tier)) ??
      tiers.find(hasAny((route, tier) => this.isSound(route, tier))) ??
      tiers.find(hasAny(({ peer }) => this.links.mayReach(peer))) ??
      tiers.find(hasAny(() => true)) ??
      want
    )
  }

  poolOf(tier: Want): Pool {
    const pool = this.table.poolFor(tier)
    // A holder answers from its records even if it no longer provides the capability.
    if (pool.routes.length > 0 || !isInquiry(tier) || tier.except) return pool
    return new Pool([new Route(tier.holder!, tier.holder!, impliedOffer(tier.capability), 1)], tier, undefined)
  }

  /** In reach and well, though it may be busy. */
  isSound(route: Route, want: Want): boolean {
    const obstacle = obstacleOf(route, this.links.peek(route.peer), want, this.node.clock.now())
    return obstacle === undefined || isDelay(obstacle)
  }

  isFree(route: Route, tier: Want): boolean {
    const isMatch = this.table.poolFor(tier).field.bidOf(route) !== undefined
    return isMatch && !obstacleOf(route, this.links.peek(route.peer), tier, this.node.clock.now())
  }

  /** Whether the user's scorer, if there is one, would let the provider have the call. */
  isAllowed(bid: Bid, want: Want): boolean {
    if (!this.isScoredByUser(bid.route, want)) return true
    this.weigh([bid], want, 1, this.node.clock.now())
    return bid.score > 0
  }

  /** A scorer has the last word, so nobody is passed over against it. */
  weigh(rivals: readonly Bid[], want: Want, waiting: number, now: number): void {
    if (rivals.length === 0) return
    const prefer = want.criteria?.options.prefer
    score(rivals, prefer, now)
    if (this.isScoredByUser(rivals[0]!.route, want)) for (const bid of rivals) this.rescore!(bid, now)
    else if (want.needs !== 'routes') markOutpaced(rivals, prefer, waiting, now)
  }

  private isScoredByUser(route: Route, { holder, needs }: Want): boolean {
    return this.rescore !== undefined && route.isJudged && holder === undefined && needs !== 'routes'
  }

  private isHealthy(tier: Want): boolean {
    const { bids } = this.table.poolFor(tier).field
    if (tier.needs === 'routes') {
      // Nodes that differed on health would take one key to two places.
      const isByListing = tier.isSticky || bids.some(({ route }) => !route.offer.idempotent)
      return isByListing ? bids.length > 0 : this.isHealthy({ ...tier, needs: 'slot' })
    }
    const soon = this.node.clock.now() + BRIEF_PAUSE_MS
    return bids.some(
      (bid) => bid.route.pausedUntil <= soon && this.isSound(bid.route, tier) && this.isAllowed(bid, tier)
    )
  }

  /** While calls go to a fallback, nothing else would try the capabilities before it again. */
  private probeBefore({ capability }: Want, want: Want, now: number): Route | undefined {
    if (want.needs === 'routes') return undefined
    for (const tier of tiersOf(want)) {
      if (tier.capability === capability) break
      const route = this.contest(this.table.poolFor(tier).field.bids, tier, 1, true, false, now)
      if (route) return route
    }
    return undefined
  }

  private chooseAmong({ field, split }: Pool, want: Want, waiting: number, freed: Route | undefined, now: number) {
    const only = field.bids.length === 1 ? field.bids[0]!.route : undefined
    if (only && !only.breaker.isOpen && !this.isScoredByUser(only, want)) {
      const obstacle = obstacleOf(only, this.dial(only), want, now)
      if (obstacle === undefined) return only
      this.prospect = prospectOf(obstacle)
      return undefined
    }
    if (split && want.needs !== 'routes') {
      split.draw(this.node.random)
      for (const cohort of [...split.lighter.filter(({ owed }) => owed > 0), split.main]) {
        const route = this.chooseIn(cohort.field, want, waiting, freed, true, now)
        if (!route) continue
        split.onServed(cohort)
        return route
      }
      if (this.prospect === 'soon') return undefined
    }
    return this.chooseIn(field, want, waiting, freed, false, now)
  }

  /** A slot is idle from each answer until the next call arrives. For brief work that adds up, so the next waits there. */
  private maySendAhead(route: Route, { field, split }: Pool, want: Want, now: number): boolean {
    const { concurrency, version } = route.offer
    const ahead = route.inFlight - concurrency
    if (want.needs !== 'slot' || ahead < 0 || ahead >= concurrency / 8 || !route.pace.isBrief) return false
    const bid = field.bidOf(route)
    if (!bid || want.holder !== undefined || (split && version !== split.main.version)) return false
    const mayQueue = obstacleOf(route, this.links.peek(route.peer), { ...want, needs: 'queue' }, now) === undefined
    return mayQueue && route.load(now) === route.inFlight && this.isAllowed(bid, want)
  }

  private chooseIn(
    field: Field,
    want: Want,
    waiting: number,
    freed: Route | undefined,
    hasOthers: boolean,
    now: number
  ) {
    if (field.bids.length > SCORED_AT_MOST) {
      const some = field.sample(this.node.random)
      const route = this.contest(some, want, waiting, true, field.isSampledByStanding, now)
      if (route) return route
      if (freed && this.prospect === 'soon') {
        const bid = field.bidOf(freed)
        const last = bid && this.contest([...some, bid], want, waiting, true, false, now)
        this.prospect = 'soon'
        return last
      }
    }
    return this.contest(field.bids, want, waiting, hasOthers, false, now)
  }

  /** Also dials providers that have no link, so that they are ready for the calls to come. */
  private contest(
    bids: readonly Bid[],
    want: Want,
    waiting: number,
    hasOthers: boolean,
    isSampled: boolean,
    now: number
  ) {
    const free: Bid[] = []
    const rivals: Bid[] = []
    let shutOut: Bid[] | undefined
    let isLastResort = !hasOthers
    let dials = 0
    this.prospect = 'none'
    for (const bid of bids) {
      const { route } = bid
      const known = this.links.peek(route.peer)
      if (!known && ++dials > SCORED_AT_MOST) continue
      const link = known?.state === 'up' ? known : this.dial(route)
      const obstacle = obstacleOf(route, link, want, now)
      if (obstacle === undefined) free.push(bid)
      else if (RANK[prospectOf(obstacle)] > RANK[this.prospect]) this.prospect = prospectOf(obstacle)
      if (obstacle === undefined || obstacle === 'full') rivals.push(bid)
      else if (obstacle === 'connecting') isLastResort = false
      else if (obstacle === 'breaker' && !delayOf(route, link, want, now)) (shutOut ??= []).push(bid)
    }
    const probed = shutOut && this.probe(shutOut, want, isLastResort && rivals.length === 0, now)
    if (probed || free.length === 0) return probed
    if (want.needs === 'routes') return free[0]!.route
    this.free = free.length
    this.weigh(rivals, want, waiting, now)
    const chosen = pick(free, this.node.random, isSampled)
    if (chosen) return this.retrial(free, chosen, now) ?? chosen.route
    if (free.some(({ isOutpaced }) => isOutpaced) || rivals.some((bid) => bid.score > 0)) this.prospect = 'soon'
    else if (this.prospect === 'none' || rivals.length > free.length) this.prospect = 'unwell'
    return undefined
  }

  private probe(shutOut: readonly Bid[], want: Want, isLastResort: boolean, now: number): Route | undefined {
    for (const bid of shutOut) {
      const { breaker } = bid.route
      breaker.passedOver++
      if (!breaker.isProbeDue(now, isLastResort) || !this.isAllowed(bid, want)) continue
      breaker.onProbe(now)
      return bid.route
    }
    return undefined
  }

  /** A slow provider that got no work could never show that it has become quick. */
  private retrial(free: readonly Bid[], chosen: Bid, now: number): Route | undefined {
    for (const bid of free) {
      if (bid.slowness === 1 || bid === chosen || bid.score === 0 || bid.route.inFlight > 0) continue
      const { pace } = bid.route
      // Only as often as its slowness alone has cost it the call.
      pace.passedOver += Math.min(1, (bid.standing * bid.success) / (chosen.standing * chosen.success))
      if (!pace.isRetrialDue(now)) continue
      pace.onRetrial(now)
      return bid.route
    }
    return undefined
  }

  private dial({ peer }: Route): Link {
    const link = this.links.to(peer)
    if (link.state !== 'up') link.want()
    return link
  }
}
