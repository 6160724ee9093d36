import { rankForKey } from '../../routing/rendezvous.ts'
import type { Route } from '../../routing/route.ts'
import type { Links } from './links.ts'

/** Besides the first in rank: a key is likely to be with these if providers have come or gone. */
const RUNNERS_UP = 2

/**
 * Where a key belongs, for a node with no memory of it. Nothing, while that provider is out of reach. Work with an
 * affinity key comes `ranked` by that.
 */
export async function placeKey(
  links: Links,
  routes: readonly Route[],
  key: string,
  ranked?: readonly Route[]
): Promise<{ peer: string; isHeld: boolean; isIdempotent: boolean } | undefined> {
  const isIdempotent = routes.every(({ offer }) => offer.idempotent)
  const eligible = isIdempotent ? routes.filter(({ peer }) => links.mayReach(peer)) : routes
  const order = ranked ?? rankForKey(eligible, key)
  const first = order.find(({ offer }) => !offer.unavailable)
  if (!first) return undefined
  // Those that take no work now may have taken the key before.
  const others = order.slice(0, order.indexOf(first) + 1 + RUNNERS_UP).filter((route) => route !== first)
  const [isReached, ...holds] = await Promise.all([
    links.reach(first.peer),
    ...others.map(({ peer }) => links.holdsKey(peer, key))
  ])
  const owner = others[holds.indexOf(true)]
  return owner || isReached ? { peer: (owner ?? first).peer, isHeld: owner !== undefined, isIdempotent } : undefined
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
