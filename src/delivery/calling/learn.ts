/** What the end of one attempt says of its provider. */
import type { NodeContext } from '../../protocol/context.ts'
import type { Answer } from '../../protocol/failure.ts'
import type { Route } from '../../routing/route.ts'
import type { Leg } from './leg.ts'
import { asksForPause, isProvidersFault } from './next-step.ts'

/** Enough to tell one fault from another. */
const ERROR_LENGTH = 120

/** Without the capability and the agent, beside which it is shown. */
const gistOf = (message: string) => message.replace(/^"[^"]*" failed at "[^"]*": /, '').slice(0, ERROR_LENGTH)

export function learnFrom(leg: Leg, answer: Answer, node: NodeContext): void {
  const { route, startedAt, answeredAt: now, isAbandoned, attempt } = leg
  const isResult = answer instanceof Uint8Array
  // The caller gave up, so an error may be no more than the abort.
  const isFault = !isResult && !isAbandoned && isProvidersFault(answer)
  if (isResult || isFault) route.reportResult(isResult, now)
  // A provider that goes away is judged by its link.
  if (!route.isJudged || !(isResult || answer.thrown)) return
  const { breaker, pace } = route
  route.activeAt = now
  // Failing fast is not speed.
  const isTimed = !Number.isNaN(startedAt) && (isResult || isAbandoned || pace.samples > 0)
  if (isTimed) pace.record(now - startedAt, isResult, now)
  const wasOpen = breaker.isOpen
  // A final fault comes from further down a chain, which has a breaker of its own. Two would slow its recovery.
  if (isFault && !answer.final && !asksForPause(answer))
    breaker.onFailure(gistOf(answer.message), attempt === 1, route.inFlight, now)
  else if (breaker.failures > 0 && (isResult || (answer.final && !isAbandoned))) route.reportHealth(now)
  if (breaker.isOpen !== wasOpen) announceBreaker(route, node)
}

/** A notification is answered before it runs. As a probe it must do, or notifications alone would be shut out for good. */
export function learnFromReceipt({ route }: Leg, answer: Answer, node: NodeContext): void {
  if (route.breaker.state !== 'half-open' || !(answer instanceof Uint8Array)) return
  route.reportHealth(node.clock.now())
  announceBreaker(route, node)
}

/** A timeout is the caller's mistake, unless another provider usually answers well within it. */
export function learnFromTimeout({ route, startedAt, link }: Leg, rivals: readonly Route[], now: number): void {
  const couldHave = ({ pace }: Route) => pace.samples > 0 && 1.25 * pace.paddedMs < now - startedAt
  if (link.state === 'up' && rivals.some((rival) => rival !== route && couldHave(rival))) route.reportResult(false, now)
}

export function announceBreaker({ breaker, peer, agent, offer }: Route, { events }: NodeContext): void {
  events.emit?.({ type: breaker.isOpen ? 'breaker.opened' : 'breaker.closed', peer, agent, capability: offer.name })
}
