/** What this node provides. */
import { z } from 'zod'
import type { CapabilityHandle, CapabilityOptions, Controls, Handler } from '../../api.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import { until } from '../../protocol/chores.ts'
import { pack } from '../../protocol/codec.ts'
import { libraryError } from '../../protocol/errors.ts'
import { limits } from '../../protocol/limits.ts'
import { checkCapabilityName, isBuiltIn, isEventEntry, SCHEMA_CAPABILITY } from '../../protocol/names.ts'
import { namesOf } from '../../protocol/offers.ts'
import type { Clock } from '../../protocol/ports.ts'
import { weightSchema, type Manifest, type Offer, type Unavailable } from '../../protocol/records.ts'
import { keyStem, keySuffix } from '../keys.ts'
import { define, invalid, type Definition } from './definition.ts'
import { FairQueue } from './fair-queue.ts'
import type { Job } from './job.ts'
import { RateLimiter } from './rate-limiter.ts'
import { Readiness, type ReadinessSettings } from './readiness.ts'
import type { Session } from './session.ts'

/** The rest of a manifest is the credential, the addresses and the tags. */
const OFFER_BYTES = limits.manifestBytes - 64 * 1024
/** Kept free for each offer, so that becoming unavailable cannot fail. */
const STATE_BYTES = 32

/** Who may call a `reach.*` capability, besides operators: nobody, the node's own agent, or its whole team. */
export type Audience = 'operators' | 'agent' | 'members'

export class Capability {
  audience: Audience = 'operators'
  definition: Definition
  running = 0
  /** Only what a user provides has these two. */
  readiness: Readiness | undefined
  controls: Controls | undefined
  /** Its own state, or its instance's. */
  unavailable: Unavailable | undefined
  /** False while it, or its instance, cannot do the work. */
  isAble = true
  limiter: RateLimiter | undefined
  readonly queue = new FairQueue<Job>()
  /** Callers with work queued elsewhere, who want to hear of a free slot. */
  readonly watchers = new Set<Session>()

  constructor(definition: Definition) {
    this.definition = definition
  }

  get load(): number {
    return this.running + this.queue.size
  }

  get idleSlots(): number {
    return this.isAble ? Math.max(0, this.definition.offer.concurrency - this.running) : 0
  }

  /** How many jobs may start now. */
  get freeSlots(): number {
    return this.limiter ? Math.min(this.idleSlots, this.limiter.tokens) : this.idleSlots
  }
}

/** Their schemas are the same in every node, and compiling them would be a third of a simulated node's start. */
const builtIns = new Map<string, Definition>()

export class Capabilities {
  /** Hears of each capability that is added, updated or withdrawn. */
  onChange: (capability: Capability, isWithdrawn: boolean) => void = () => {}
  /** Hears of a change to the instance's weight or readiness. */
  onStanding: () => void = () => {}
  /** Throws for a name that this node may not offer. */
  checkName: (name: string) => void = () => {}
  /** Those of the whole instance. */
  readonly controls: Controls
  private readonly clock: Clock
  private readonly readiness: Readiness
  private readonly byName = new Map<string, Capability>()
  private readonly byAlias = new Map<string, Capability>()
  /** For each name of a capability that has aliases, by `keySuffix`: the suffixes of its other names. */
  private readonly otherSuffixes = new Map<string, string[]>()
  private offerBytes = 0
  private weight: number
  private isStopped = false

  constructor(clock: Clock, settings: ReadinessSettings & { weight: number }) {
    this.clock = clock
    this.weight = settings.weight
    this.readiness = new Readiness(clock)
    this.readiness.configure(settings)
    this.readiness.onChange = () => {
      for (const capability of this.offered()) this.refresh(capability)
      this.onStanding()
    }
    this.controls = this.controlsOf(
      this.readiness,
      () => this.offered(),
      (weight) => {
        this.weight = weight
        this.onStanding()
      }
    )
    this.provideBuiltIn(SCHEMA_CAPABILITY, {}, (hash: unknown) => this.schemaText(hash))
  }

  get(name: string): Capability | undefined {
    return this.byName.get(name) ?? this.byAlias.get(name)
  }

  /** The same key as it would come under its capability's other names. */
  aliasKeys(key: string): string[] | undefined {
    if (this.otherSuffixes.size === 0) return undefined
    const stem = keyStem(key)
    return this.otherSuffixes.get(key.slice(stem.length))?.map((suffix) => stem + suffix)
  }

  standing(): Pick<Manifest, 'weight' | 'unavailable'> {
    const { unavailable } = this.readiness
    return { weight: this.weight, ...(unavailable && { unavailable }) }
  }

  /** For the manifest. Reasons are given while there is room for them. */
  offers(): Offer[] {
    let room = OFFER_BYTES - this.offerBytes
    return this.offered().map(({ definition: { offer }, readiness }) => {
      const unavailable = readiness?.unavailable
      if (!unavailable) return offer
      room -= pack(unavailable).length
      return { ...offer, unavailable: room >= 0 ? unavailable : { state: unavailable.state } }
    })
  }

  stop(): void {
    this.isStopped = true
    for (const { readiness } of [{ readiness: this.readiness }, ...this.offered()]) readiness?.stop()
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
    const readiness = new Readiness(this.clock)
    const capability = this.add(define(name, options, handler), readiness)
    readiness.onChange = () => this.refresh(capability)

    let current = options
    const update: CapabilityHandle['update'] = (changes, newHandler = capability.definition.handler) => {
      if (this.byName.get(name) !== capability) throw invalid(name, 'has been withdrawn. Provide it again')
      if (typeof changes !== 'object') throw invalid(name, 'is updated with update(options, handler?)')
      // `ready` is said once: an update must not undo a `setReady` that came after it.
      const next = { ...current, ready: undefined, ...changes }
      const definition = define(name, next, newHandler)
      this.account(capability, definition.offer, capability.definition.offer)
      current = next
      capability.definition = definition
      if (!this.isStopped) readiness.configure(definition.readiness!)
      this.refresh(capability)
    }
    capability.controls = this.controlsOf(
      readiness,
      () => [capability],
      (weight) => update({ weight })
    )
    return { name, update, withdraw: () => this.remove(capability), ...capability.controls }
  }

  /** Lists it in the manifest. Its name must be free. */
  add(definition: Definition, readiness?: Readiness): Capability {
    const { offer } = definition
    const [listed, what] = isEventEntry(offer.name)
      ? [this.eventEntries(), 'events and subscriptions']
      : [this.offered(), 'capabilities']
    if (listed.length >= limits.capabilitiesPerNode)
      throw libraryError('TOO_LARGE', `A node provides at most ${limits.capabilitiesPerNode} ${what}. Start another.`)
    const capability = new Capability(definition)
    this.account(capability, offer, undefined)
    this.byName.set(offer.name, capability)
    capability.readiness = readiness
    readiness?.configure(definition.readiness!)
    this.refresh(capability)
    return capability
  }

  remove(capability: Capability): void {
    const { offer } = capability.definition
    if (this.byName.get(offer.name) !== capability) return
    this.account(capability, undefined, offer)
    capability.readiness?.stop()
    this.byName.delete(offer.name)
    this.onChange(capability, true)
  }

  private controlsOf(readiness: Readiness, covered: () => Capability[], setWeight: Controls['setWeight']): Controls {
    const isDrained = () =>
      this.isStopped || readiness.unavailable?.state !== 'draining' || covered().every(({ load }) => load === 0)
    let drained: Promise<void> | undefined
    return {
      setReady: (ready, reason) => readiness.setReady(ready, reason),
      drain: () => {
        readiness.setDraining(true)
        return (drained ??= until(this.clock, Infinity, isDrained).finally(() => (drained = undefined)))
      },
      resume: () => readiness.setDraining(false),
      setWeight: (weight) => setWeight(checkOptions('setWeight', z.object({ weight: weightSchema }), { weight }).weight)
    }
  }

  private refresh(capability: Capability): void {
    const { readiness, definition } = capability
    if (this.byName.get(definition.offer.name) !== capability) return
    const { rateLimit } = definition
    if (rateLimit) capability.limiter?.setRate(rateLimit)
    capability.limiter = rateLimit && (capability.limiter ?? new RateLimiter(this.clock, rateLimit))
    if (readiness) {
      capability.unavailable = this.readiness.unavailable ?? readiness.unavailable
      capability.isAble = this.readiness.isAble && readiness.isAble
    }
    this.onChange(capability, false)
  }

  /** Takes the offer's names, and its room in the manifest. Changes nothing if it throws. */
  private account(capability: Capability, added: Offer | undefined, removed: Offer | undefined): void {
    for (const name of added ? namesOf(added) : []) {
      this.checkName(name)
      const owner = this.get(name) ?? capability
      if (owner !== capability)
        throw invalid(added!.name, `cannot take the name "${name}", which calls "${owner.definition.offer.name}" here`)
    }
    const sizeOf = (offer: Offer | undefined) => (offer ? pack(offer).length + STATE_BYTES : 0)
    const total = this.offerBytes + sizeOf(added) - sizeOf(removed)
    if (total > OFFER_BYTES) {
      throw libraryError(
        'TOO_LARGE',
        `With "${added?.name}", this node's names, descriptions and schemas pass the manifest's limit of ` +
          `${OFFER_BYTES / 1024} KiB. Shorten them, or spread the capabilities over several nodes.`
      )
    }
    this.offerBytes = total
    for (const alias of removed?.aliases ?? []) this.byAlias.delete(alias)
    for (const alias of added?.aliases ?? []) this.byAlias.set(alias, capability)
    const [before, now] = [removed, added].map((offer) => (offer?.aliases?.length ? namesOf(offer).map(keySuffix) : []))
    for (const suffix of before!) this.otherSuffixes.delete(suffix)
    for (const suffix of now!)
      this.otherSuffixes.set(
        suffix,
        now!.filter((other) => other !== suffix)
      )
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
