import type { Failure } from '../../protocol/failure.ts'

/**
 * What a failed attempt leads to.
 * - `wait`: the provider is busy. `reroute`: the work never reached a handler. Neither uses an attempt.
 * - `fail-over`: idempotent work was lost with its provider. It uses an attempt, but adds no load, so needs no budget.
 * - `retry`: a handler failed, and may safely run again. It uses an attempt and the node's budget.
 */
export type Step = 'end' | 'wait' | 'reroute' | 'fail-over' | 'retry'

const CALLERS_MISTAKES = new Set(['INVALID_INPUT', 'DENIED', 'KEY_CONFLICT', 'TOO_LARGE'])

export function nextStep({ code, outcome, final, thrown, retryAfterMs }: Failure, isIdempotent: boolean): Step {
  if (final || CALLERS_MISTAKES.has(code)) return 'end'
  if (outcome === 'not-run') {
    if (code === 'BUSY' || retryAfterMs !== undefined) return 'wait'
    if (thrown) return 'retry'
    return code === 'NO_PROVIDER' || code === 'UNREACHABLE' ? 'reroute' : 'end'
  }
  if (!isIdempotent) return 'end'
  // A sidecar says this when its agent has died, which is a provider lost like any other.
  const isLost = !thrown || (code === 'UNREACHABLE' && outcome === 'unknown')
  return isLost ? 'fail-over' : 'retry'
}

/** A handler's own final error is a verdict on the input, and says nothing against the provider. */
export function isProvidersFault({ code, outcome, final, thrown, retryAfterMs }: Failure): boolean {
  if (CALLERS_MISTAKES.has(code) || code === 'BUSY' || retryAfterMs !== undefined) return false
  return code === 'HANDLER_FAILED' || (!final && (thrown === true || outcome !== 'not-run'))
}
