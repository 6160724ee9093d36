import type { Random } from '../protocol/ports.ts'
import type { Route } from './route.ts'

/** A provider with no free slot is chosen only when all are so. */
const FULL_PENALTY = 1e-12

/** Success weighs more than load, so that a provider which fails at once does not pass for an idle one. */
export function score(route: Route, now: number): number {
  const load = route.load(now)
  const { concurrency } = route.offer
  const success = Math.max(route.successRate(now), 0.05)
  return ((route.weight * success ** 6) / (1 + load) ** 2) * (load >= concurrency ? FULL_PENALTY : 1)
}

/** In proportion to score and not the best outright, so that callers with the same view do not all pick alike. */
export function pick(candidates: readonly Route[], now: number, random: Random): Route | undefined {
  if (candidates.length <= 1) return candidates[0]
  let chosen: Route | undefined
  let total = 0
  for (const route of candidates) {
    const share = score(route, now)
    total += share
    if (random.fraction() * total <= share) chosen = route
  }
  return chosen
}
