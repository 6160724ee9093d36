import type { Tracer } from '../observe/traces/tracer.ts'
import type { Identity } from '../trust/credentials.ts'
import type { Membership } from '../trust/membership.ts'
import type { Roster } from '../trust/roster.ts'
import type { EventStream } from './events.ts'
import type { Journal } from './journal.ts'
import type { Ports } from './ports.ts'

/** What every part of one node shares. */
export interface NodeContext extends Ports {
  store: Journal
  /** Its principal and credential change when the node takes a new invite. Its id, team and agent never do. */
  self: Identity
  /** Names this run of the process. */
  incarnation: string
  events: EventStream
  tracer: Tracer
  roster: Roster
  membership: Membership
}
