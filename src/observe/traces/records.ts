/** A span as it is stored, and as one node tells it to another. */
import { z } from 'zod'
import type { Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'

export const traceIdSchema = z.string().regex(/^[0-9a-f]{32}$/, 'expected the id of a trace or a task: 32 hex digits')
export const kindSchema = z.enum(['call', 'notify', 'task', 'job'])
export const outcomeSchema = z.enum(['not-run', 'failed', 'unknown'])

const basisSchema = z.enum(['only', 'score', 'named', 'holder', 'vacancy', 'other', 'fallback', 'probe'])
const name = z.string().max(256)

export const stepTypeSchema = z.enum([
  'called',
  'stored',
  'received',
  'resumed',
  'replayed',
  'held',
  'approved',
  'queued',
  'routed',
  'sent',
  'accepted',
  'started',
  'retried',
  'duplicate',
  'delegated',
  'late',
  'skipped',
  'waiting',
  'finished',
  'failed',
  'refused',
  'timed-out',
  'dead-lettered',
  'interrupted'
])

const stepSchema = z.object({
  type: stepTypeSchema,
  ms: z.number(),
  peer: name.optional(),
  agent: name.optional(),
  attempt: z.number().optional(),
  basis: basisSchema.optional(),
  /** The providers that matched, and those of them that were free. */
  among: z.number().optional(),
  free: z.number().optional(),
  isQueued: z.boolean().optional(),
  delayMs: z.number().optional(),
  count: z.number().optional(),
  code: name.optional(),
  outcome: outcomeSchema.optional(),
  text: z.string().max(limits.traces.textLength).optional()
})

export const spanRecordSchema = z.object({
  kind: kindSchema,
  id: traceIdSchema,
  /** Missing where it is the same as `id`. */
  traceId: traceIdSchema.optional(),
  cause: traceIdSchema.optional(),
  capability: name,
  hop: z.int(),
  /** The incarnation that recorded it, and that one's number for it. */
  run: name,
  number: z.number(),
  /** When it began, by its own node's date. */
  date: z.number().min(-8e15).max(8e15),
  /** Missing until it has ended. */
  durationMs: z.number().optional(),
  code: name.optional(),
  caller: z.object({ id: name, agent: name, attempt: z.number() }).optional(),
  steps: z.array(stepSchema).max(2 * limits.traces.stepsPerSpan)
})

export type SpanKind = z.infer<typeof kindSchema>
export type Basis = z.infer<typeof basisSchema>
export type Step = z.infer<typeof stepSchema>
export type SpanRecord = z.infer<typeof spanRecordSchema>

/** The messages of other codes, and all that a handler throws, may quote an input or a result. */
const SAFE_TO_QUOTE = /^(?:NO_PROVIDER|UNREACHABLE|BUSY|DENIED|DEADLINE|LOOP|KEY_CONFLICT|CLOSED|STORE_\w+)$/
/** An open breaker quotes the handler's last error. */
const QUOTED_ERROR = /, last with ".*/s

/** What a trace or a log may say of a failure. */
export function reasonFor(failed: Failure): Pick<Step, 'code' | 'outcome' | 'text'> {
  const { code, outcome, causes = [], message, thrown } = failed
  const inner = causes.map((cause) => cause.code).filter((other) => other !== code && other !== 'HANDLER_FAILED')
  const text =
    !thrown && SAFE_TO_QUOTE.test(code)
      ? message.replace(QUOTED_ERROR, '.')
      : inner.length > 0
        ? `Caused by ${[...new Set(inner)].join(', ')}.`
        : undefined
  return text === undefined ? { code, outcome } : { code, outcome, text: text.slice(0, limits.traces.textLength) }
}

export function traceIdOf({ id, traceId }: SpanRecord): string {
  return traceId ?? id
}
