/** What this node provides. */
import { z } from 'zod'
import type { CapabilityHandle, CapabilityOptions, Handler } from '../../api.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import { digestOf, pack } from '../../protocol/codec.ts'
import { libraryError, messageOf } from '../../protocol/errors.ts'
import { defaults, inMiB, limits } from '../../protocol/limits.ts'
import { checkCapabilityName, isBuiltIn, isEventEntry, SCHEMA_CAPABILITY } from '../../protocol/names.ts'
import { timeoutSchema, type Offer, type SchemaReference } from '../../protocol/records.ts'
import { PriorityQueue } from '../priority-queue.ts'
import type { Job } from './job.ts'
import type { Schema } from './schema-types.ts'
import { compileSchema, type Side, type Validator } from './schemas.ts'
import type { Session } from './session.ts'

/** The rest of a manifest is the credential, the addresses and the tags. */
const OFFER_BYTES = limits.manifestBytes - 64 * 1024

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
  timeoutMs: timeoutSchema.optional()
})

/** Replaced whole on an update, so that admitted work keeps the one that it was checked against. */
export interface Definition {
  offer: Offer
  handler: Handler
  input: Validator | undefined
  output: Validator | undefined
  /** An event's, which judges each value and not the call that carries them. */
  eventSchema?: Validator | undefined
}

/** Who may call a `reach.*` capability, besides operators: nobody, the node's own agent, or its whole team. */
export type Audience = 'operators' | 'agent' | 'members'

export class Capability {
  audience: Audience = 'operators'
  definition: Definition
  running = 0
  readonly queue = new PriorityQueue<Job>()
  /** Callers with work queued elsewhere, who want to hear of a free slot. */
  readonly watchers = new Set<Session>()

  constructor(definition: Definition) {
    this.definition = definition
  }

  get load(): number {
    return this.running + this.queue.size
  }

  get freeSlots(): number {
    return Math.max(0, this.definition.offer.concurrency - this.running)
  }
}

/** Their schemas are the same in every node, and compiling them would be a third of a simulated node's start. */
const builtIns = new Map<string, Definition>()

export class Capabilities {
  /** Hears of each capability that is added, updated or withdrawn. */
  onChange: (capability: Capability, isWithdrawn: boolean) => void = () => {}
  private readonly byName = new Map<string, Capability>()
  private offerBytes = 0

  constructor() {
    this.provideBuiltIn(SCHEMA_CAPABILITY, {}, (hash: unknown) => this.schemaText(hash))
  }

  get(name: string): Capability | undefined {
    return this.byName.get(name)
  }

  offered(): Capability[] {
    return [...this.byName].flatMap(([name, capability]) => (isBuiltIn(name) ? [] : [capability]))
  }

  /** For the manifest: the events that this node declares, and its subscriptions. */
  eventEntries(): Offer[] {
    return [...this.byName].flatMap(([name, { definition }]) => (isEventEntry(name) ? [definition.offer] : []))
  }

  provideBuiltIn(name: string, options: CapabilityOptions, handler: Handler, audience: Audience = 'operators'): void {
    const shared = builtIns.get(name) ?? define(name, options, () => {})
    builtIns.set(name, shared)
    this.byName.set(name, Object.assign(new Capability({ ...shared, handler }), { audience }))
  }

  provide(name: string, options: CapabilityOptions, handler: Handler): CapabilityHandle {
    checkCapabilityName(name)
    if (isBuiltIn(name))
      throw invalid(name, 'is reserved: names that begin with "reach." belong to the operator actions')
    if (this.byName.has(name))
      throw invalid(name, 'is provided already. Use the handle that `provide` returned to update it')
    const capability = this.add(define(name, options, handler))

    let current = options
    return {
      name,
      update: (changes, newHandler = capability.definition.handler) => {
        if (this.byName.get(name) !== capability) throw invalid(name, 'has been withdrawn. Provide it again')
        if (typeof changes !== 'object') throw invalid(name, 'is updated with update(options, handler?)')
        const definition = define(name, { ...current, ...changes }, newHandler)
        this.account(definition.offer, capability.definition.offer)
        current = { ...current, ...changes }
        capability.definition = definition
        this.onChange(capability, false)
      },
      withdraw: () => this.remove(capability)
    }
  }

  /** Lists it in the manifest. Its name must be free. */
  add(definition: Definition): Capability {
    const { offer } = definition
    const [listed, what] = isEventEntry(offer.name)
      ? [this.eventEntries(), 'events and subscriptions']
      : [this.offered(), 'capabilities']
    if (listed.length >= limits.capabilitiesPerNode)
      throw libraryError('TOO_LARGE', `A node provides at most ${limits.capabilitiesPerNode} ${what}. Start another.`)
    const capability = new Capability(definition)
    this.account(offer, undefined)
    this.byName.set(offer.name, capability)
    this.onChange(capability, false)
    return capability
  }

  remove(capability: Capability): void {
    const { offer } = capability.definition
    if (this.byName.get(offer.name) !== capability) return
    this.account(undefined, offer)
    this.byName.delete(offer.name)
    this.onChange(capability, true)
  }

  private account(added: Offer | undefined, removed: Offer | undefined): void {
    const total = this.offerBytes + (added ? pack(added).length : 0) - (removed ? pack(removed).length : 0)
    if (total > OFFER_BYTES) {
      throw libraryError(
        'TOO_LARGE',
        `With "${added?.name}", this node's names, descriptions and schemas pass the manifest's limit of ` +
          `${OFFER_BYTES / 1024} KiB. Shorten them, or spread the capabilities over several nodes.`
      )
    }
    this.offerBytes = total
  }

  private schemaText(hash: unknown): string | undefined {
    for (const { definition } of this.byName.values()) {
      for (const side of ['input', 'output'] as const) {
        const reference = definition.offer[side]
        if (reference && 'hash' in reference && reference.hash === hash)
          return (definition.eventSchema ?? definition[side])?.json
      }
    }
    return undefined
  }
}

function invalid(name: string, fault: string, cause?: unknown) {
  return libraryError('INVALID_OPTION', `The capability "${name}" ${fault}.`, { cause })
}

function define(name: string, options: CapabilityOptions, handler: Handler): Definition {
  if (typeof handler !== 'function')
    throw invalid(name, 'needs a handler: provide(name, options?, async (input, ctx) => …)')
  const {
    input: inputSchema,
    output: outputSchema,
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
    output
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
