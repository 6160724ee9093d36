/** What a scenario may pass, for both backends. */
import { z } from 'zod'
import { graceSchema, settingsSchema } from '../options.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { libraryError, quote, type ReachError } from '../protocol/errors.ts'
import { limits, MINUTE } from '../protocol/limits.ts'

const duration = z.number().min(0).max(limits.timeoutMs)
const nodeRef = z.unknown().optional()

const networkSchema = z.strictObject({
  seed: z.union([z.number(), z.string()], 'expected a number or a string').default(1),
  record: z
    .strictObject({
      calls: z.boolean().default(true),
      sampleEveryMs: z.union([duration.min(1), z.literal(false)], 'expected milliseconds or false').default(250),
      sampleNodes: z.int().positive().default(16),
      events: z.boolean().default(false)
    })
    .prefault({})
})

export type NetworkSettings = z.output<typeof networkSchema>

/** A backend that starts anything calls this first. */
export function checkNetworkOptions(where: string, options: unknown = {}): NetworkSettings {
  return checkOptions(where, networkSchema, options)
}

export const schemas = {
  add: settingsSchema.extend({
    agent: z.string().optional(),
    team: z.string().optional(),
    roles: z.array(z.string()).default([]),
    bootstrap: z.array(z.unknown()).optional(),
    addressOf: nodeRef
  }),
  grant: z.strictObject({
    from: z.string(),
    to: z.string(),
    capabilities: z.array(z.string()).default([]),
    events: z.array(z.string()).default([])
  }),
  partition: z.strictObject({ reset: z.boolean().default(false) }),
  reset: z.strictObject({ deliverLate: z.boolean().default(false) }),
  shape: z.strictObject({
    from: nodeRef,
    to: nodeRef,
    latencyMs: duration.optional(),
    jitterMs: duration.optional(),
    bytesPerSecond: z.number().min(1).optional()
  }),
  wait: z.strictObject({ timeoutMs: duration.default(MINUTE) }),
  stop: z.strictObject({ graceMs: graceSchema.optional() }),
  restart: z.strictObject({ disk: z.unknown().default('same') }),
  cutPower: z.strictObject({ lose: z.enum(['all', 'some']).default('all') })
}

export function mistake(message: string): ReachError {
  return libraryError('INVALID_OPTION', message)
}

export function checkSleep(ms: unknown): void {
  if (duration.safeParse(ms).success) return
  throw mistake(`\`sleep\` takes milliseconds from 0 to ${limits.timeoutMs}, not ${quote(ms)}.`)
}

export function needsSimulation(what: string): ReachError {
  return libraryError('NEEDS_SIMULATION', `Real nodes cannot do \`${what}\`. Use \`createSimulation\`.`)
}
