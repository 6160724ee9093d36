/** The `capabilities` and `subscriptions` sections of reach.yaml. */
import { capabilityNameSchema, capabilityOptionsSchema, type CapabilityOptions } from 'agent-reach'
import { z } from 'zod'
import { duration } from '../config/values.ts'
import { FORMATS } from './command-way.ts'

const jsonSchema = z.union([z.record(z.string(), z.unknown()), z.boolean()], 'expected a JSON Schema')
export const url = z.url({ protocol: /^https?$/, error: 'expected a URL that begins with http:// or https://' })
const word = z.string().regex(/^[^\0]*$/, 'expected no NUL character')
export const headers = z
  .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string().regex(/^[\t -~]*$/, 'expected ASCII on one line'))
  .describe('Added to each request to the agent.')

/** The library's options, less those that take code or that the adapter sets. */
const { ready: _ready, health: _health, ...libraryOptions } = capabilityOptionsSchema.shape

const unwrap = (schema: z.ZodType): z.ZodType =>
  schema instanceof z.ZodDefault || schema instanceof z.ZodOptional ? unwrap(schema.unwrap() as z.ZodType) : schema

/** The same options with no defaults, which would hide what the agent or its way has to say. */
function withoutDefaults(shape: Record<string, z.ZodType>): Record<string, z.ZodType> {
  return Object.fromEntries(
    Object.entries(shape).map(([key, schema]) => [key, schema.isOptional() ? unwrap(schema).optional() : schema])
  )
}

const plainOptions = withoutDefaults({ ...libraryOptions, input: jsonSchema.optional(), output: jsonSchema.optional() })

/** As an agent declares them. */
export const declaredOptionsSchema = z.strictObject(plainOptions) as z.ZodType<CapabilityOptions>

/** In a file, `timeoutMs: 30000` is written `timeout: 30s`, at any depth. */
function withDurations<More extends z.ZodRawShape>(shape: Record<string, z.ZodType>, more: More) {
  const written = Object.entries(shape).map(([key, schema]): [string, z.ZodType] => {
    const inner = unwrap(schema)
    const [name, asWritten] = key.endsWith('Ms')
      ? [key.slice(0, -2), duration.pipe(inner as z.ZodType<unknown, number>)]
      : [key, inner instanceof z.ZodObject ? withDurations(inner.shape, {}) : inner]
    return [name, schema.isOptional() ? asWritten.optional() : asWritten]
  })
  const rename = ([key, value]: [string, unknown]) => [`${key}Ms` in shape ? `${key}Ms` : key, value]
  return z
    .strictObject({ ...Object.fromEntries(written), ...more })
    .transform((given) => Object.fromEntries(Object.entries(given).map(rename)) as z.output<z.ZodObject<More>>)
}

/** A capability's options as a file gives them, with the keys of a way that is set up elsewhere. */
export const capabilityWith = <More extends z.ZodRawShape>(more: More) => withDurations(plainOptions, more)

const urlKeys = {
  url: url.optional().describe('Each job is posted here.'),
  health: url.optional().describe('The capability gets work only while this answers with a 2xx status.'),
  body: z.enum(['job', 'input']).optional().describe('What is posted: the job message (default), or its bare input.'),
  headers: headers.optional()
}

export const commandKeys = {
  command: z
    .array(word, 'expected a list, as in [python3, agent.py], since no shell splits it')
    .refine(([program]) => Boolean(program), 'expected a program, and then its arguments')
    .optional()
    .describe('A program and its arguments, run for each job with no shell.'),
  format: z.enum(FORMATS).optional().describe('What the program reads and writes. Defaults to json.'),
  cwd: word.optional().describe('The folder in which the program runs.'),
  env: z.record(word, word).optional().describe("Added to the program's environment.")
}

const wayKeys = { ...urlKeys, ...commandKeys }

export type WaySettings = z.output<z.ZodObject<typeof wayKeys>>

/** With neither `url` nor `command`, the agent comes for the work itself. */
export interface CapabilityConfig {
  way: WaySettings
  options: CapabilityOptions
}

const capabilitySchema = withDurations(plainOptions, wayKeys).transform((given, { issues }): CapabilityConfig => {
  const refuse = (key: string, message: string) => issues.push({ code: 'custom', path: [key], message, input: given })
  if (given.url && given.command) refuse('command', 'expected either `url` or `command`, and not both')
  for (const [needed, keys] of [
    ['url', urlKeys],
    ['command', commandKeys]
  ] as const) {
    if (given[needed]) continue
    for (const key of Object.keys(keys)) if (key in given) refuse(key, `applies only with \`${needed}\``)
  }
  const part = (isWay: boolean) => Object.fromEntries(Object.entries(given).filter(([key]) => key in wayKeys === isWay))
  return { way: part(true), options: part(false) }
})

export const capabilitiesSchema = z
  .record(
    capabilityNameSchema,
    z.preprocess((given) => given ?? {}, capabilitySchema)
  )
  .describe('What this node provides for its agent, by name.')

export const subscriptionsSchema = z
  .array(
    z.strictObject({
      event: capabilityNameSchema,
      url: url.describe('Each event is posted here.'),
      group: z.string().optional().describe('Each event goes to one of the instances that subscribe with this group.'),
      schema: jsonSchema.optional().describe('An event that does not fit is dropped.'),
      headers: headers.optional()
    })
  )
  .describe("Events to post to the agent's URL.")

export type SubscriptionConfig = z.output<typeof subscriptionsSchema>[number]

export interface ProvidersConfig {
  capabilities?: Record<string, CapabilityConfig> | undefined
  subscriptions?: SubscriptionConfig[] | undefined
}
