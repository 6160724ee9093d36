/** The latest record of each kind and name that one team's key has signed. None is ever evicted. */
import { limits } from '../protocol/limits.ts'
import type { Bar } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import {
  AGENT_NAME,
  agentTag,
  CURRENT_KEY,
  MEMBERSHIP_KINDS,
  REVOKED_AGENT,
  REVOKED_INVITE,
  SUSPENDED,
  TEAM_KEY
} from './membership-records.ts'
import { areOneLine, type Lineage } from './team-key.ts'
import { isGenuine, readTeamRecord, supersedes, type RecordKind, type TeamRecord } from './team-record.ts'

/** `known`: this one is held, or a later one. `retired`: its key is, or has forked from the team's. */
export type Reception = 'news' | 'known' | 'forged' | 'retired' | 'full'

/** `source` is whatever `take` was given, so that news need not be sent back where it came from. */
export type RecordListener = (record: TeamRecord, source: unknown) => void

const FIRST_KINDS = [...MEMBERSHIP_KINDS, AGENT_NAME.kind]
const rankOf = (kind: string) => FIRST_KINDS.indexOf(kind) + 1 || FIRST_KINDS.length + 1

export class TeamRecords {
  readonly team: string
  /** The longest line of the team's keys that is known here. */
  lineage: Lineage
  /** How many keys, from the first, are retired. */
  retired = 0
  count = 0
  bytes = 0
  private readonly byKind = new Map<string, Map<string, TeamRecord>>()
  private readonly bodies = new WeakMap<TeamRecord, unknown>()
  private readonly listeners = new Set<RecordListener>()

  constructor(team: string) {
    this.team = team
    this.lineage = [team]
  }

  /** Nothing if there is no such record, it was taken back, or its body does not fit the kind's schema. */
  get<Body>({ kind, schema }: RecordKind<Body>, name: string): Body | undefined {
    const record = this.latest(kind, name)
    if (!record || record.body === null) return undefined
    if (!this.bodies.has(record)) this.bodies.set(record, schema.safeParse(record.body).data)
    return this.bodies.get(record) as Body | undefined
  }

  /** The bodies, by name. */
  list<Body>(kind: RecordKind<Body>): Map<string, Body> {
    const bodies = new Map<string, Body>()
    for (const name of this.byKind.get(kind.kind)?.keys() ?? []) {
      const body = this.get(kind, name)
      if (body !== undefined) bodies.set(name, body)
    }
    return bodies
  }

  /** Hears of each change from now on, those read from disk at the start included. Returns the undoing. */
  watch<Body>(kind: RecordKind<Body>, listener: (name: string, body: Body | undefined) => void): () => void {
    return this.onNews((record) => record.kind === kind.kind && listener(record.name, this.get(kind, record.name)))
  }

  onNews(listener: RecordListener): () => void {
    this.listeners.add(listener)
    return () => this.listeners.delete(listener)
  }

  latest(kind: string, name: string): TeamRecord | undefined {
    return this.byKind.get(kind)?.get(name)
  }

  /** Those about membership come first. */
  all(): TeamRecord[] {
    const kinds = [...this.byKind].toSorted(([a], [b]) => rankOf(a) - rankOf(b))
    return kinds.flatMap(([, records]) => [...records.values()])
  }

  /** A retired key's records stay in force where they are held, until they are replaced, but nobody else takes them. */
  current(): TeamRecord[] {
    return this.all().filter(({ lineage }) => this.honours(lineage))
  }

  take(bytes: Uint8Array, source?: unknown): Reception {
    const record = readTeamRecord(bytes)
    if (record?.lineage[0] !== this.team) return 'forged'
    const held = this.latest(record.kind, record.name)
    if (held && !supersedes(record, held)) return 'known'
    if (!this.honours(record.lineage)) return 'retired'
    if (!isGenuine(record)) return 'forged'
    const growth = record.bytes.length - (held?.bytes.length ?? 0)
    const fits = (held || this.count < limits.teamRecords) && this.bytes + growth <= limits.allTeamRecordBytes
    // Nothing may keep a team from shutting someone out.
    if (!fits && !FIRST_KINDS.includes(record.kind)) return 'full'
    this.put(record, source)
    return 'news'
  }

  /** For a record that was checked when it first came. */
  put(record: TeamRecord, source?: unknown): void {
    const held = this.latest(record.kind, record.name)
    if (held && !supersedes(record, held)) return
    this.count += held ? 0 : 1
    this.bytes += record.bytes.length - (held?.bytes.length ?? 0)
    this.byKind.set(record.kind, (this.byKind.get(record.kind) ?? new Map()).set(record.name, record))
    if (record.kind === TEAM_KEY.kind && record.name === CURRENT_KEY) {
      this.follow(record.lineage)
      const retired = Math.min(this.get(TEAM_KEY, CURRENT_KEY)?.retired ?? 0, record.lineage.length - 1)
      this.retired = Math.max(this.retired, retired)
    }
    for (const listener of this.listeners) listener(record, source)
  }

  /** From now on, a key that forks from this line is refused. */
  follow(lineage: Lineage): void {
    if (lineage.length > this.lineage.length && areOneLine(lineage, this.lineage)) this.lineage = lineage
  }

  honours(lineage: Lineage): boolean {
    return lineage.length > this.retired && areOneLine(lineage, this.lineage)
  }

  /** Why a member of this team is shut out, if it is. */
  barOn({
    agent,
    invite,
    lineage,
    serial
  }: Pick<Principal, 'agent' | 'invite' | 'lineage' | 'serial'>): Bar | undefined {
    if (!this.honours(lineage)) return 'retired'
    if (this.count === 0) return undefined
    // A key cannot bar what its successor has issued, or a stolen one could shut the team out for good.
    const byId = this.latest(REVOKED_INVITE.kind, invite)
    if (byId && byId.lineage.length >= lineage.length) return 'revoked'
    const tag = agentTag(this.team, agent)
    const byName = this.latest(REVOKED_AGENT.kind, tag)
    if (byName && (byName.lineage.length - lineage.length || byName.version - serial) >= 0) return 'revoked'
    const suspension = this.latest(SUSPENDED.kind, tag)
    return suspension?.body && suspension.lineage.length >= lineage.length ? 'suspended' : undefined
  }
}
