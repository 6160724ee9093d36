/** The instance that has a task, as its record names it. Tasks of one route share the object, which is stored quickly. */
import type { Route } from '../../routing/route.ts'
import type { Link } from '../calling/link.ts'
import type { Holder } from './task-record.ts'

const holders = new WeakMap<Route, Holder>()
const finishers = new WeakMap<Route, Holder>()

export function holderAt(route: Route, { badge, incarnation }: Link): Holder {
  const { idempotent } = route.offer
  const known = holders.get(route)
  const isCurrent = known?.incarnation === incarnation && known?.badge === badge && known?.idempotent === idempotent
  if (isCurrent && known.agent === route.agent) return known
  const holder = { id: route.peer, agent: route.agent, incarnation: incarnation!, idempotent, badge }
  holders.set(route, holder)
  return holder
}

/** An ended task needs only the name. */
export function finisherAt(route: Route): Holder {
  if (finishers.get(route)?.agent !== route.agent)
    finishers.set(route, { id: route.peer, agent: route.agent, incarnation: '', idempotent: false })
  return finishers.get(route)!
}
