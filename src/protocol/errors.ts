/** `not-run` is certain. `failed`: a handler ran and ended in error. `unknown`: it may have run. */
export type Outcome = 'not-run' | 'failed' | 'unknown'

export type ErrorCode =
  | 'NO_PROVIDER'
  | 'UNREACHABLE'
  | 'BUSY'
  | 'DENIED'
  | 'INVALID_INPUT'
  | 'INVALID_OUTPUT'
  | 'TOO_LARGE'
  | 'HANDLER_FAILED'
  | 'DEADLINE'
  | 'CANCELED'
  | 'KEY_CONFLICT'
  | 'LOOP'
  | 'NO_ANSWER'
  | 'NO_QUESTION'
  | 'NO_SUCH_TASK'
  | 'NO_SUCH_TRACE'
  | 'CLOSED'
  | 'INVALID_OPTION'
  | 'INVALID_INVITE'
  | 'REVOKED'
  | 'SUSPENDED'
  | 'TOO_MANY_INSTANCES'
  | 'WRONG_TEAM'
  | 'INCOMPATIBLE'
  | 'DUPLICATE_IDENTITY'
  | 'STORE_LOCKED'
  | 'STORE_DAMAGED'
  | 'STORE_FULL'
  | 'STORE_FAILED'
  // A handler may use codes of its own.
  | (string & {})

export interface ReachErrorOptions {
  /** Defaults to `failed`. A handler says `not-run` only if it did nothing, and `unknown` if it cannot tell. */
  outcome?: Outcome
  /** Another attempt would end the same way, so make none. */
  final?: boolean
  /** When to come back. */
  retryAfterMs?: number
  /** Any value that a call could carry, up to 16 KiB. */
  details?: unknown
  cause?: unknown
  traceId?: string
}

/** The W3C id that means "no trace", for errors that belong to no call. */
export const NO_TRACE = '0'.repeat(32)

export class ReachError extends Error {
  override readonly name = 'ReachError'
  readonly code: ErrorCode
  readonly outcome: Outcome
  readonly traceId: string
  readonly final: boolean
  declare readonly retryAfterMs?: number
  declare readonly details?: unknown

  constructor(code: ErrorCode, message: string, options: ReachErrorOptions = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause })
    this.code = code
    this.outcome = options.outcome ?? 'failed'
    this.traceId = options.traceId ?? NO_TRACE
    this.final = options.final ?? false
    if (options.retryAfterMs !== undefined) this.retryAfterMs = options.retryAfterMs
    if (options.details !== undefined) this.details = options.details
  }
}

const madeByLibrary = new WeakSet<object>()

/**
 * An error of the library's own. When one escapes a handler, its outcome speaks of the inner call and not of the
 * handler, so the provider must be able to tell it from one that the handler made.
 */
export function libraryError(code: ErrorCode, message: string, options?: ReachErrorOptions): ReachError {
  const error = new ReachError(code, message, { outcome: 'not-run', ...options })
  madeByLibrary.add(error)
  return error
}

export function isLibraryError(error: unknown): error is ReachError {
  return error instanceof ReachError && madeByLibrary.has(error)
}

/** Anything can be thrown, even a value that cannot be turned into a string. */
export function messageOf(thrown: unknown): string {
  try {
    const message: unknown = typeof thrown === 'object' && thrown !== null && 'message' in thrown && thrown.message
    return typeof message === 'string' && message !== '' ? message : String(thrown)
  } catch {
    return 'a value with no description'
  }
}

/** For text of unknown origin inside a message: short, with control characters escaped. */
export function quote(value: unknown): string {
  if (typeof value !== 'string') return typeof value === 'object' && value !== null ? 'an object' : messageOf(value)
  return JSON.stringify(value.length > 130 ? `${value.slice(0, 130)}…` : value)
}

/** For messages, as in "a, b and 3 more". */
export function listUpTo(most: number, items: readonly string[], separator = ', '): string {
  return items.slice(0, most).join(separator) + (items.length > most ? ` and ${items.length - most} more` : '')
}
