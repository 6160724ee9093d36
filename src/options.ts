import { z } from 'zod'
import { optionalFunction } from './protocol/check-options.ts'
import type { Embed, Logger } from './api.ts'
import { readinessOptions } from './delivery/providing/readiness.ts'
import { embedAt, endpointFromEnvironment, endpointSchema } from './embeddings-endpoint.ts'
import { defaults, limits } from './protocol/limits.ts'
import { tagsSchema, weightSchema } from './protocol/records.ts'
import type { Scorer } from './routing/interface.ts'

export const addressList = z
  .union([z.string().transform((address) => [address]), z.array(z.string()).max(limits.addressesPerNode)], {
    error: `expected an address, or an array of up to ${limits.addressesPerNode}`
  })
  .default([])

export const graceSchema = z.number().min(0).max(limits.timeoutMs)

const isLogger = (value: unknown) =>
  ['debug', 'info', 'warn', 'error'].every((level) => typeof (value as Record<string, unknown>)?.[level] === 'function')

/** The options that mean the same on any ports. */
export const settingsSchema = z.strictObject({
  tags: tagsSchema.default({}),
  weight: weightSchema.default(1),
  ...readinessOptions,
  embed: optionalFunction<Embed>(),
  minSimilarity: z.number().min(0).max(1).default(defaults.minSimilarity),
  scorer: optionalFunction<Scorer>(),
  logger: z.custom<Logger>(isLogger, 'expected an object with debug, info, warn and error, such as pino()').optional(),
  tracing: z.boolean().default(true),
  graceMs: graceSchema.default(defaults.graceMs),
  maxStoredBytes: z.number().positive().default(defaults.maxStoredBytes)
})

export const nodeOptionsSchema = settingsSchema.extend({
  // Not a union, whose errors would not name the field.
  embed: z
    .preprocess((given) => given ?? endpointFromEnvironment(), z.unknown())
    .transform((given, context) => {
      if (given === undefined || typeof given === 'function') return given as Embed | undefined
      const { data, error } = endpointSchema.safeParse(given)
      for (const { message, path } of error?.issues ?? []) context.addIssue({ code: 'custom', message, path })
      return data && embedAt(data)
    })
    .prefault(null),
  openTelemetry: z.boolean().optional(),
  name: z.string().optional(),
  invite: z.string().optional(),
  team: z.string().optional(),
  home: z.string().min(1).optional(),
  dir: z.string().min(1).optional(),
  listen: addressList,
  announce: addressList,
  bootstrap: addressList,
  relay: z.boolean().default(false),
  via: addressList.refine(({ length }) => length <= limits.relay.perNode, `expected at most ${limits.relay.perNode}`)
})

export type Settings = z.output<typeof settingsSchema>
