import { keyStem } from '../delivery/keys.ts'
import { digestOf } from '../protocol/codec.ts'
import type { Route } from './route.ts'

/** Every node ranks a key's providers alike, and a provider that comes or goes moves only its own share of keys. */
export function rankForKey(routes: readonly Route[], key: string): Route[] {
  if (routes.length === 1) return [...routes]
  const stem = keyStem(key)
  return routes
    .map((route) => ({ route, rank: digestOf(stem + route.peer) }))
    .toSorted((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ route }) => route)
}
