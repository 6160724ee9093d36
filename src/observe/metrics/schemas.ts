import { z } from 'zod'
import { eventCountsSchema } from '../../delivery/fan-out/tally.ts'

const outcomesSchema = z.object({
  ok: z.int(),
  failed: z.int(),
  /** Callers' mistakes, which count towards neither the success rate nor the latencies. */
  mistaken: z.int(),
  sumMs: z.number(),
  /** Not cumulative: one for each of `latencyBoundsMs`, and one for all that took longer. */
  buckets: z.array(z.int())
})

const capabilitySchema = z.object({
  name: z.string(),
  /** This node's calls, notifications and tasks, each counted once however many its attempts. */
  called: outcomesSchema,
  served: outcomesSchema,
  retries: z.int(),
  savedByRetry: z.int(),
  /** Requests that were answered from an earlier run. */
  duplicates: z.int(),
  /** Requests that were turned away unstarted, for the caller to take elsewhere. */
  refused: z.int(),
  deadLettered: z.int(),
  running: z.int(),
  queued: z.int()
})

export const whoSchema = z.object({ id: z.string(), agent: z.string() })

const trafficSchema = whoSchema.extend({
  called: z.int(),
  calledFailed: z.int(),
  served: z.int(),
  servedFailed: z.int()
})

export const metricsSchema = whoSchema.extend({
  /** Counters start again with each. */
  incarnation: z.string(),
  uptimeMs: z.number(),
  isCutOff: z.boolean(),
  latencyBoundsMs: z.array(z.number()),
  capabilities: z.array(capabilitySchema),
  traffic: z.array(trafficSchema),
  peers: z.object({
    /** The other instances that have not said goodbye, and those of them that nothing shows to be out of reach. */
    known: z.int(),
    answering: z.int(),
    lost: z.array(whoSchema),
    neighbours: z.array(z.string()),
    links: z.array(z.object({ id: z.string(), state: z.enum(['up', 'silent', 'down', 'connecting']) }))
  }),
  /** Those that are open. */
  breakers: z.array(whoSchema.extend({ capability: z.string() })),
  openCalls: z.int(),
  unfinishedTasks: z.int(),
  deadLetters: z.int(),
  storedBytes: z.number(),
  maxStoredBytes: z.number(),
  inviteExpiresAt: z.number(),
  events: eventCountsSchema
})

export type Outcomes = z.infer<typeof outcomesSchema>
export type CapabilityMetrics = z.infer<typeof capabilitySchema>
export type Traffic = z.infer<typeof trafficSchema>
export type NodeMetrics = z.infer<typeof metricsSchema>
