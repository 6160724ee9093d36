/** What another server's response says about the work that it was sent. */
import type { IncomingMessage } from 'node:http'
import type { ReachErrorOptions } from 'agent-reach'

const DEFAULT_PAUSE_MS = 1000

export function pauseIn(retryAfter: string | undefined): number | undefined {
  if (retryAfter === undefined) return undefined
  const ms = /^\d+(\.\d+)?$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now()
  return Number.isFinite(ms) ? Math.max(0, ms) : DEFAULT_PAUSE_MS
}

export function meaningOf({ statusCode: status = 0, headers }: IncomingMessage): [code: string, ReachErrorOptions] {
  const retryAfterMs = pauseIn(headers['retry-after'])
  if (status === 429 || (status === 503 && retryAfterMs !== undefined))
    return ['BUSY', { outcome: 'not-run', retryAfterMs: retryAfterMs ?? DEFAULT_PAUSE_MS }]
  // What a proxy says when it has lost the agent, before or after passing the job on.
  if (status >= 502 && status <= 504) return ['HANDLER_FAILED', { outcome: 'unknown' }]
  return status === 400 || status === 422 ? ['INVALID_INPUT', { final: true }] : ['HANDLER_FAILED', {}]
}
