/**
 * Keeps the catalog equal to the neighbours'. Gossip carries each change once; what it misses is found by comparing a
 * hash of the whole catalog, then of its buckets, then the versions in the buckets that differ.
 */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import type { openRecord, SignedRecord } from '../trust/signed-records.ts'
import { BUCKETS, type Catalog, type Entry } from './catalog.ts'
import { News } from './news.ts'
import { isNewer, isOfManifest, versionListSchema, versionOf, versionSchema, type Version } from './versions.ts'

/** How long one neighbour has to send a record that was asked of it, before others are asked too. */
const ANSWER_MS = SECOND
const VERSIONS_PER_MESSAGE = 2000
const RECORD_BYTES_PER_MESSAGE = limits.manifestBytes

const peerId = z.string().max(64)
/** A manifest travels with its version, so that a newcomer never lists a node that is known to be gone. */
const parcelSchema = z.object({
  id: peerId,
  leaseMs: z.number(),
  /** It also spares checking the signature of a manifest that has been overtaken on its way. */
  version: versionSchema.optional(),
  manifest: bytesSchema.optional()
})

export const catalogMessageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('summary'), hash: z.int() }),
  z.object({ kind: z.literal('buckets'), hashes: bytesOf(4 * BUCKETS) }),
  z.object({
    kind: z.literal('versions'),
    buckets: z.array(z.int()).max(BUCKETS),
    versions: versionListSchema,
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

const toVersion = (entry: Entry) => [entry.id, versionOf(entry)] as const

export interface Partner {
  readonly id: string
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
  /** Each is reported once. */
  private readonly forgers = new WeakSet<Partner>()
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
  spreadManifest(entry: Entry, { isRenewal = false } = {}): void {
    const parcel = this.parcelOf(entry)
    if (!isRenewal && !this.news.isCrowded) this.node.network.gossip(pack(parcel))
    this.news.countChange()
    for (const partner of this.partners()) partner.send({ kind: 'records', parcels: [parcel] })
  }

  /** For a suspicion or a refutation. */
  spreadVersion(entry: Entry): void {
    if (!this.news.isCrowded) this.node.network.gossip(pack({ id: entry.id, leaseMs: 0, version: versionOf(entry) }))
    this.passOn(entry.id)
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
    if (outcome !== 'unsound' && this.isHeld(parcel)) this.news.leaveToGossip(parcel.id)
    return outcome !== 'unsound'
  }

  /** For records that gossip will not pass on. */
  learn(parcel: Parcel, source?: Partner): void {
    this.asked.delete(parcel.id)
    const isWanted = !parcel.version || this.lacks(parcel.id, parcel.version)
    const outcome = isWanted ? this.take(parcel) : 'known'
    if (outcome === 'news') this.passOn(parcel.id, source)
    if (outcome !== 'unsound' || !parcel.manifest || !source || this.forgers.has(source)) return
    this.forgers.add(source)
    this.node.events.emit?.({ type: 'record.refused', peer: source.id, reason: 'forged' })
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

  private passOn(id: string, source?: Partner): void {
    this.news.countChange()
    this.news.offerSoon(id, source)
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
    let versions: Array<ReturnType<typeof toVersion>> = []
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
    if (message.buckets.length > 0) this.sendWhatIsLacked(partner, message.buckets, new Map(message.versions))
    const ids: string[] = []
    for (const [id, version] of message.versions) {
      const entry = this.catalog.get(id)
      if (entry && isOfManifest(version, entry.manifest.body)) {
        if (this.catalog.advance(entry, version)) this.passOn(id, partner)
        else if (!isNewer(versionOf(entry), version)) this.news.heldBy(id, partner)
      } else if (this.lacks(id, version) && (this.ask(id, version) || message.last)) ids.push(id)
    }
    if (ids.length > 0 || message.last) partner.send({ kind: 'want', ids, last: message.last })
  }

  private sendWhatIsLacked(partner: Partner, buckets: number[], theirs: Map<string, Version>): void {
    const [manifests, versions]: [Entry[], Entry[]] = [[], []]
    for (const entry of [...new Set(buckets)].flatMap((bucket) => this.catalog.inBucket(bucket))) {
      const version = theirs.get(entry.id)
      if (version && !isNewer(versionOf(entry), version)) continue
      if (version && isOfManifest(version, entry.manifest.body)) versions.push(entry)
      else manifests.push(entry)
    }
    this.sendRecords(partner, manifests)
    this.tellVersions(partner, versions)
  }

  /** Gossip may bring a version that has been overtaken, such as a suspicion that this node has just refuted. */
  private isHeld({ id, version }: Parcel): boolean {
    const entry = this.catalog.get(id)
    return !entry || !version || !isNewer(versionOf(entry), version)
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

  private offer(news: ReadonlyMap<string, Set<Partner>>): void {
    const entries = [...news.keys()].flatMap((id) => this.catalog.get(id) ?? [])
    for (const partner of this.partners()) {
      this.tellVersions(
        partner,
        entries.filter(({ id }) => !news.get(id)?.has(partner))
      )
    }
  }

  /** With no buckets they are compared with nothing. Each is taken as it is, or draws a `want` for its manifest. */
  private tellVersions(partner: Partner, entries: Entry[]): void {
    const versions = entries.map(toVersion)
    while (versions.length > 0) {
      partner.send({ kind: 'versions', buckets: [], versions: versions.splice(0, VERSIONS_PER_MESSAGE), last: false })
    }
  }

  private parcelOf(entry: Entry): Parcel {
    const { id, manifest, expiresAt } = entry
    return { id, version: versionOf(entry), leaseMs: expiresAt - this.node.clock.now(), manifest: manifest.bytes }
  }

  private sendRecords(partner: Partner, entries: Entry[]): void {
    let parcels: Parcel[] = []
    let bytes = 0
    for (const [index, entry] of entries.entries()) {
      parcels.push(this.parcelOf(entry))
      bytes += entry.manifest.bytes.length
      if (bytes < RECORD_BYTES_PER_MESSAGE && index < entries.length - 1) continue
      partner.send({ kind: 'records', parcels })
      parcels = []
      bytes = 0
    }
  }

  private take({ id, leaseMs, version, manifest: bytes }: Parcel): 'news' | 'known' | 'unsound' {
    const entry = this.catalog.get(id)
    if (!bytes) {
      if (!entry || !version) return 'unsound'
      if (this.catalog.advance(entry, version)) return 'news'
      // One that comes before its manifest is dropped, and returns with it by reconciling.
      return this.lacks(id, version) ? 'unsound' : 'known'
    }
    const manifest = this.openManifest(id, bytes, entry?.manifest)
    if (!manifest) return 'unsound'
    return this.catalog.add(manifest, leaseMs, version) ? 'news' : 'known'
  }

  private openManifest(id: string, bytes: Uint8Array, held?: SignedRecord): typeof held {
    // Most records arrive more than once, and comparing bytes is far cheaper than checking three signatures.
    const record = held && Buffer.compare(held.bytes, bytes) === 0 ? held : this.open(bytes)
    return record?.author.id === id && record.author.team === this.node.self.principal.team ? record : undefined
  }
}
