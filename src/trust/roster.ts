/** A node's team records, its own team's and its partners', kept on disk; and whom they shut out. */
import { messageOf, libraryError } from '../protocol/errors.ts'
import type { EventStream } from '../protocol/events.ts'
import { under } from '../protocol/journal.ts'
import type { Bar, Change, Store } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { MEMBERSHIP_KINDS } from './membership-records.ts'
import { readTeamRecord, type TeamRecord } from './team-record.ts'
import { TeamRecords } from './team-records.ts'

const FROM_DISK = Symbol('from disk')

export class Roster {
  readonly own: TeamRecords
  private readonly store: Store
  private readonly events: EventStream
  private readonly teams = new Map<string, TeamRecords>()
  private readonly listeners: Array<() => void> = []
  private readonly unsaved = new Map<string, TeamRecord>()
  private readonly prefix: string
  /** The kinds of the records that have come in this turn. */
  private readonly arrivals: string[] = []

  constructor(self: Principal, store: Store, events: EventStream) {
    this.store = store
    this.events = events
    this.prefix = `${self.team}/record/`
    this.own = this.of(self.team)
    this.own.follow(self.lineage)
  }

  /** What a partner's records are given to counts in `barOn`, and is stored like the team's own. */
  of(team: string): TeamRecords {
    const known = this.teams.get(team)
    if (known) return known
    const records = new TeamRecords(team)
    this.teams.set(team, records)
    records.onNews((record, source) => source !== FROM_DISK && this.keep(team, record))
    return records
  }

  /** Why a member of this team, or of a partner, is shut out, if it is. */
  barOn(principal: Principal): Bar | undefined {
    return this.teams.get(principal.team)?.barOn(principal)
  }

  /** Hears, once for all the records that came together, that `barOn` may now answer otherwise. */
  onChange(listener: () => void): void {
    this.listeners.push(listener)
  }

  /** Throws if one cannot be read: to start without it could let a revoked agent back in. */
  async load(): Promise<void> {
    for (const [, bytes] of await this.store.range(under(this.prefix))) {
      const record = readTeamRecord(bytes)
      if (!record) throw new Error("one of its team's records cannot be read")
      this.of(record.lineage[0]!).put(record, FROM_DISK)
    }
  }

  /** Resolves once every record that is held now is synced to disk. */
  async saved(): Promise<void> {
    const saving = [...this.unsaved]
    if (saving.length === 0) return
    await this.store.write(
      saving.map(([key, { bytes }]): Change => [key, bytes]),
      { sync: true }
    )
    for (const [key, record] of saving) if (this.unsaved.get(key) === record) this.unsaved.delete(key)
  }

  private keep(team: string, record: TeamRecord): void {
    const { kind, name, version, body } = record
    this.unsaved.set(`${this.prefix}${team}/${kind}/${name}`, record)
    this.events.emit?.({ type: 'team.changed', team, kind, name, version, removed: body === null })
    if (this.arrivals.push(kind) === 1) void Promise.resolve().then(() => this.settle())
  }

  private settle(): void {
    if (this.arrivals.splice(0).some((kind) => MEMBERSHIP_KINDS.includes(kind))) {
      for (const listener of this.listeners) listener()
    }
    this.saved().catch((cause: unknown) => {
      const message =
        `Cannot store a change to the team, such as a revocation: ${messageOf(cause)}. ` +
        'It is in force, but after a restart this node must learn it again from another. Check the disk.'
      this.events.problem(libraryError('STORE_FAILED', message, { cause }))
    })
  }
}
