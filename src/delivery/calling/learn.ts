/** What one answer says of its provider. */
import type { NodeContext } from '../../protocol/context.ts'
import type { Answer } from '../../protocol/failure.ts'
import type { Route } from '../../routing/route.ts'
import type { Leg } from './link.ts'
import { isProvidersFault } from './next-step.ts'

/** Enough to tell one fault from another. */
const ERROR_LENGTH = 120

export function learnFrom({ route, startedAt, isAbandoned, attempt }: Leg, answer: Answer, node: NodeContext): void {
  const now = node.clock.now()
  const isResult = answer instanceof Uint8Array
  const hasRun = isResult || answer.thrown === true
  // The caller gave up, so an error may be no more than the abort.
  const isFault = !isResult && !isAbandoned && isProvidersFault(answer)
  if (isResult || isFault) route.reportResult(isResult, now)
  // A provider that goes away is judged by its link.
  if (!hasRun || !route.isJudged) return
  route.activeAt = now
  if (!Number.isNaN(startedAt)) route.pace.record(now - startedAt, isResult, now)
  const { breaker } = route
  const wasOpen = breaker.isOpen
  // A final fault comes from further down a chain, which has a breaker of its own. Two in a row would slow its recovery.
  if (isFault && !answer.final)
    breaker.onFailure(answer.message.slice(0, ERROR_LENGTH), attempt === 1, route.inFlight, now)
  else if (breaker.failures > 0 && (isResult || (answer.final && !isAbandoned))) route.reportHealth(now)
  if (breaker.isOpen !== wasOpen) announceBreaker(route, node)
}

export function announceBreaker({ breaker, peer, agent, offer }: Route, { events }: NodeContext): void {
  events.emit?.({ type: breaker.isOpen ? 'breaker.opened' : 'breaker.closed', peer, agent, capability: offer.name })
}
