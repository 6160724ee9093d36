/** What became of the events that this node has published and received. */
import { z } from 'zod'
import type { NodeContext } from '../../protocol/context.ts'
import type { DropEvent, DropReason } from '../../protocol/events.ts'
import { limits } from '../../protocol/limits.ts'
import { eventRoleOf } from '../../protocol/names.ts'

export const eventCountsSchema = z.object({
  published: z.int(),
  /** Waiting here or on their way. This and the rest count an event once for each subscription. */
  pending: z.int(),
  handled: z.int(),
  dropped: z.object({ full: z.int(), lost: z.int(), refused: z.int(), failed: z.int() })
})

export class Tally {
  readonly counts: z.infer<typeof eventCountsSchema> = {
    published: 0,
    pending: 0,
    handled: 0,
    dropped: { full: 0, lost: 0, refused: 0, failed: 0 }
  }
  private readonly node: NodeContext
  private readonly untold = new Map<string, DropEvent>()

  constructor(node: NodeContext) {
    this.node = node
  }

  countHandled(): void {
    this.counts.handled++
  }

  /** The drops of one turn are told together, or a flood of events would become a flood of reports. */
  drop(subscription: string, reason: DropReason, count: number, message?: string): void {
    this.counts.dropped[reason] += count
    if (!this.node.events.emit || count === 0) return
    const earlier = this.untold.get(reason + subscription)
    if (earlier) return void (earlier.count += count)
    if (this.untold.size === 0) this.node.clock.soon(() => this.tell())
    const { role, event, label } = eventRoleOf(subscription)!
    this.untold.set(reason + subscription, {
      type: 'event.dropped',
      event,
      ...(role === 'shares' && { group: label }),
      reason,
      count,
      ...(message !== undefined && { message: message.slice(0, limits.errorMessageLength) })
    })
  }

  private tell(): void {
    const drops = [...this.untold.values()]
    this.untold.clear()
    for (const drop of drops) this.node.events.emit?.(drop)
  }
}
