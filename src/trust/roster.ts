/** A node's team records, its own team's and its partners', kept on disk; and whom they shut out. */
import { messageOf, libraryError } from '../protocol/errors.ts'
import type { EventStream } from '../protocol/events.ts'
import { under } from '../protocol/journal.ts'
import { unqualified } from '../protocol/names.ts'
import type { Bar, Change, Store } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { AGENT_NAME, MEMBERSHIP_KINDS } from './membership-records.ts'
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
  /** The records that have come in this turn. */
  private readonly arrivals: TeamRecord[] = []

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
    const records = this.teams.get(principal.team)
    // A partner's agent bears this team's name for that partner.
    return records?.barOn(records === this.own ? principal : { ...principal, agent: unqualified(principal.agent) })
  }

  /** What `barOnBadge` needs of a principal besides its agent, short enough to store with every task. */
  badgeOf({ invite, serial, lineage, team }: Principal): string {
    return `${invite} ${serial} ${lineage.length}${team === this.own.team ? '' : ` ${team}`}`
  }

  barOnBadge(badge: string, agent: string): Bar | undefined {
    const [invite = '', serial, keys, team = this.own.team] = badge.split(' ')
    const records = this.teams.get(team)
    const lineage = Array.from({ length: Number(keys) }, (_, index) => records?.lineage[index] ?? '')
    return records?.barOn({ agent: unqualified(agent), invite, serial: Number(serial), lineage })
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
    this.unsaved.set(`${this.prefix}${team}/${record.kind}/${record.name}`, record)
    if (this.arrivals.push(record) === 1) void Promise.resolve().then(() => this.settle())
  }

  private settle(): void {
    const arrivals = this.arrivals.splice(0).filter(({ kind }) => kind !== AGENT_NAME.kind)
    for (const { lineage, kind, name: subject, version, body } of arrivals) {
      const name = this.own.get(AGENT_NAME, subject) ?? subject
      this.events.emit?.({ type: 'team.changed', team: lineage[0]!, kind, name, version, removed: body === null })
    }
    if (arrivals.some(({ kind }) => MEMBERSHIP_KINDS.includes(kind))) for (const listener of this.listeners) listener()
    this.saved().catch((cause: unknown) => {
      const message =
        `Cannot store a change to the team, such as a revocation: ${messageOf(cause)}. ` +
        'It is in force, but after a restart this node must learn it again from another. Check the disk.'
      this.events.problem(libraryError('STORE_FAILED', message, { cause }))
    })
  }
}
