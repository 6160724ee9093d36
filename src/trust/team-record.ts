/** What a team's key says, such as a revocation. Of the records with one kind and name, only the latest counts. */
import { z } from 'zod'
import { digestOf, pack, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import { lineageOf, openSeal, seal, sealedSchema, type Lineage, type TeamKey } from './team-key.ts'

/** Nodes store and pass on every kind, known or not. The schema judges a body when it is signed, and when it is read. */
export interface RecordKind<Body> {
  readonly kind: string
  readonly schema: z.ZodType<Body>
}

const contentSchema = z.object({
  kind: z.string().regex(/^[a-z-]{1,32}$/),
  name: z.string().min(1).max(256),
  version: z.int().min(0),
  /** Null where the record takes back an earlier one. */
  body: z.unknown()
})

export type RecordContent = z.infer<typeof contentSchema>

export interface TeamRecord extends Readonly<RecordContent> {
  readonly lineage: Lineage
  readonly digest: string
  readonly bytes: Uint8Array
}

export function signTeamRecord(key: TeamKey, content: RecordContent): TeamRecord {
  const packed = pack(contentSchema.parse(content))
  return decode(new Uint8Array(pack([seal(key, 'team-record', packed), packed])))
}

/** Checks no signature, which is the costly part, and is wasted on a record that is no news. */
export function readTeamRecord(bytes: Uint8Array): TeamRecord | undefined {
  try {
    // A copy, since the record outlives the network buffer that it came in.
    return bytes.length > limits.teamRecordBytes ? undefined : decode(new Uint8Array(bytes))
  } catch {
    return undefined
  }
}

export function isGenuine({ bytes }: TeamRecord): boolean {
  const [given, content] = sealedSchema.parse(unpack(bytes))
  try {
    openSeal(given, 'team-record', content)
    return true
  } catch {
    return false
  }
}

/** A later key outranks any version, so that nothing signed with a stolen key can stand in its successor's way. */
export function supersedes(record: TeamRecord, other: TeamRecord): boolean {
  if (record.lineage.length !== other.lineage.length) return record.lineage.length > other.lineage.length
  return record.version === other.version ? record.digest > other.digest : record.version > other.version
}

function decode(bytes: Uint8Array): TeamRecord {
  const [given, content] = sealedSchema.parse(unpack(bytes))
  // Of what is signed alone, or a member could make news of an old record by packing it another way.
  const digest = digestOf(Buffer.concat([given.signature, content]))
  const plain = new Uint8Array(pack([given, content]))
  return { ...contentSchema.parse(unpack(content)), lineage: lineageOf(given), digest, bytes: plain }
}
