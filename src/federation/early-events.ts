/** Granted events that were published before this node had learnt who at a partner subscribes. */
import type { Publisher } from '../delivery/fan-out/publisher.ts'
import type { Tally } from '../delivery/fan-out/tally.ts'
import { limits } from '../protocol/limits.ts'
import { eventEntryName, eventRoleOf } from '../protocol/names.ts'
import type { Known } from '../routing/directory.ts'

/** A buffer takes memory besides its bytes. */
const OVERHEAD_BYTES = 128

export class EarlyEvents {
  private readonly waiting: Array<{ event: string; value: Uint8Array }> = []
  private bytes = 0

  hold(event: string, value: Uint8Array, tally: Tally): void {
    if (this.bytes > 0 && this.bytes + value.length > limits.eventQueueBytes)
      return tally.drop(eventEntryName({ role: 'subscribes', event, label: 'partner' }), 'full', 1)
    this.bytes += value.length + OVERHEAD_BYTES
    this.waiting.push({ event, value })
    tally.counts.pending++
  }

  release(nodes: Known[], publisher: Publisher, tally: Tally): void {
    const names = new Set(nodes.flatMap(({ manifest }) => manifest.body.events ?? []).map(({ name }) => name))
    const subscriptions = [...names].map((name) => ({ name, ...eventRoleOf(name)! }))
    tally.counts.pending -= this.waiting.length
    for (const { event, value } of this.waiting.splice(0)) {
      for (const each of subscriptions) if (each.event === event) publisher.enqueue(each.name, value)
    }
  }
}
