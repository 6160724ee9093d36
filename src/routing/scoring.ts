/** A provider's score is the product of six parts. docs/routing.md gives each, with its reason. */
import type { Random } from '../protocol/ports.ts'
import type { Routing } from './criteria.ts'
import type { Candidate } from './interface.ts'
import type { Route } from './route.ts'

type Preference = Routing['prefer']

const OTHER_ZONE = 0.05
/** Unless the call prefers cheap, cost alone never takes a provider below this. */
const DEAREST = 0.1
/** If it does, the dearer providers together get this part, and what the cheapest has no slot for. */
const NOT_CHEAPEST = 1e-3
/** Other callers have filled its slots, so the call would wait in its queue. */
const FULL = 1e-4
/** From how many times slower a provider is passed over, where waiting for a quicker one would end sooner. */
const SLOW = { usually: 2, ifFastIsPreferred: 1.2 }

/** One provider's score. The first three parts are fixed, and the rest are worked out for each decision. */
export class Bid {
  readonly route: Route
  readonly zone: number
  readonly cost: number
  /** Weight, zone and cost. */
  readonly standing: number
  success = 1
  load = 1
  speed = 1
  score = 0
  slowness = 1
  /** Its running and queued work. */
  work = 0
  /** It is free, but a quicker provider would finish sooner. */
  isOutpaced = false

  constructor(route: Route, zone: number, cost: number) {
    this.route = route
    this.zone = zone
    this.cost = cost
    this.standing = route.weight * zone * cost
  }

  toCandidate(now: number): Candidate {
    const { route, zone, cost, success, load, speed, score } = this
    return { ...route.view(now), parts: { weight: route.weight, zone, cost, success, load, speed }, score }
  }
}

export function bidsOf(routes: readonly Route[], prefer: Preference, zone: string | undefined): Bid[] {
  const costPart = costScale(routes, prefer)
  const isZoned = zone !== undefined && prefer === undefined && routes.some(({ tags }) => tags.zone === zone)
  return routes.map((route) => new Bid(route, isZoned && route.tags.zone !== zone ? OTHER_ZONE : 1, costPart(route)))
}

/** One that declares no cost is taken for as dear as the dearest. */
function costScale(routes: readonly Route[], prefer: Preference): (route: Route) => number {
  const costs = [...new Set(routes.flatMap(({ offer }) => offer.cost ?? []))].toSorted((a, b) => a - b)
  const [least, next] = costs
  if (least === undefined || prefer === 'fast') return () => 1
  const dearer = routes.filter(({ offer }) => offer.cost !== least).length
  return ({ offer }) => {
    const cost = offer.cost ?? costs.at(-1)!
    if (prefer !== 'cheap') return cost === least ? 1 : Math.max(DEAREST, least / cost)
    if (offer.cost === least) return 1
    return (NOT_CHEAPEST / dearer) * (next === undefined ? 1 : Math.max(1e-9, (next / cost) ** 4))
  }
}

export function slowFrom(prefer: Preference): number {
  return prefer === 'cheap' ? Infinity : prefer === 'fast' ? SLOW.ifFastIsPreferred : SLOW.usually
}

/** Scores the `rivals` against each other: those that are free, and those that soon will be. */
export function score(rivals: readonly Bid[], prefer: Preference, now: number): void {
  let quickest = rivals[0]!.route.pace
  let allWork = 0
  let allMerit = 0
  for (const bid of rivals) {
    const { pace } = bid.route
    // To the fourth, so that a provider which fails at once does not pass for an idle one.
    const rate = Math.max(bid.route.successRate(now), 0.05)
    bid.success = rate * rate * rate * rate
    allWork += bid.work = bid.route.load(now)
    allMerit += bid.standing * bid.success
    if (pace.samples > 0 && (quickest.samples === 0 || pace.isFasterThan(quickest))) quickest = pace
  }
  for (const bid of rivals) {
    const merit = bid.standing * bid.success
    // Against its fair part of the work, so that load evens out chance and does not undo the weights.
    const idleness = (1 + (allWork * merit) / allMerit) / (1 + bid.work)
    // One that fails is idle for that very reason, so it gains little by it.
    const ease = Math.min(idleness, 1 / (1 - bid.success))
    bid.load = ease * ease * (bid.work >= bid.route.offer.concurrency ? FULL : 1)
    const slowness = (bid.slowness = prefer === 'cheap' ? 1 : bid.route.pace.timesSlowerThan(quickest))
    bid.speed = prefer === 'fast' ? slowness ** -8 : 1 / (slowness * slowness)
    bid.score = merit * bid.load * bid.speed
    bid.isOutpaced = false
  }
}

/**
 * Marks the slow providers that would finish later than the quick ones, even after those have served all the `waiting`
 * calls. One that weight, zone, cost or success favours over the quick ones keeps its score. Call after `score`.
 */
export function markOutpaced(rivals: readonly Bid[], prefer: Preference, waiting: number, now: number): void {
  const slow = slowFrom(prefer)
  if (rivals.every(({ slowness }) => slowness < slow)) return
  let excess = waiting
  let perMs = 0
  let leastMs = Infinity
  let bestMerit = 0
  for (const { route, slowness, standing, success, work } of rivals) {
    if (slowness >= slow || route.pace.samples === 0) continue
    const serviceMs = route.serviceMs(now)
    const slots = route.slots(now)
    excess += work - slots
    perMs += slots / serviceMs
    leastMs = Math.min(leastMs, serviceMs)
    bestMerit = Math.max(bestMerit, standing * success)
  }
  const soonestMs = leastMs + Math.max(0, excess) / perMs
  for (const bid of rivals) {
    const isRivalled = bid.slowness >= slow && 2 * bestMerit >= bid.standing * bid.success
    bid.isOutpaced = isRivalled && finishMs(bid.route, bid.work, now) > soonestMs
  }
}

/** How long a call would take behind that much work. */
export function finishMs(route: Route, workAhead: number, now: number): number {
  return route.serviceMs(now) * Math.max(1, (workAhead + 1) / route.offer.concurrency)
}

/** In proportion to score and not the best outright, so that callers with the same view do not all pick alike. */
export function pick(free: readonly Bid[], random: Random, isSampledByStanding: boolean): Bid | undefined {
  const chanceOf = (bid: Bid) => (bid.isOutpaced ? 0 : isSampledByStanding ? bid.score / bid.standing : bid.score)
  let total = 0
  for (const bid of free) total += chanceOf(bid)
  let mark = random.fraction() * total
  let chosen: Bid | undefined
  for (const bid of free) {
    const chance = chanceOf(bid)
    if (chance > 0) chosen = bid
    if ((mark -= chance) < 0) break
  }
  return chosen
}
