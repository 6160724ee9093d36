/** The subscribing side. A subscription is provided like a capability, and each call of it brings a batch of events. */
import { z } from 'zod'
import type { EventContext, EventHandler, SubscribeOptions, Subscription } from '../../api.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { libraryError, messageOf } from '../../protocol/errors.ts'
import { free } from '../../protocol/free.ts'
import { checkSubscribedName, SHORT_NAME, type EventRole } from '../../protocol/names.ts'
import type { Principal } from '../../protocol/principal.ts'
import { decodeValue } from '../../protocol/values.ts'
import type { Capabilities } from '../providing/capabilities.ts'
import { schemaOption, type Definition } from '../providing/definition.ts'
import type { Verdict } from '../providing/schemas.ts'
import { eventsIn } from './batch.ts'
import { defineEntry } from './event-entry.ts'
import type { Tally } from './tally.ts'

/** After this long or this many events, the event loop is let go, so that calls are served in between. */
const SLICE_MS = 2
const SLICE_EVENTS = 512
/** After this long the rest of a batch goes back, so that other publishers and a group's other instances get a turn. */
const BATCH_MS = 250

const optionsSchema = z.strictObject({
  group: z.string().max(64).regex(SHORT_NAME, 'expected letters, digits, ".", "_" and "-"').optional(),
  schema: schemaOption
})

interface Subscriber {
  event: string
  definition: Definition
  handler: EventHandler
  ending: AbortController
  isEnded: boolean
}

export class Subscriptions {
  private readonly node: NodeContext
  private readonly capabilities: Capabilities
  private readonly tally: Tally
  private readonly subscribers = new Set<Subscriber>()
  private made = 0

  constructor(node: NodeContext, capabilities: Capabilities, tally: Tally) {
    this.node = node
    this.capabilities = capabilities
    this.tally = tally
  }

  add(event: string, options: SubscribeOptions, handler: EventHandler): Subscription {
    checkSubscribedName(event)
    const { group, schema } = checkOptions(`subscribe("${event}")`, optionsSchema, options)
    if (typeof handler !== 'function')
      throw libraryError('INVALID_OPTION', `"${event}" needs a handler: subscribe(event, options?, (value, ctx) => …).`)
    const role: EventRole =
      group === undefined
        ? { role: 'subscribes', event, label: `${this.node.incarnation}.${++this.made}` }
        : { role: 'shares', event, label: group }
    const definition = defineEntry(role, { schema }, (batch, { caller }) => this.take(subscriber, batch, caller))
    if (this.capabilities.get(definition.offer.name))
      throw libraryError('INVALID_OPTION', `This node subscribes to "${event}" in the group "${group}" already.`)
    const subscriber: Subscriber = { event, definition, handler, ending: new AbortController(), isEnded: false }
    const capability = this.capabilities.add(definition)
    this.subscribers.add(subscriber)
    return {
      event,
      unsubscribe: () => {
        this.capabilities.remove(capability)
        this.end(subscriber, libraryError('CANCELED', `The subscription to "${event}" has ended.`))
      }
    }
  }

  stop(): void {
    for (const subscriber of this.subscribers)
      this.end(subscriber, libraryError('CLOSED', 'This node has been closed.'))
  }

  private end(subscriber: Subscriber, reason: Error): void {
    this.subscribers.delete(subscriber)
    subscriber.isEnded = true
    subscriber.ending.abort(reason)
  }

  /** Resolves with how many of the events it took. The rest are still their publisher's. */
  private async take(subscriber: Subscriber, batch: Uint8Array, caller: Principal): Promise<number> {
    const { clock } = this.node
    const ctx: EventContext = { event: subscriber.event, caller, signal: subscriber.ending.signal }
    const startedAt = clock.now()
    let slicedAt = startedAt
    let taken = 0
    for (const bytes of eventsIn(batch)) {
      if (subscriber.isEnded) break
      const handling = this.handle(subscriber, bytes, ctx)
      if (handling) await handling
      taken++
      const now = clock.now()
      if (now - slicedAt < SLICE_MS && taken % SLICE_EVENTS > 0) continue
      await new Promise<void>((resolve) => clock.soon(resolve))
      if (now - startedAt >= BATCH_MS) break
      slicedAt = clock.now()
    }
    // Decoding gave this its own copy, and each event another of any bytes in it.
    free(batch)
    return taken
  }

  /** Never fails, and makes no promise unless the schema or the handler does. */
  private handle(subscriber: Subscriber, bytes: Uint8Array, ctx: EventContext): Promise<void> | void {
    let verdict: Verdict | Promise<Verdict>
    try {
      const value = decodeValue(bytes)
      verdict = subscriber.definition.eventSchema?.check(value) ?? { value }
    } catch (error) {
      verdict = { faults: messageOf(error) }
    }
    if (!(verdict instanceof Promise)) return this.run(subscriber, verdict, ctx)
    return verdict.catch((error) => ({ faults: messageOf(error) })).then((late) => this.run(subscriber, late, ctx))
  }

  private run({ definition, handler, isEnded }: Subscriber, verdict: Verdict, ctx: EventContext): Promise<void> | void {
    const { tally } = this
    const { name } = definition.offer
    if (verdict.faults !== undefined) return tally.drop(name, 'refused', 1, verdict.faults)
    if (isEnded) return tally.drop(name, 'lost', 1)
    try {
      const result = handler(verdict.value, ctx) as PromiseLike<unknown> | undefined
      if (typeof result?.then !== 'function') return tally.countHandled()
      return Promise.resolve(result).then(
        () => tally.countHandled(),
        (error) => tally.drop(name, 'failed', 1, messageOf(error))
      )
    } catch (error) {
      return tally.drop(name, 'failed', 1, messageOf(error))
    }
  }
}
