/**
 * Keeps the catalog equal to the neighbours'. Gossip carries each change once; what it misses is found by comparing a
 * hash of the whole catalog, then of its buckets, then the versions in the buckets that differ.
 */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { Chores } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits } from '../protocol/limits.ts'
import type { RecordBody } from '../protocol/records.ts'
import type { openRecord, SignedRecord } from '../trust/signed-records.ts'
import { BUCKETS, isNewer, LEASE_MS, subjectOf, versionOf, type Catalog, type Entry, type Version } from './catalog.ts'

/** News that gossip has not brought by then is passed on by reconciling. */
const SPREAD_AFTER_MS = 250
const VERSIONS_PER_MESSAGE = 2000
const RECORD_BYTES_PER_MESSAGE = limits.manifestBytes

const peerId = z.string().max(64)
/** A node's records travel together, so that a newcomer never lists a node that is known to be gone. */
const parcelSchema = z.object({
  id: peerId,
  leaseMs: z.number(),
  manifest: bytesSchema.optional(),
  suspicion: bytesSchema.optional()
})

export const catalogMessageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('summary'), hash: z.int() }),
  z.object({ kind: z.literal('buckets'), hashes: bytesOf(4 * BUCKETS) }),
  z.object({
    kind: z.literal('versions'),
    buckets: z.array(z.int()).max(BUCKETS),
    versions: z.array(z.tuple([peerId, z.tuple([z.int(), z.string(), z.boolean()])])),
    last: z.boolean()
  }),
  z.object({ kind: z.literal('records'), parcels: z.array(parcelSchema) }),
  z.object({ kind: z.literal('want'), ids: z.array(peerId), last: z.boolean() }),
  /** The sender has nothing more to tell in this round. */
  z.object({ kind: z.literal('level') }),
  /** The sender drops this neighbour on purpose. */
  z.object({ kind: z.literal('bye') })
])

export type CatalogMessage = z.infer<typeof catalogMessageSchema>
type Parcel = z.infer<typeof parcelSchema>
type RecordOf<Kind> = SignedRecord<Extract<RecordBody, { kind: Kind }>>

export interface Partner {
  send(message: CatalogMessage): void
  /** A round has ended, so this node knows what the partner knew. */
  levelled(): void
}

export class Reconciler {
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly open: typeof openRecord
  private readonly partners: () => Iterable<Partner>
  private readonly chores: Chores
  private readonly unspread = new Set<string>()
  private isSpreadDue = false

  constructor(node: NodeContext, catalog: Catalog, open: typeof openRecord, partners: () => Iterable<Partner>) {
    this.node = node
    this.catalog = catalog
    this.open = open
    this.partners = partners
    this.chores = new Chores(node.clock)
  }

  begin(partner: Partner): void {
    partner.send({ kind: 'summary', hash: this.summary() })
  }

  /** Neighbours are told directly too, since gossip needs a moment to start on a new connection. */
  broadcast(record: SignedRecord): void {
    const parcel: Parcel = { id: subjectOf(record), leaseMs: LEASE_MS, [record.body.kind]: record.bytes }
    this.node.network.gossip(pack(parcel))
    for (const partner of this.partners()) partner.send({ kind: 'records', parcels: [parcel] })
  }

  hearGossip(message: Uint8Array): boolean {
    let parcel: Parcel
    try {
      parcel = parcelSchema.parse(unpack(message))
    } catch {
      return false
    }
    const isSound = this.take(parcel) !== 'unsound'
    if (isSound) this.unspread.delete(parcel.id)
    return isSound
  }

  /** For records that came by any way but gossip. */
  learn(parcel: Parcel): void {
    if (this.take(parcel) !== 'news') return
    this.unspread.add(parcel.id)
    if (this.isSpreadDue) return
    this.isSpreadDue = true
    this.chores.after(SPREAD_AFTER_MS, () => {
      this.isSpreadDue = false
      if (this.unspread.size > 0) for (const partner of this.partners()) this.begin(partner)
      this.unspread.clear()
    })
  }

  receive(partner: Partner, message: CatalogMessage): void {
    switch (message.kind) {
      case 'summary':
        if (message.hash === this.summary()) return this.endRound(partner)
        return partner.send({ kind: 'buckets', hashes: this.packHashes() })
      case 'buckets':
        return this.sendVersions(partner, message.hashes)
      case 'versions':
        return this.compareVersions(partner, message)
      case 'records':
        return message.parcels.forEach((parcel) => this.learn(parcel))
      case 'want':
        this.sendRecords(
          partner,
          [...new Set(message.ids)].flatMap((id) => this.catalog.get(id) ?? [])
        )
        return message.last ? this.endRound(partner) : undefined
      case 'level':
        return partner.levelled()
      case 'bye':
    }
  }

  stop(): void {
    this.chores.stop()
  }

  private endRound(partner: Partner): void {
    partner.send({ kind: 'level' })
    partner.levelled()
  }

  private summary(): number {
    return this.catalog.bucketHashes.reduce((all, hash) => all ^ hash, 0)
  }

  private packHashes(): Buffer {
    const bytes = Buffer.alloc(4 * BUCKETS)
    this.catalog.bucketHashes.forEach((hash, bucket) => bytes.writeInt32BE(hash, 4 * bucket))
    return bytes
  }

  private sendVersions(partner: Partner, theirHashes: Uint8Array): void {
    const theirs = new DataView(theirHashes.buffer, theirHashes.byteOffset)
    const ours = this.catalog.bucketHashes
    const differing = [...ours.keys()].filter((bucket) => ours[bucket] !== theirs.getInt32(4 * bucket))
    let buckets: number[] = []
    let versions: Array<[string, [...Version]]> = []
    for (const bucket of differing) {
      if (versions.length >= VERSIONS_PER_MESSAGE) {
        partner.send({ kind: 'versions', buckets, versions, last: false })
        buckets = []
        versions = []
      }
      buckets.push(bucket)
      for (const entry of this.catalog.inBucket(bucket)) versions.push([entry.id, [...versionOf(entry)]])
    }
    partner.send({ kind: 'versions', buckets, versions, last: true })
  }

  private compareVersions(partner: Partner, message: Extract<CatalogMessage, { kind: 'versions' }>): void {
    const theirs = new Map(message.versions)
    const ours = [...new Set(message.buckets)].flatMap((bucket) => this.catalog.inBucket(bucket))
    const theyLack = ours.filter((entry) => {
      const version = theirs.get(entry.id)
      return !version || isNewer(versionOf(entry), version)
    })
    const weLack = message.versions.filter(([id, version]) => {
      const entry = this.catalog.get(id)
      return !entry || isNewer(version, versionOf(entry))
    })
    this.sendRecords(partner, theyLack)
    partner.send({ kind: 'want', ids: weLack.map(([id]) => id), last: message.last })
  }

  private sendRecords(partner: Partner, entries: Entry[]): void {
    let parcels: Parcel[] = []
    let bytes = 0
    for (const [index, { id, manifest, suspicion, expiresAt }] of entries.entries()) {
      parcels.push({
        id,
        leaseMs: expiresAt - this.node.clock.now(),
        manifest: manifest.bytes,
        suspicion: suspicion?.bytes
      })
      bytes += manifest.bytes.length + (suspicion?.bytes.length ?? 0)
      if (bytes < RECORD_BYTES_PER_MESSAGE && index < entries.length - 1) continue
      partner.send({ kind: 'records', parcels })
      parcels = []
      bytes = 0
    }
  }

  private take(parcel: Parcel): 'news' | 'known' | 'unsound' {
    const manifest = this.openPart(parcel, 'manifest')
    const suspicion = this.openPart(parcel, 'suspicion')
    if ((parcel.manifest && !manifest) || (parcel.suspicion && !suspicion)) return 'unsound'
    if (manifest) return this.catalog.add(manifest, parcel.leaseMs, suspicion) ? 'news' : 'known'
    if (suspicion) return this.catalog.suspect(suspicion) ? 'news' : 'known'
    return 'unsound'
  }

  private openPart<Kind extends RecordBody['kind']>(parcel: Parcel, kind: Kind): RecordOf<Kind> | undefined {
    const bytes = parcel[kind]
    if (!bytes) return undefined
    // Most records arrive more than once, and comparing bytes is far cheaper than checking three signatures.
    const held = this.catalog.get(parcel.id)?.[kind]
    const record = held && Buffer.compare(held.bytes, bytes) === 0 ? held : this.open(bytes)
    if (record?.body.kind !== kind || subjectOf(record) !== parcel.id) return undefined
    return record.author.team === this.node.self.principal.team ? (record as RecordOf<Kind>) : undefined
  }
}
