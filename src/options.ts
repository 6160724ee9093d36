import { z } from 'zod'
import { readinessOptions } from './delivery/providing/readiness.ts'
import { defaults, limits } from './protocol/limits.ts'
import { tagsSchema, weightSchema } from './protocol/records.ts'
import type { Scorer } from './routing/interface.ts'

export const addressList = z
  .union([z.string().transform((address) => [address]), z.array(z.string()).max(limits.addressesPerNode)], {
    error: `expected an address, or an array of up to ${limits.addressesPerNode}`
  })
  .default([])

export const graceSchema = z.number().min(0).max(limits.timeoutMs)

/** The options that mean the same on any ports. */
export const settingsSchema = z.strictObject({
  tags: tagsSchema.default({}),
  weight: weightSchema.default(1),
  ...readinessOptions,
  scorer: z.custom<Scorer>((value) => typeof value === 'function', 'expected a function').optional(),
  graceMs: graceSchema.default(defaults.graceMs),
  maxStoredBytes: z.number().positive().default(defaults.maxStoredBytes)
})

export const nodeOptionsSchema = settingsSchema.extend({
  name: z.string().optional(),
  invite: z.string().optional(),
  team: z.string().optional(),
  home: z.string().min(1).optional(),
  dir: z.string().min(1).optional(),
  listen: addressList,
  announce: addressList,
  bootstrap: addressList
})

export type Settings = z.output<typeof settingsSchema>
