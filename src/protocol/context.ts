import type { Identity } from '../trust/credentials.ts'
import type { Roster } from '../trust/roster.ts'
import type { EventStream } from './events.ts'
import type { Journal } from './journal.ts'
import type { Ports } from './ports.ts'

/** What every part of one node shares. */
export interface NodeContext extends Ports {
  store: Journal
  self: Identity
  /** Names this run of the process. */
  incarnation: string
  events: EventStream
  roster: Roster
}
