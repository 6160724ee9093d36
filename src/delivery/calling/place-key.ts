import { rankForKey } from '../../routing/rendezvous.ts'
import type { Route } from '../../routing/route.ts'
import { takesWork, tiersOf, type Want } from '../../routing/want.ts'
import type { Links } from './links.ts'
import type { Viewer } from './survey.ts'

/** Besides the first in rank: a key is likely to be with these if providers have come or gone. */
const RUNNERS_UP = 2

export interface KeyPlace {
  peer: string
  isHeld: boolean
  isIdempotent: boolean
}

/**
 * Where a key belongs, for a node with no memory of it. Nothing, while that provider is out of reach. Work with an
 * affinity key comes `ranked` by that.
 */
export async function placeKey(
  viewer: Viewer,
  want: Want,
  routes: readonly Route[],
  key: string,
  ranked?: readonly Route[]
): Promise<KeyPlace | undefined> {
  const { chooser, links } = viewer
  const isIdempotent = routes.every(({ offer }) => offer.idempotent)
  const eligible = isIdempotent ? routes.filter(({ peer }) => links.mayReach(peer)) : routes
  const order = ranked ?? rankForKey(eligible, key)
  const available = order.filter((route) => takesWork(route, want))
  const isWell = (route: Route) => chooser.isSound(route, { ...want, needs: 'slot' })
  // Idempotent work may pass over one that is unwell, but no further than another node will look for it.
  const first = (isIdempotent && !ranked ? available.slice(0, 1 + RUNNERS_UP).find(isWell) : undefined) ?? available[0]
  if (!first) return undefined
  // Those that take no work now may have taken the key before.
  const others = new Set(order.slice(0, order.indexOf(available[0]!) + 1 + RUNNERS_UP).map(({ peer }) => peer))
  if (want.criteria ?? want.outgrown)
    for (const { peer } of likelyUnderOtherOptions(viewer, want, key)) others.add(peer)
  // It says so itself when it gets the call, unless it is not to get one.
  if (isWell(first)) others.delete(first.peer)
  const asked = [...others]
  const [isReached, ...holds] = await Promise.all([
    links.reach(first.peer),
    ...asked.map((peer) => links.holdsKey(peer, key))
  ])
  const owner = asked[holds.indexOf(true)]
  return owner || isReached ? { peer: owner ?? first.peer, isHeld: owner !== undefined, isIdempotent } : undefined
}

/** An earlier call may have gone to a fallback, or to a provider that the options rule out by now. */
function likelyUnderOtherOptions({ table }: Viewer, want: Want, key: string): Route[] {
  return tiersOf(want)
    .flatMap((tier) => [table.poolFor(tier).routes, table.for(tier.capability)])
    .flatMap((routes) => rankForKey(routes, key).slice(0, 1 + RUNNERS_UP))
}

/** The provider that has the key, if `remembered` answers that it has not. */
export async function findMovedKey(
  links: Links,
  routes: readonly Route[],
  key: string,
  remembered: string
): Promise<string | undefined> {
  const others = rankForKey(routes, key)
    .slice(0, 1 + RUNNERS_UP)
    .filter(({ peer }) => peer !== remembered)
  if (others.length === 0 || (await links.holdsKey(remembered, key)) || links.peek(remembered)?.state !== 'up')
    return undefined
  const holds = await Promise.all(others.map(({ peer }) => links.holdsKey(peer, key)))
  return others[holds.indexOf(true)]?.peer
}
