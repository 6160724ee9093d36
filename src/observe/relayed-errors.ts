/**
 * Carries an error of a task through the call that asked about it. A task may itself have died as UNREACHABLE, which
 * must not be taken for a failure to reach the node that has it.
 */
import { z } from 'zod'
import { libraryError, ReachError } from '../protocol/errors.ts'

const originalSchema = z.object({
  traceId: z.string(),
  final: z.boolean(),
  retryAfterMs: z.number().optional(),
  details: z.unknown().optional()
})

/** For a handler to throw. It is final, so the call makes no further attempt. */
export function relayed(error: unknown): unknown {
  if (!(error instanceof ReachError)) return error
  const { cause, code, details, final, message, outcome, retryAfterMs, traceId } = error
  return new ReachError(code, message, {
    cause,
    outcome,
    final: true,
    details: { traceId, final, retryAfterMs, details }
  })
}

/** The error as it was before it was relayed. Nothing, for a failure of the call itself. */
export function originalOf({ cause, code, details, message, outcome }: ReachError): ReachError | undefined {
  const original = originalSchema.safeParse(details).data
  return original && libraryError(code, message, { ...original, cause, outcome })
}
