/** A capability's options, checked and compiled. */
import { z } from 'zod'
import type { CapabilityOptions, Handler } from '../../api.ts'
import { callersSchema, type Callers } from '../../policy/schema.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import { digestOf } from '../../protocol/codec.ts'
import { libraryError, messageOf } from '../../protocol/errors.ts'
import { defaults, inMiB, limits } from '../../protocol/limits.ts'
import { timeoutSchema, traits, type Offer, type SchemaReference } from '../../protocol/records.ts'
import { rateSchema, type Rate } from '../../protocol/token-bucket.ts'
import { readinessOptions, type ReadinessSettings } from './readiness.ts'
import type { Schema } from './schema-types.ts'
import { compileSchema, type Side, type Validator } from './schemas.ts'

export const schemaOption = z
  .custom<Schema>(
    (schema) => schema !== null && !Array.isArray(schema) && ['object', 'boolean', 'function'].includes(typeof schema),
    'expected a JSON Schema, or a Standard Schema such as one from zod'
  )
  .optional()

export const optionsSchema = z.strictObject({
  description: z.string().max(limits.descriptionLength).default(''),
  input: schemaOption,
  output: schemaOption,
  idempotent: z.boolean().default(false),
  concurrency: z.int().positive().default(defaults.concurrency),
  timeoutMs: timeoutSchema.optional(),
  rateLimit: rateSchema.optional(),
  callers: callersSchema.optional(),
  approval: z.boolean().optional(),
  ...traits,
  ...readinessOptions
})

/** Replaced whole on an update, so that admitted work keeps the one that it was checked against. */
export interface Definition {
  offer: Offer
  handler: Handler
  input: Validator | undefined
  output: Validator | undefined
  /** An event's, which judges each value and not the call that carries them. */
  eventSchema?: Validator | undefined
  readiness?: ReadinessSettings
  rateLimit?: Rate | undefined
  callers?: Callers | undefined
  approval?: boolean | undefined
}

export function invalid(name: string, fault: string, cause?: unknown) {
  return libraryError('INVALID_OPTION', `The capability "${name}" ${fault}.`, { cause })
}

export function define(name: string, options: CapabilityOptions, handler: Handler): Definition {
  if (typeof handler !== 'function')
    throw invalid(name, 'needs a handler: provide(name, options?, async (input, ctx) => …)')
  const {
    input: inputSchema,
    output: outputSchema,
    ready,
    health,
    healthEveryMs,
    rateLimit,
    callers,
    approval,
    ...settings
  } = checkOptions(`provide("${name}")`, optionsSchema, options)
  const compile = (schema: Schema | undefined, side: Side) => {
    try {
      return schema === undefined ? undefined : compileSchema(schema, side)
    } catch (cause) {
      throw invalid(name, `has an unsound ${side} schema: ${messageOf(cause)}`, cause)
    }
  }
  const [input, output] = [compile(inputSchema, 'input'), compile(outputSchema, 'output')]
  return {
    offer: { name, ...settings, input: refer(name, input), output: refer(name, output) },
    handler,
    input,
    output,
    rateLimit,
    callers,
    approval,
    readiness: { ready, health, healthEveryMs }
  }
}

export function refer(name: string, validator: Validator | undefined): SchemaReference | undefined {
  const json = validator?.json
  if (json === undefined) return undefined
  if (json.length > limits.schemaBytes) {
    throw libraryError(
      'TOO_LARGE',
      `A schema of "${name}" is over the limit of ${inMiB(limits.schemaBytes)}. Simplify it.`
    )
  }
  return Buffer.byteLength(json) <= limits.inlineSchemaBytes ? { json } : { hash: digestOf(json) }
}
