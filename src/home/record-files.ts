/**
 * A home's copy of a team's records, a file for each. Every node that starts in the home brings them to the team, so a
 * change that was made while no node was up is not lost.
 */
import { readFile, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { digestOf } from '../protocol/codec.ts'
import { readTeamRecord, supersedes, type TeamRecord } from '../trust/team-record.ts'
import { namesIn, unlessMissing, writePrivateFile } from './files.ts'

const RECORD_FILE = /^[0-9a-f]{32}-[0-9a-f]{32}$/

/** Named for its content too, so that two commands at once never overwrite each other. */
const subjectOf = ({ kind, name }: Pick<TeamRecord, 'kind' | 'name'>) => digestOf(`${kind}/${name}`)
const fileOf = (record: TeamRecord) => `${subjectOf(record)}-${record.digest}`

export class RecordFiles {
  private readonly folder: string

  constructor(folder: string) {
    this.folder = folder
  }

  /** All of them, or those with one kind and name. */
  async read(subject?: Pick<TeamRecord, 'kind' | 'name'>): Promise<Uint8Array[]> {
    const records: Uint8Array[] = []
    const prefix = subject ? subjectOf(subject) : ''
    for (const file of (await this.list()).filter((name) => name.startsWith(prefix))) {
      const bytes = await this.readOne(file)
      if (bytes) records.push(bytes)
    }
    return records
  }

  /** Removes the files that these replace. */
  async keep(records: TeamRecord[]): Promise<void> {
    const files = new Set(await this.list())
    const latest = new Map(records.map((record) => [subjectOf(record), record]))
    for (const record of records) {
      const file = fileOf(record)
      if (!files.delete(file)) await writePrivateFile(join(this.folder, file), record.bytes, { replace: true })
    }
    for (const file of files) {
      const record = latest.get(file.split('-')[0]!)
      const other = record && readTeamRecord((await this.readOne(file)) ?? new Uint8Array())
      if (other && supersedes(record, other)) await rm(join(this.folder, file), { force: true })
    }
  }

  /** A node with an invite and a folder of its own may have no home that it can read. */
  private async list(): Promise<string[]> {
    return (await namesIn(this.folder)).filter((file) => RECORD_FILE.test(file))
  }

  /** Nothing if another command has just replaced it. */
  private readOne(file: string): Promise<Uint8Array | undefined> {
    return unlessMissing(readFile(join(this.folder, file)))
  }
}
