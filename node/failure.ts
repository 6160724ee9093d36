/** How a command's failure is shown, and which exit code it gives. */
import type { ErrorCode, ReachError } from 'agent-reach'
import { formatJson } from './json.ts'

export const ExitCode = { failed: 1, usage: 2, notRun: 3, unknown: 4, interrupted: 130 } as const

const MAX_CAUSES = 8
const USAGE_CODES = new Set(['INVALID_OPTION', 'INVALID_INVITE', 'WRONG_TEAM', 'NO_SUCH_TASK', 'NO_QUESTION'])

/** The library's advice names its own options, which have other names here. */
const FLAGS = new Map([
  ['waitForProvider', '--wait'],
  ['timeoutMs', '--timeout'],
  ['expiresInMs', '--expires'],
  ['delayMs', '--delay'],
  ...['to', 'key', 'attempts', 'affinity', 'force', 'dir', 'listen', 'announce', 'bootstrap'].map(
    (name) => [name, `--${name}`] as const
  )
])

/** Something wrong with the command as it was given. The message says how to mend it. */
export class UsageError extends Error {
  /** Further faults, a line each. */
  readonly more: readonly string[]

  constructor(message: string, { more = [], ...options }: ErrorOptions & { more?: readonly string[] } = {}) {
    super(message, options)
    this.more = more
  }
}

/** The command has certainly started no work. */
export class Refusal extends Error {}

/** The work may have run, or may yet. */
export class InDoubt extends Error {}

export class Interrupted extends Error {}

/** By name, since the class would load the library for `--help` too. */
export const isReachError = (error: unknown): error is ReachError =>
  error instanceof Error && error.name === 'ReachError'

export const hasCode = (error: unknown, code: ErrorCode): boolean => isReachError(error) && error.code === code

/** Nothing, for an error that belongs to no call. */
export const traceOf = ({ traceId }: ReachError) => (/[^0]/.test(traceId) ? traceId : undefined)

/** Outermost first. */
export function causesOf({ cause }: Error, room = MAX_CAUSES): unknown[] {
  if (cause === undefined || room === 0) return []
  return [cause, ...(cause instanceof Error ? causesOf(cause, room - 1) : [])]
}

/** A system error's code, such as `ECONNREFUSED`, or else the message. */
export const codeOf = (error: unknown) => (error as NodeJS.ErrnoException | undefined)?.code ?? messageOf(error)

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** A handler's own words are left as they are. */
export function withFlags({ message, outcome }: Pick<ReachError, 'message' | 'outcome'>): string {
  if (outcome === 'failed') return message
  return message.replaceAll(/`(\w+)`|options\.(\w+)/g, (match, quoted, path) => FLAGS.get(quoted ?? path) ?? match)
}

const headline = (error: unknown) => (isReachError(error) ? `${error.code}: ${withFlags(error)}` : messageOf(error))

export function describeFailure(error: unknown): string[] {
  const lines = [`error: ${headline(error)}`]
  if (error instanceof UsageError) return [...lines, ...error.more.map((fault) => `error: ${fault}`)]
  if (!isReachError(error) || !traceOf(error)) return lines
  lines.push(`  outcome: ${error.outcome}`, `  trace: ${error.traceId}`)
  if (error.retryAfterMs !== undefined) lines.push(`  retry after: ${error.retryAfterMs}ms`)
  if (error.details !== undefined) lines.push(`  details: ${formatJson(error.details, 0)}`)
  return [...lines, ...causesOf(error).map((cause) => `  caused by: ${headline(cause)}`)]
}

/** For `--json`. Only the library's errors have a code of their own. */
export function failureAsJson(error: unknown): string {
  const exitCode = exitCodeFor(error)
  const outcome = { 2: 'not-run', 3: 'not-run', 4: 'unknown', 130: 'unknown' }[exitCode] ?? 'failed'
  const own = {
    code: { 2: 'USAGE', 3: 'REFUSED', 4: 'IN_DOUBT', 130: 'INTERRUPTED' }[exitCode] ?? 'FAILED',
    message: [messageOf(error), ...(error instanceof UsageError ? error.more : [])].join('\n'),
    outcome
  }
  if (!isReachError(error)) return formatJson({ error: own }, 0)
  const { code, retryAfterMs, details } = error
  const traceId = traceOf(error)
  const fields = { code, message: withFlags(error), outcome: error.outcome, traceId, retryAfterMs, details }
  return formatJson({ error: fields }, 0)
}

export function exitCodeFor(error: unknown): number {
  if (error instanceof UsageError) return ExitCode.usage
  if (error instanceof Refusal) return ExitCode.notRun
  if (error instanceof InDoubt) return ExitCode.unknown
  if (error instanceof Interrupted) return ExitCode.interrupted
  if (!isReachError(error)) return ExitCode.failed
  if (error.code === 'NO_SUCH_TASK' && !traceOf(error)) return ExitCode.usage
  // The outcome comes first, since a handler that ran may end with any code.
  if (error.outcome !== 'not-run') return ExitCode[error.outcome]
  return USAGE_CODES.has(error.code) ? ExitCode.usage : ExitCode.notRun
}
