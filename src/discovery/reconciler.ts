/**
 * Keeps the catalog equal to the neighbours'. Gossip carries each change once; what it misses is found by comparing a
 * hash of the whole catalog, then of its buckets, then the versions in the buckets that differ.
 */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import type { RecordBody } from '../protocol/records.ts'
import type { openRecord, SignedRecord } from '../trust/signed-records.ts'
import { BUCKETS, isNewer, LEASE_MS, recordVersion, subjectOf, versionOf } from './catalog.ts'
import type { Catalog, Entry, Version } from './catalog.ts'
import { News } from './news.ts'

/** How long one neighbour has to send a record that was asked of it, before others are asked too. */
const ANSWER_MS = SECOND
const VERSIONS_PER_MESSAGE = 2000
const RECORD_BYTES_PER_MESSAGE = limits.manifestBytes

const peerId = z.string().max(64)
const versionSchema = z.tuple([z.int(), z.string(), z.boolean()])
/** A node's records travel together, so that a newcomer never lists a node that is known to be gone. */
const parcelSchema = z.object({
  id: peerId,
  leaseMs: z.number(),
  /** Unproven. It spares checking the signatures of records that have been overtaken on their way. */
  version: versionSchema.optional(),
  manifest: bytesSchema.optional(),
  suspicion: bytesSchema.optional()
})

export const catalogMessageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('summary'), hash: z.int() }),
  z.object({ kind: z.literal('buckets'), hashes: bytesOf(4 * BUCKETS) }),
  z.object({
    kind: z.literal('versions'),
    buckets: z.array(z.int()).max(BUCKETS),
    versions: z.array(z.tuple([peerId, versionSchema])),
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

const toVersion = (entry: Entry): [string, [...Version]] => [entry.id, [...versionOf(entry)]]

export interface Partner {
  send(message: CatalogMessage): void
  /** A round has ended, so this node knows what the partner knew. */
  levelled(): void
}

export class Reconciler {
  readonly news: News<Partner>
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly open: typeof openRecord
  private readonly partners: () => Iterable<Partner>
  /** The versions that have been asked for since `askedSince`, and have not come. */
  private readonly asked = new Map<string, Version>()
  private askedSince = -Infinity

  constructor(node: NodeContext, catalog: Catalog, open: typeof openRecord, partners: () => Iterable<Partner>) {
    this.node = node
    this.catalog = catalog
    this.open = open
    this.partners = partners
    this.news = new News(node.clock, (news) => this.offer(news))
  }

  begin(partner: Partner): void {
    partner.send({ kind: 'summary', hash: this.summary() })
  }

  /** Neighbours are told directly too, since gossip needs a moment to start on a new connection. */
  broadcast(record: SignedRecord, { isRenewal = false } = {}): void {
    const { body, bytes } = record
    const parcel: Parcel = {
      id: subjectOf(record),
      leaseMs: LEASE_MS,
      version: [...recordVersion(body)],
      [body.kind]: bytes
    }
    if (!isRenewal && !this.news.isCrowded) this.node.network.gossip(pack(parcel))
    this.news.countChange()
    for (const partner of this.partners()) partner.send({ kind: 'records', parcels: [parcel] })
  }

  /** Returns whether gossip should pass it on. */
  hearGossip(message: Uint8Array): boolean {
    let parcel: Parcel
    try {
      parcel = parcelSchema.parse(unpack(message))
    } catch {
      return false
    }
    if (this.news.isCrowded) {
      this.learn(parcel)
      return false
    }
    const outcome = this.take(parcel)
    if (outcome === 'news') this.news.countChange()
    if (outcome !== 'unsound') this.news.leaveToGossip(parcel.id)
    return outcome !== 'unsound'
  }

  /** For records that gossip will not pass on. */
  learn(parcel: Parcel, source?: Partner): void {
    this.asked.delete(parcel.id)
    if ((parcel.version && !this.lacks(parcel.id, parcel.version)) || this.take(parcel) !== 'news') return
    this.news.countChange()
    this.news.offerSoon(parcel.id, source)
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
        return message.parcels.forEach((parcel) => this.learn(parcel, partner))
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
    this.news.stop()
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
      for (const entry of this.catalog.inBucket(bucket)) versions.push(toVersion(entry))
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
    const weLack = message.versions.filter(([id, version]) => this.lacks(id, version))
    for (const [id, version] of message.versions) {
      const entry = this.catalog.get(id)
      if (entry && !isNewer(versionOf(entry), version)) this.news.heldBy(id, partner)
    }
    this.sendRecords(partner, theyLack)
    const ids = weLack.filter(([id, version]) => this.ask(id, version) || message.last).map(([id]) => id)
    if (ids.length > 0 || message.last) partner.send({ kind: 'want', ids, last: message.last })
  }

  private lacks(id: string, version: Version): boolean {
    const entry = this.catalog.get(id)
    return !entry || isNewer(version, versionOf(entry))
  }

  /** Several neighbours offer the same news at once. Returns whether this one is the first. */
  private ask(id: string, version: Version): boolean {
    const now = this.node.clock.now()
    if (now - this.askedSince > ANSWER_MS || this.asked.size >= limits.catalogNodes) {
      this.asked.clear()
      this.askedSince = now
    }
    const earlier = this.asked.get(id)
    if (earlier && !isNewer(version, earlier)) return false
    this.asked.set(id, version)
    return true
  }

  /** Versions with no buckets are compared with nothing, so they only draw a `want`. */
  private offer(news: ReadonlyMap<string, Set<Partner>>): void {
    const entries = [...news.keys()].flatMap((id) => this.catalog.get(id) ?? [])
    for (const partner of this.partners()) {
      const versions = entries.filter(({ id }) => !news.get(id)?.has(partner)).map(toVersion)
      while (versions.length > 0) {
        partner.send({ kind: 'versions', buckets: [], versions: versions.splice(0, VERSIONS_PER_MESSAGE), last: false })
      }
    }
  }

  private sendRecords(partner: Partner, entries: Entry[]): void {
    let parcels: Parcel[] = []
    let bytes = 0
    for (const [index, entry] of entries.entries()) {
      const { id, manifest, suspicion, expiresAt } = entry
      parcels.push({
        id,
        version: [...versionOf(entry)],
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
