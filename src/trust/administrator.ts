/** Signs records with the team's key, and hands them to the team through one node, which never sees the key. */
import type { ReachNode } from '../api.ts'
import type { Members } from '../observe/members.ts'
import type { Confirmation, RecordPage } from '../observe/record-actions.ts'
import { libraryError } from '../protocol/errors.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import { areOneLine, lineageOf, pedigreeOf, type TeamKey } from './team-key.ts'
import { readTeamRecord, signTeamRecord, type RecordKind, type TeamRecord } from './team-record.ts'
import { TeamRecords } from './team-records.ts'

const CONFIRM_WITHIN_MS = 20 * SECOND

export interface AdministratorOptions {
  key: TeamKey
  date(): number
  /** Given all the team's records after each signing, before any node is. */
  keep?(records: TeamRecord[]): Promise<void>
}

export class Administrator {
  /** The team's, as the node knew them at the start, and what has been signed since. */
  readonly records: TeamRecords
  readonly node: ReachNode
  key: TeamKey
  private readonly options: AdministratorOptions

  /** The node must have the operator role. */
  static async through(node: ReachNode, options: AdministratorOptions): Promise<Administrator> {
    const administrator = new Administrator(node, options)
    for (let page = 0, pages = 1; page < pages; page++) {
      const listed: RecordPage = await node.call('reach.records.list', { page }, { to: node.id })
      for (const bytes of listed.records) administrator.records.put(readTeamRecord(bytes)!)
      pages = listed.pages
    }
    return administrator
  }

  /** Knows no records. */
  constructor(node: ReachNode, options: AdministratorOptions) {
    this.node = node
    this.key = options.key
    this.options = options
    this.records = new TeamRecords(node.team.id)
  }

  date(): number {
    return this.options.date()
  }

  members(): Promise<Members> {
    return this.node.call('reach.members', undefined, { to: this.node.id })
  }

  checkKeyIsNewest(): void {
    const [lineage, newest] = [lineageOf(pedigreeOf(this.key)), this.records.lineage]
    if (lineage.length >= newest.length && areOneLine(lineage, newest)) return
    const advice = "Copy the team's file from the home where that was done."
    throw libraryError('DENIED', `The team's key has been rotated, and this is not its newest. ${advice}`)
  }

  /** Replaces the record of that kind and name. A `body` of null takes it back. */
  set<Body>(kind: RecordKind<Body>, name: string, body: Body | null): Promise<Confirmation> {
    return this.publish([this.sign(kind, name, body)])
  }

  /**
   * A version is a counter that never falls behind the signer's date. So of two homes that change one record without
   * knowing of each other, the later usually wins, and with any clock a change outranks all that its signer knew.
   */
  sign<Body>({ kind, schema }: RecordKind<Body>, name: string, body: Body | null, atLeast = 0): TeamRecord {
    this.checkKeyIsNewest()
    const lineage = lineageOf(pedigreeOf(this.key))
    const held = this.records.latest(kind, name)
    const next = held?.lineage.length === lineage.length ? held.version + 1 : 0
    const version = Math.max(next, atLeast, Math.ceil(this.date()))
    if (body !== null) schema.parse(body)
    const record = signTeamRecord(this.key, { kind, name, version, body })
    if (record.bytes.length <= limits.teamRecordBytes) return record
    throw libraryError('TOO_LARGE', `The ${kind} record is over the limit of ${limits.teamRecordBytes / 1024} KiB.`)
  }

  /** With `readmits`, the records may let in the very seeds that the team is reached through. */
  async publish(signed: TeamRecord[], { waitMs = CONFIRM_WITHIN_MS, readmits = false } = {}): Promise<Confirmation> {
    const records = signed.map(({ bytes }) => bytes)
    const to = this.node.id
    for (const record of signed) this.records.put(record)
    await this.options.keep?.(this.records.all())
    return this.node.call('reach.records.publish', { records, waitMs, readmits }, { to })
  }
}
