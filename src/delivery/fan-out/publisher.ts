/** The publishing side: checks and encodes an event once, and puts it in the queue of each subscription. */
import { z } from 'zod'
import type { EventHandle, EventOptions } from '../../api.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import { libraryError, messageOf, NO_TRACE } from '../../protocol/errors.ts'
import { toError } from '../../protocol/failure.ts'
import { inMiB, limits } from '../../protocol/limits.ts'
import { checkEventName, eventEntryName } from '../../protocol/names.ts'
import { checkMayOffer } from '../../trust/invite-limits.ts'
import type { Caller } from '../calling/caller.ts'
import { encodeOrRefuse } from '../calling/encode-input.ts'
import type { Capabilities, Capability } from '../providing/capabilities.ts'
import { schemaOption } from '../providing/definition.ts'
import type { Validator, Verdict } from '../providing/schemas.ts'
import { MAX_EVENT_BYTES } from './batch.ts'
import { defineEntry } from './event-entry.ts'
import { EventQueue } from './event-queue.ts'
import type { Tally } from './tally.ts'

const optionsSchema = z.strictObject({
  description: z.string().max(limits.descriptionLength).optional(),
  schema: schemaOption
})

const cannotPublish = (code: string, event: string, fault: string) =>
  libraryError(code, `Cannot publish "${event}": ${fault}`)

export class Publisher {
  private readonly caller: Caller
  private readonly capabilities: Capabilities
  private readonly tally: Tally
  private readonly declared = new Map<string, Capability>()
  /** Only those that hold events. */
  private readonly queues = new Map<string, EventQueue>()
  private isFlushDue = false
  private isStopped = false

  constructor(caller: Caller, capabilities: Capabilities, tally: Tally) {
    this.caller = caller
    this.capabilities = capabilities
    this.tally = tally
    caller.federation.directory.onChange(this.flushSoon)
  }

  get isQuiet(): boolean {
    return this.tally.counts.pending === 0
  }

  declare(event: string, options: EventOptions<any>): EventHandle {
    checkEventName(event)
    const settings = checkOptions(`declareEvent("${event}")`, optionsSchema, options)
    if (this.declared.has(event))
      throw libraryError('INVALID_OPTION', `The event "${event}" is declared already. Withdraw that first.`)
    const entry = this.capabilities.add(defineEntry({ role: 'publishes', event, label: '' }, settings, () => {}))
    this.declared.set(event, entry)
    return {
      name: event,
      publish: (value) => this.publish(event, value),
      withdraw: () => {
        if (this.declared.get(event) === entry) this.declared.delete(event)
        this.capabilities.remove(entry)
      }
    }
  }

  publish(event: string, value: unknown): void {
    const { caller, tally } = this
    checkEventName(event)
    const closed = caller.closedBecause(undefined)
    if (closed) throw toError(closed, NO_TRACE)
    const { principal } = caller.node.self
    if (principal.limits) checkMayOffer(principal, eventEntryName({ role: 'publishes', event, label: '' }))
    const schema = this.declared.get(event)?.definition.eventSchema
    const bytes = encodeOrRefuse(schema ? fitted(event, schema, value) : value, 'value')
    if (!(bytes instanceof Uint8Array)) throw cannotPublish(bytes.code, event, bytes.message)
    if (bytes.length > MAX_EVENT_BYTES)
      throw cannotPublish('TOO_LARGE', event, `value is over the payload limit of ${inMiB(limits.payloadBytes)}.`)
    tally.counts.published++
    // A subscription that this node has just made counts too.
    caller.discovery.presence.flush()
    for (const name of caller.table.subscriptionsTo(event) ?? []) this.enqueue(name, bytes)
    caller.federation.publish(event, bytes)
  }

  /** For one subscription. */
  enqueue(name: string, bytes: Uint8Array): void {
    const { caller, queues, tally } = this
    let queue = queues.get(name)
    if (!queue) queues.set(name, (queue = new EventQueue(name, caller, tally, this.flushSoon)))
    queue.offer(bytes, Math.min(limits.eventQueueBytes, limits.allEventQueuesBytes / queues.size))
    this.flushSoon()
  }

  flush(): void {
    this.isFlushDue = false
    for (const [name, queue] of this.queues) {
      if (this.isStopped) queue.dropWaiting()
      else queue.advance()
      if (queue.isEmpty) this.queues.delete(name)
    }
  }

  stop(): void {
    this.isStopped = true
    this.flush()
  }

  private readonly flushSoon = (): void => {
    if (this.isFlushDue || this.queues.size === 0) return
    this.isFlushDue = true
    this.caller.node.clock.soon(() => this.flush())
  }
}

function fitted(event: string, schema: Validator, value: unknown): unknown {
  let verdict: Verdict | Promise<Verdict>
  try {
    verdict = schema.check(value)
  } catch (error) {
    throw cannotPublish('INVALID_INPUT', event, `its schema threw: ${messageOf(error)}.`)
  }
  if (verdict instanceof Promise) {
    verdict.catch(() => {})
    throw cannotPublish('INVALID_OPTION', event, 'its schema is asynchronous, and `publish` waits for nothing.')
  }
  if (verdict.faults !== undefined) throw cannotPublish('INVALID_INPUT', event, `its schema refuses ${verdict.faults}.`)
  return verdict.value
}
