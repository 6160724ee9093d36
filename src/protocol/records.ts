/** The bodies of the signed records that make up the catalog. */
import validVersion from 'semver/functions/valid.js'
import { z } from 'zod'
import { INCARNATION } from './envelopes.ts'
import { limits } from './limits.ts'
import { CAPABILITY_NAME, eventRoleOf, isBuiltIn } from './names.ts'

export const tagsSchema = z
  .record(z.string().min(1).max(64), z.string().max(256))
  .refine((tags) => Object.keys(tags).length <= 32, 'expected at most 32 tags')
export const weightSchema = z.number().positive().max(1e6)
export const timeoutSchema = z.number().positive().max(limits.timeoutMs)

const digest = z.string().regex(/^[0-9a-f]{32}$/)

/** A JSON Schema as text when it is small, and otherwise the hash to fetch it by. */
const schemaReference = z.union([
  z.object({ json: z.string().max(limits.inlineSchemaBytes) }),
  z.object({ hash: digest })
])

export const offeredName = z
  .string()
  .regex(CAPABILITY_NAME, 'expected a capability name, such as "invoice.verify"')
  .refine((name) => !isBuiltIn(name), 'names that begin with "reach." are reserved')

/** What callers match and score a capability by. Each is left out unless its provider gives it. */
export const traits = {
  version: z
    .string()
    .refine((text) => /^\d\S*$/.test(text) && validVersion(text) !== null, 'expected a version such as "1.4.0"')
    .optional(),
  aliases: z.array(offeredName).max(limits.aliases).optional(),
  tags: tagsSchema.optional(),
  cost: z.number().min(0).optional(),
  weight: weightSchema.optional()
}

/** Why a capability, or a whole instance, takes no new work. */
const unavailableSchema = z.object({
  state: z.enum(['not-ready', 'draining']),
  reason: z.string().max(limits.reasonLength).optional()
})

const offerSchema = z.object({
  name: offeredName,
  ...traits,
  unavailable: unavailableSchema.optional(),
  description: z.string().max(limits.descriptionLength),
  idempotent: z.boolean(),
  concurrency: z.int().positive(),
  timeoutMs: timeoutSchema.optional(),
  input: schemaReference.optional(),
  output: schemaReference.optional()
})

const eventEntrySchema = offerSchema.extend({ name: z.string().max(256).refine(eventRoleOf) })

const listOf = (entry: typeof offerSchema) =>
  z
    .array(entry)
    .max(limits.capabilitiesPerNode)
    .refine((offers) => new Set(offers.map((offer) => offer.name)).size === offers.length)

export const MAX_SEQUENCE = 2 ** 48
const sequence = z.int().min(0).max(MAX_SEQUENCE)
const incarnation = z.string().regex(INCARNATION)

export const manifestSchema = z.object({
  kind: z.literal('manifest'),
  sequence,
  incarnation,
  /** The end of the hash chain with which its node refutes suspicions. */
  anchor: digest.optional(),
  addresses: z.array(z.string().max(512)).max(limits.addressesPerNode),
  tags: tagsSchema,
  weight: weightSchema,
  unavailable: unavailableSchema.optional(),
  offers: listOf(offerSchema),
  /** The events that it declares, each with its schema as `output`, and its subscriptions, with theirs as `input`. */
  events: listOf(eventEntrySchema).optional(),
  left: z.boolean(),
  /** Set by a node that met a later record of its own. If that incarnation is alive, two nodes share a key. */
  supersedes: z.object({ incarnation, uptimeMs: z.number() }).optional()
})

export type SchemaReference = z.infer<typeof schemaReference>
export type Unavailable = z.infer<typeof unavailableSchema>
export type Offer = z.infer<typeof offerSchema>
export type Manifest = z.infer<typeof manifestSchema>
