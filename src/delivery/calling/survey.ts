/** Every provider of a capability, and what keeps it from a call. It asks what the chooser asks, and changes nothing. */
import type { Discovery } from '../../discovery/discovery.ts'
import type { Federation } from '../../federation/federation.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { quote } from '../../protocol/errors.ts'
import { filterAgainst, FILTERS } from '../../routing/filters.ts'
import type { RouteTable } from '../../routing/route-table.ts'
import type { Route } from '../../routing/route.ts'
import type { Bid } from '../../routing/scoring.ts'
import type { Want } from '../../routing/want.ts'
import type { Chooser } from './chooser.ts'
import type { Links } from './links.ts'
import { obstacleOf, type Obstacle } from './obstacles.ts'

export interface Viewer {
  node: NodeContext
  discovery: Discovery
  federation: Federation
  table: RouteTable
  links: Links
  chooser: Chooser
}

interface Bar {
  constraint: string
  /** Follows the provider's name. */
  reason: string
  /** A call would wait for it. */
  isPassing?: true
}

export interface Verdict {
  route: Route
  /** For those that were scored. */
  bid?: Bid
  bar?: Bar | undefined
}

export type Barred = Verdict & { bar: Bar }

const ORDER = [
  ...FILTERS.map(({ constraint }) => constraint),
  'ready',
  'reachable',
  'minSuccessRate',
  'breaker',
  'scorer'
]

const percent = (rate: number) => `${Number((100 * rate).toFixed(1))}%`

function barOf(obstacle: Obstacle | undefined, route: Route, want: Want, now: number): Bar | undefined {
  switch (obstacle) {
    case 'down':
      return { constraint: 'reachable', reason: 'cannot be reached' }
    case 'silent':
      return { constraint: 'reachable', reason: 'has gone silent' }
    case 'minSuccessRate': {
      const least = percent(want.criteria!.options.minSuccessRate!)
      return { constraint: obstacle, reason: `succeeds in ${percent(route.successRate(now))} of calls, under ${least}` }
    }
    case 'breaker': {
      const { failures, lastError } = route.breaker
      return { constraint: obstacle, reason: `has failed ${failures} times in a row, last with ${quote(lastError)}` }
    }
    case 'paused': {
      const reason = `has asked for a pause, which ends in ${Math.ceil(route.pausedUntil - now)} ms`
      return { constraint: 'busy', reason, isPassing: true }
    }
    case 'full': {
      const slots = route.slots(now)
      const limit = slots < route.offer.concurrency ? 'that its slow start allows' : 'that it has'
      return {
        constraint: 'busy',
        reason: `is using all ${slots} of the slots ${limit} for this node`,
        isPassing: true
      }
    }
    default:
      return undefined
  }
}

/** For one capability: the want's fallbacks are not looked at. */
export function survey({ node, table, links, chooser }: Viewer, want: Want): Verdict[] {
  const now = node.clock.now()
  const { field } = table.poolFor(want)
  const rivals: Bid[] = []
  const listed = table.for(want.capability).filter(({ peer }) => (want.holder ?? peer) === peer)
  const verdicts = listed.map((route): Verdict => {
    const filter = filterAgainst(route, want)
    if (filter) return { route, bar: { constraint: filter.constraint, reason: filter.reason(route, want) } }
    const bid = field.bidOf(route)
    if (!bid) {
      const { state, reason } = route.offer.unavailable!
      const said = reason ? `: ${quote(reason)}` : ''
      return { route, bar: { constraint: 'ready', reason: `is ${state === 'draining' ? state : 'not ready'}${said}` } }
    }
    const obstacle = obstacleOf(route, links.peek(route.peer), want, now)
    const bar = barOf(obstacle, route, want, now)
    if (bar && obstacle !== 'full') return { route, bar }
    rivals.push(bid)
    return { route, bid, bar }
  })
  chooser.weigh(rivals, want, 1, now)
  for (const verdict of verdicts) {
    if (verdict.bid?.score === 0) verdict.bar = { constraint: 'scorer', reason: 'is scored 0' }
    if (!verdict.bid?.isOutpaced || verdict.bar) continue
    const reason = `takes about ${Math.round(verdict.route.pace.typicalMs!)} ms, and a quicker provider would finish sooner`
    verdict.bar = { constraint: 'speed', reason, isPassing: true }
  }
  return verdicts
}

/** Those that got furthest through the constraints, and failed the same one. */
export function lastRuledOut(verdicts: readonly Verdict[]): Barred[] {
  const barred = verdicts.filter((verdict): verdict is Barred => verdict.bar !== undefined && !verdict.bar.isPassing)
  const last = ORDER.findLast((constraint) => barred.some(({ bar }) => bar.constraint === constraint))
  return barred
    .filter(({ bar }) => bar.constraint === last)
    .toSorted((a, b) => (a.route.agent < b.route.agent ? -1 : 1))
}
