/** An error as it travels and is stored. */
import { z } from 'zod'
import { bytesSchema } from './bytes-schema.ts'
import { isLibraryError, libraryError, messageOf, ReachError, type ErrorCode, type Outcome } from './errors.ts'
import type { Ending } from './events.ts'
import { limits } from './limits.ts'
import { decodeValue, encodeValue } from './values.ts'

const CODE = /^[\w.-]{1,64}$/

const reasonSchema = z.object({
  code: z.string().regex(CODE),
  message: z.string().max(2 * limits.errorMessageLength),
  outcome: z.enum(['not-run', 'failed', 'unknown']),
  final: z.boolean().optional(),
  retryAfterMs: z.number().min(0).optional(),
  details: bytesSchema.optional()
})

export const failureSchema = reasonSchema.extend({
  /** The chain of causes, nearest first. */
  causes: z.array(reasonSchema).max(limits.errorCauses).optional(),
  /** A handler was entered and threw this. Otherwise the provider's node says it. */
  thrown: z.boolean().optional(),
  /** The provider has looked, and holds nothing under the call's key. */
  keyFree: z.boolean().optional()
})

export type Failure = z.infer<typeof failureSchema>

/** How an exchange ends: an encoded value, or a failure. */
export type Answer = Uint8Array | Failure

export const answerSchema = z.union([bytesSchema, failureSchema])

export function failure(code: ErrorCode, outcome: Outcome, message: string, more?: Partial<Failure>): Failure {
  return { code, outcome, message: message.slice(0, limits.errorMessageLength), ...more }
}

export function refusal(code: ErrorCode, message: string, more?: Partial<Failure>): Failure {
  return failure(code, 'not-run', message, more)
}

export function toError(failed: Failure, traceId: string): ReachError {
  const [next, ...rest] = failed.causes ?? []
  return libraryError(failed.code, failed.message, {
    outcome: failed.outcome,
    final: failed.final,
    retryAfterMs: failed.retryAfterMs,
    details: failed.details && attempt(decodeValue, failed.details),
    cause: next && toError({ ...next, causes: rest }, traceId),
    traceId
  })
}

/** What a handler threw, for its caller. Stacks stay at home. */
export function fromThrown(thrown: unknown, context: string): Failure {
  const chain: unknown[] = [thrown]
  for (let link = thrown; link instanceof Error && link.cause !== undefined; link = link.cause) {
    if (chain.push(link.cause) === limits.errorCauses) break
  }
  const isOwnMaking = thrown instanceof ReachError && !isLibraryError(thrown)
  // Only a library error is more than the message that is passed on in any case.
  const causes = chain.slice(isLibraryError(thrown) ? 0 : 1).map(toCause)
  if (isOwnMaking) return { ...toReason(thrown), causes, thrown: true }
  // Wrapped at each level, the path would be lost below the last cause that is kept.
  if (isLibraryError(thrown) && thrown.code === 'LOOP')
    return failure('LOOP', 'failed', thrown.message, { final: true, thrown: true })
  // An inner call has had its own retries; more from here would multiply them.
  const final = chain.some(isLibraryError)
  return failure('HANDLER_FAILED', 'failed', `${context}: ${messageOf(thrown)}`, { causes, final, thrown: true })
}

/** Keeps a code such as `ECONNREFUSED`. */
function toCause(cause: unknown): Failure {
  if (cause instanceof ReachError) return toReason(cause)
  const code = z.object({ code: reasonSchema.shape.code }).safeParse(cause).data?.code
  return failure(code ?? 'HANDLER_FAILED', 'failed', messageOf(cause))
}

/** Each field is checked, since plain JavaScript can put anything in them. */
function toReason(error: ReachError): Failure {
  const { code, outcome, retryAfterMs, final } = reasonSchema.shape
  const details = error.details === undefined ? undefined : attempt(encodeValue, error.details)
  return failure(
    code.catch('HANDLER_FAILED').parse(error.code),
    outcome.catch('failed').parse(error.outcome),
    messageOf(error),
    {
      final: final.catch(true).parse(error.final),
      retryAfterMs: retryAfterMs.catch(undefined).parse(error.retryAfterMs),
      details: details && details.length <= limits.errorDetailsBytes ? details : undefined
    }
  )
}

/** Details that cannot be carried must not hide the error that they describe. */
function attempt<In, Out>(convert: (value: In) => Out, value: In): Out | undefined {
  try {
    return convert(value)
  } catch {
    return undefined
  }
}

export function endingOf(answer: Answer): Ending {
  return answer instanceof Uint8Array ? { ok: true } : { ok: false, code: answer.code, outcome: answer.outcome }
}
