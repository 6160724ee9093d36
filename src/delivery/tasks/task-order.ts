/** A stored task, as the order that its call carries out. */
import { defaults, SECOND } from '../../protocol/limits.ts'
import { criteriaOf } from '../../routing/criteria.ts'
import type { Order } from '../calling/order.ts'
import { ticketIn } from './lanes.ts'
import type { StoredTask } from './stored-task.ts'

/** A sender that was down past the deadline still asks the holder what happened, for this long. */
const INQUIRY_MS = 15 * SECOND

export function orderFor({ id, record }: StoredTask, ageMs: number, isLate: boolean): Order {
  const {
    affinity,
    attempts = defaults.attempts,
    backoff = defaults.backoff,
    body,
    deadline,
    dueAt,
    parentSpan,
    priority,
    routing,
    to
  } = record.work!
  const isErrand = record.state === 'canceled'
  const delayMs = isErrand ? 0 : Math.max(0, dueAt - ageMs)
  const timeoutMs = isLate ? INQUIRY_MS : Math.max(0, deadline - ageMs - delayMs)
  return {
    capability: record.capability,
    body,
    settings: {
      affinity: isErrand ? undefined : affinity,
      attempts,
      backoff,
      criteria: routing && criteriaOf(routing),
      delayMs,
      parentSpan,
      priority,
      timeoutMs,
      to,
      traceId: record.traceId,
      waitForProvider: Infinity
    },
    isOneWay: false,
    parent: undefined,
    fingerprint: record.work!.key === undefined ? id : record.fingerprint,
    task: id,
    ticket: record.queued && ticketIn(record.queued)
  }
}
