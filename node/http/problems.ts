/** Errors as RFC 9457 problems. */
import { STATUS_CODES } from 'node:http'
import type { Outcome, ReachError } from 'agent-reach'
import { z } from 'zod'
import { causesOf, isReachError, messageOf, traceOf } from '../failure.ts'

export const PROBLEM_TYPE = 'application/problem+json'

/** A request that the API refuses before any work starts. */
export class HttpProblem extends Error {
  readonly status: number
  readonly code: string
  readonly headers: Record<string, string>
  outcome: Outcome = 'not-run'

  constructor(status: number, code: string, detail: string, headers: Record<string, string> = {}) {
    super(detail)
    this.status = status
    this.code = code
    this.headers = headers
  }
}

const outcome = z.enum(['not-run', 'failed', 'unknown'])

export const problemSchema = z
  .object({
    type: z.literal('about:blank'),
    title: z.string(),
    status: z.int(),
    detail: z.string().describe('What went wrong, and what to do.'),
    code: z.string().describe("The error's code, such as NO_PROVIDER. A handler may use codes of its own."),
    outcome: outcome.describe('not-run: certain. failed: a handler ran and ended in error. unknown: it may have run.'),
    traceId: z.string().optional(),
    final: z.literal(true).optional().describe('Another attempt would end the same way.'),
    retryAfterMs: z.number().optional(),
    details: z.unknown().optional(),
    causes: z
      .array(z.object({ code: z.string().optional(), detail: z.string(), outcome: outcome.optional() }))
      .optional()
      .describe('The errors of nested calls, outermost first.')
  })
  .meta({ id: 'Problem' })

export type Problem = z.infer<typeof problemSchema>

const REFUSALS = new Map([
  ['INVALID_OPTION', 400],
  ['DENIED', 403],
  ['NO_PROVIDER', 404],
  ['NO_SUCH_TASK', 404],
  ['NO_SUCH_TRACE', 404],
  ['CANCELED', 409],
  ['KEY_CONFLICT', 409],
  ['LOOP', 409],
  ['NO_QUESTION', 409],
  ['TOO_LARGE', 413],
  ['INVALID_INPUT', 422],
  ['BUSY', 429]
])

/** The outcome comes first, so that a client that retries a 429 or a 503 by itself never runs work twice. */
function statusOf(error: ReachError): number {
  const { code, outcome } = error
  // Its outcome is the task's, of which nothing is known. One with a trace is a handler's own error.
  if (code === 'NO_SUCH_TASK' && !traceOf(error)) return 404
  if (outcome === 'failed') return 500
  if (outcome === 'unknown') return code === 'DEADLINE' ? 504 : 502
  return REFUSALS.get(code) ?? 503
}

function basic(status: number, code: string, detail: string, outcome: Outcome): Problem {
  return { type: 'about:blank', title: STATUS_CODES[status] ?? 'Error', status, detail, code, outcome }
}

const describeCause = (cause: unknown) => ({
  ...(isReachError(cause) && { code: cause.code, outcome: cause.outcome }),
  detail: messageOf(cause)
})

export function problemOf(error: unknown): Problem {
  if (error instanceof HttpProblem) return basic(error.status, error.code, error.message, error.outcome)
  if (!isReachError(error)) return basic(500, 'INTERNAL', messageOf(error), 'unknown')
  const problem = basic(statusOf(error), error.code, error.message, error.outcome)
  const causes = causesOf(error).map(describeCause)
  if (traceOf(error)) problem.traceId = error.traceId
  if (error.final) problem.final = true
  if (error.retryAfterMs !== undefined) problem.retryAfterMs = error.retryAfterMs
  if (error.details !== undefined) problem.details = error.details
  if (causes.length > 0) problem.causes = causes
  return problem
}

export function headersOfProblem(error: unknown): Record<string, string> {
  if (error instanceof HttpProblem) return error.headers
  if (!isReachError(error) || error.retryAfterMs === undefined) return {}
  return { 'retry-after': String(Math.ceil(error.retryAfterMs / 1000)) }
}
