/** One subscription's events at their publisher. They leave in batches, one at a time to each instance. */
import { refusal } from '../../protocol/failure.ts'
import { HOUR } from '../../protocol/limits.ts'
import { callSettings } from '../calling/call-options.ts'
import type { Call } from '../calling/call.ts'
import type { Caller } from '../calling/caller.ts'
import type { Order } from '../calling/order.ts'
import { encodeBatch, LENGTH_BYTES } from './batch.ts'
import type { Tally } from './tally.ts'

/** The most that a call to the same peer finds ahead of it, per subscription. */
const BATCH_BYTES = 120 * 1024
/** A batch is answered once its handlers have run, and one of them may be slow. */
const SETTINGS = callSettings({ attempts: 1, timeoutMs: HOUR })
const GONE = refusal('UNREACHABLE', 'The subscriber has gone.')

/** A buffer takes memory besides its bytes. */
const costOf = (event: Uint8Array) => event.length + 128

interface Batch {
  events: Uint8Array[]
  call?: Call
}

export class EventQueue {
  private readonly name: string
  private readonly caller: Caller
  private readonly tally: Tally
  private readonly changed: () => void
  private waiting: Uint8Array[] = []
  private readonly batches = new Set<Batch>()
  private bytes = 0
  /** Follows what the subscriber takes, so that a slow one is not sent the same events over and over. */
  private batchEvents = Infinity

  constructor(name: string, caller: Caller, tally: Tally, changed: () => void) {
    this.name = name
    this.caller = caller
    this.tally = tally
    this.changed = changed
  }

  get isEmpty(): boolean {
    return this.waiting.length + this.batches.size === 0
  }

  /** An empty queue takes an event of any size. */
  offer(event: Uint8Array, roomBytes: number): void {
    if (this.bytes > 0 && this.bytes + event.length > roomBytes) return this.tally.drop(this.name, 'full', 1)
    this.tally.counts.pending++
    this.waiting.push(event)
    this.bytes += costOf(event)
  }

  /** Gives up on subscribers that have gone, and sends to those that are free. */
  advance(): void {
    const { federation, links, table } = this.caller
    const routes = table.for(this.name)
    let free = routes.filter(({ inFlight, peer }) => inFlight === 0 && links.mayReach(peer)).length
    for (const { call } of this.batches) {
      const link = call?.legs[0]?.link
      const isGone = link ? link.state !== 'up' && !federation.directory.get(link.peer)?.listed : routes.length === 0
      if (isGone) call?.fail(GONE)
      else if (!link) free--
    }
    if (routes.length === 0) return this.dropWaiting()
    // With nobody free and no answer to wait for, a batch waits for a subscriber as any call would.
    if (this.batches.size === 0) free = Math.max(free, 1)
    const share = Math.ceil(this.waiting.length / routes.length)
    for (; free > 0 && this.waiting.length > 0; free--) this.send(this.cut(Math.min(share, this.batchEvents)))
  }

  dropWaiting(): void {
    this.lose(this.waiting.length)
    this.waiting = []
    this.bytes = 0
  }

  private cut(most: number): Uint8Array[] {
    let count = 0
    let bytes = 0
    for (const event of this.waiting) {
      bytes += LENGTH_BYTES + event.length
      if (count === most || (bytes > BATCH_BYTES && count > 0)) break
      count++
      this.bytes -= costOf(event)
    }
    return this.waiting.splice(0, count)
  }

  private send(events: Uint8Array[]): void {
    const batch: Batch = { events }
    const order: Order = {
      capability: this.name,
      body: encodeBatch(events),
      settings: SETTINGS,
      isOneWay: false,
      parent: undefined,
      fingerprint: undefined,
      task: undefined,
      ticket: undefined
    }
    const onFailure = () => this.onFailure(batch)
    this.batches.add(batch)
    try {
      batch.call = this.caller.carryOn(order, (taken) => this.onTaken(batch, taken), onFailure)
    } catch {
      onFailure()
    }
  }

  private onTaken(batch: Batch, taken: unknown): void {
    const rest = Number.isInteger(taken) && (taken as number) >= 0 ? batch.events.slice(taken as number) : []
    const count = batch.events.length - rest.length
    this.tally.counts.pending -= count
    this.batchEvents = 2 * (rest.length > 0 ? Math.max(count, 1) : this.batchEvents)
    if (rest.length > 0) this.waiting = rest.concat(this.waiting)
    for (const event of rest) this.bytes += costOf(event)
    this.batches.delete(batch)
    this.changed()
  }

  private onFailure(batch: Batch): void {
    const { links, table } = this.caller
    this.lose(batch.events.length)
    // The batches behind it would each wait in vain.
    if (!table.for(this.name).some(({ peer }) => links.mayReach(peer))) this.dropWaiting()
    this.batches.delete(batch)
    this.changed()
  }

  private lose(count: number): void {
    this.tally.counts.pending -= count
    this.tally.drop(this.name, 'lost', count)
  }
}
