/** What the `reach.trace*` capabilities give. */
import { z } from 'zod'
import { limits } from '../../protocol/limits.ts'
import { whoSchema } from '../metrics/schemas.ts'
import { kindSchema, outcomeSchema, spanRecordSchema, stepTypeSchema } from './records.ts'

/** `interrupted`: its node stopped first. */
const stateSchema = z.enum(['open', 'ok', 'failed', 'interrupted'])

/** One node's part of a trace. */
export const partSchema = z.object({
  run: z.string(),
  /** The node's own date, which is only ever compared with its own records. */
  date: z.number(),
  records: z.array(spanRecordSchema).max(limits.traces.spansPerAnswer),
  isCut: z.boolean(),
  /** How far back its successful calls go, once it has begun to forget them. */
  remembersMs: z.number().optional()
})

export const summarySchema = z.object({
  traceId: z.string(),
  id: z.string(),
  kind: kindSchema,
  capability: z.string(),
  hop: z.int(),
  peer: whoSchema.optional(),
  state: stateSchema,
  code: z.string().optional(),
  /** ISO 8601, by the date of the node that lists it. */
  startedAt: z.string(),
  durationMs: z.number()
})

const spanSchema = z.object({
  /** Of the call or task. A job has the id of the call that it serves. */
  id: z.string(),
  /** The index of the span that caused it. */
  parent: z.int().optional(),
  depth: z.int(),
  kind: kindSchema,
  capability: z.string(),
  hop: z.int(),
  node: whoSchema,
  peer: whoSchema.optional(),
  /** `peer` belongs to this partner, where the trace ends. */
  partner: z.string().optional(),
  state: stateSchema,
  code: z.string().optional(),
  outcome: outcomeSchema.optional(),
  /** Worked out from causes and durations. No two nodes' clocks are compared. */
  startMs: z.number(),
  durationMs: z.number()
})

export const traceSchema = z.object({
  traceId: z.string(),
  state: stateSchema,
  /** Where it stopped, and why. */
  verdict: z.string(),
  startedAt: z.string(),
  durationMs: z.number(),
  /** How many nodes answered. */
  asked: z.int(),
  unasked: z.array(whoSchema.extend({ reason: z.string() })),
  /** There were more spans than one trace shows. */
  isCut: z.boolean(),
  /** Each after its cause. */
  spans: z.array(spanSchema),
  steps: z.array(z.object({ span: z.int(), atMs: z.number(), type: stepTypeSchema, text: z.string() }))
})

export type Who = z.infer<typeof whoSchema>
export type SpanState = z.infer<typeof stateSchema>
export type Part = z.infer<typeof partSchema>
export type TraceSummary = z.infer<typeof summarySchema>
export type TraceSpan = z.infer<typeof spanSchema>
export type Trace = z.infer<typeof traceSchema>
