/** A task as its sender stores it. */
import { z } from 'zod'
import type { TaskState, TaskStatus } from '../../api.ts'
import { bytesSchema } from '../../protocol/bytes-schema.ts'
import { digestOf } from '../../protocol/codec.ts'
import { pathSchema } from '../../protocol/envelopes.ts'
import { answerSchema, failureSchema } from '../../protocol/failure.ts'
import { routingSchema } from '../../routing/criteria.ts'
import { rowOf, sharedRow } from '../../protocol/rows.ts'

export const TASK_ID = /^[0-9a-f]{32}$/

/** A task's id begins with this, so that the node that has it can be found. */
export function idPrefixOf(peer: string): string {
  return digestOf(peer).slice(0, 8)
}

/** What is needed to send it. Dropped once it has a result. Times are by the node's age. */
const workRow = rowOf({
  body: bytesSchema,
  timeoutMs: z.number(),
  dueAt: z.number(),
  deadline: z.number(),
  to: z.string().optional(),
  priority: z.enum(['high', 'normal', 'low']).optional(),
  affinity: z.string().optional(),
  key: z.string().optional(),
  lineage: z.string().optional(),
  /** The key record of the task whose handler sent it. */
  parent: z.string().optional(),
  path: pathSchema.optional(),
  attempts: z.int().optional(),
  backoff: z.object({ initialMs: z.number(), maxMs: z.number() }).optional(),
  routing: routingSchema.optional(),
  /** For its trace: the id of the work that sent it, and the OpenTelemetry span that it comes under. */
  cause: z.string().optional(),
  parentSpan: z.string().optional()
})

const holderRow = sharedRow(
  rowOf({
    id: z.string(),
    agent: z.string(),
    incarnation: z.string(),
    idempotent: z.boolean(),
    badge: z.string().optional()
  })
)

export const recordRow = rowOf(
  {
    capability: z.string(),
    state: z.enum(['waiting', 'done', 'dead', 'canceled']),
    sentAt: z.number(),
    attempts: z.int(),
    /** Synced before the task is sent there. While this is set, the task may be at that instance. */
    holder: holderRow.schema.optional(),
    result: bytesSchema.optional(),
    work: workRow.schema.optional(),
    /** Its entry in a lane or among the delayed. A canceled task keeps one until its provider has been told. */
    queued: z.string().optional(),
    traceId: z.string().optional(),
    /** Only with a key. */
    fingerprint: z.string().optional(),
    replays: z.int().optional(),
    /** Keeps its updates apart from those of earlier tasks of its id: one that was replayed, or had the same key. */
    edition: z.string().optional(),
    /** It had a holder, and has been given back. */
    wasHeld: z.boolean().optional(),
    /** The most that is known of its earlier attempts. */
    ran: z.enum(['failed', 'unknown']).optional(),
    failure: failureSchema.optional(),
    /** It was replayed by force, and what was sent before that may have run, or may yet. */
    wasInDoubt: z.boolean().optional()
  },
  { holder: holderRow, work: workRow }
)

export const recordSchema = z.compile(recordRow.schema)
export type TaskRecord = z.infer<typeof recordSchema>
export type Holder = z.infer<typeof holderRow.schema>
export type Work = z.infer<typeof workRow.schema>

/** Kept apart from the task, since it changes with every batch of updates. */
export const readingSchema = z.object({
  run: z.int(),
  count: z.int(),
  attempt: z.int(),
  logged: z.int(),
  questions: z.array(z.object({ index: z.int(), body: bytesSchema, reply: answerSchema.optional() }))
})

export type Reading = z.infer<typeof readingSchema>

export function statusOf(id: string, record: TaskRecord, state: TaskState = record.state): TaskStatus {
  const { attempts, capability, failure, holder, sentAt, traceId = id } = record
  return {
    id,
    capability,
    state,
    traceId,
    attempts,
    sentAt: new Date(sentAt).toISOString(),
    ...(holder && { provider: { agent: holder.agent, id: holder.id } }),
    ...(failure && { error: { code: failure.code, message: failure.message, outcome: failure.outcome } })
  }
}
