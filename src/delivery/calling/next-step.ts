import type { Failure } from '../../protocol/failure.ts'

/**
 * What a failed attempt leads to.
 * - `wait`: the provider is busy. `reroute`: the work never reached a handler. Neither uses an attempt.
 * - `fail-over`: idempotent work was lost with its provider. It uses an attempt, but adds no load, so needs no budget.
 * - `retry`: a handler failed, and may safely run again. It uses an attempt and the node's budget.
 */
export type Step = 'end' | 'wait' | 'reroute' | 'fail-over' | 'retry'

const CALLERS_MISTAKES = new Set(['INVALID_INPUT', 'DENIED', 'KEY_CONFLICT', 'TOO_LARGE'])

export function nextStep(failed: Failure, isIdempotent: boolean): Step {
  const { code, outcome, final, thrown } = failed
  if (final || CALLERS_MISTAKES.has(code)) return 'end'
  if (outcome === 'not-run') {
    if (asksForPause(failed)) return 'wait'
    if (thrown) return 'retry'
    return code === 'NO_PROVIDER' || code === 'UNREACHABLE' ? 'reroute' : 'end'
  }
  if (!isIdempotent) return 'end'
  // A sidecar says this when its agent has died, which is a provider lost like any other.
  const isLost = !thrown || (code === 'UNREACHABLE' && outcome === 'unknown')
  return isLost ? 'fail-over' : 'retry'
}

export function asksForPause({ code, retryAfterMs }: Failure): boolean {
  return code === 'BUSY' || retryAfterMs !== undefined
}

/** A handler's own final error is a verdict on the input, and says nothing against the provider. */
export function isProvidersFault(failed: Failure): boolean {
  const { code, outcome, final, thrown } = failed
  // A pause costs the call nothing, unless the handler asked for it by failing the work.
  if (CALLERS_MISTAKES.has(code) || (outcome === 'not-run' && asksForPause(failed))) return false
  return code === 'HANDLER_FAILED' || (!final && (thrown === true || outcome !== 'not-run'))
}
