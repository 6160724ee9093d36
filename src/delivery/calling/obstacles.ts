/** Why a provider that matches a call cannot take it now. */
import { limits } from '../../protocol/limits.ts'
import type { Route } from '../../routing/route.ts'
import { isInquiry, type Want } from '../../routing/want.ts'
import type { Link } from './link.ts'

/** Out of reach; unwell; or sound, and not free yet. */
export type Obstacle = 'down' | 'silent' | Ailment | Delay
type Ailment = 'minSuccessRate' | 'breaker'
type Delay = 'paused' | 'connecting' | 'full'

export function isDelay(obstacle: Obstacle): obstacle is Delay {
  return obstacle === 'full' || obstacle === 'connecting' || obstacle === 'paused'
}

export function obstacleOf(route: Route, link: Link | undefined, want: Want, now: number): Obstacle | undefined {
  const state = link?.state
  if (state === 'down' || state === 'silent') return state
  // Where a key belongs must not depend on what one node has seen.
  if (want.needs === 'routes') return undefined
  if (!isInquiry(want)) {
    const least = want.criteria?.options.minSuccessRate
    if (least !== undefined && route.successRate(now) < least) return 'minSuccessRate'
    if (route.breaker.isOpen) return 'breaker'
  }
  return delayOf(route, link, want, now)
}

export function delayOf(route: Route, link: Link | undefined, { needs }: Want, now: number): Delay | undefined {
  if (route.pausedUntil > now) return 'paused'
  if (needs !== 'link') {
    const slots = route.slots(now)
    // A queue at the provider would undo a slow start.
    const mayQueue = needs === 'queue' && slots === route.offer.concurrency && !route.breaker.isOpen
    if (route.inFlight >= slots + (mayQueue ? limits.queuedJobs : 0)) return 'full'
  }
  if (link?.state !== 'up') return 'connecting'
  return link.hasRoom ? undefined : 'full'
}
