/**
 * Keeps the catalog equal to the neighbours'. Gossip carries each change once; what it misses is found by comparing a
 * hash of the whole catalog, then of its buckets, then the versions in the buckets that differ.
 */
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import type { openRecord, SignedRecord } from '../trust/signed-records.ts'
import { parcelSchema, type CatalogMessage, type Parcel } from './catalog-messages.ts'
import { BUCKETS, type Catalog, type Entry } from './catalog.ts'
import { News } from './news.ts'
import { isNewer, isOfManifest, versionOf, type Version } from './versions.ts'

/** How long one neighbour has to send a record that was asked of it, before others are asked too. */
const ANSWER_MS = SECOND
const VERSIONS_PER_MESSAGE = 2000
const RECORD_BYTES_PER_MESSAGE = limits.manifestBytes

const toVersion = (entry: Entry) => [entry.id, versionOf(entry)] as const

/** A neighbour, as far as reconciling needs one. */
export interface Counterpart {
  readonly id: string
  send(message: CatalogMessage): void
  /** A round has ended, so this node knows what the neighbour knew. */
  levelled(): void
}

export class Reconciler {
  readonly news: News<Counterpart>
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly open: typeof openRecord
  private readonly neighbours: () => Iterable<Counterpart>
  /** The versions that have been asked for since `askedSince`, and have not come. */
  private readonly asked = new Map<string, Version>()
  /** Each is reported once. */
  private readonly forgers = new WeakSet<Counterpart>()
  private askedSince = -Infinity

  constructor(node: NodeContext, catalog: Catalog, open: typeof openRecord, neighbours: () => Iterable<Counterpart>) {
    this.node = node
    this.catalog = catalog
    this.open = open
    this.neighbours = neighbours
    this.news = new News(node.clock, (news) => this.offer(news))
  }

  begin(neighbour: Counterpart): void {
    neighbour.send({ kind: 'summary', hash: this.summary() })
  }

  /** Neighbours are told directly too, since gossip needs a moment to start on a new connection. */
  spreadManifest(entry: Entry, { isRenewal = false } = {}): void {
    const parcel = this.parcelOf(entry)
    if (!isRenewal && !this.news.isCrowded) this.node.network.gossip(pack(parcel))
    this.news.countChange()
    for (const neighbour of this.neighbours()) neighbour.send({ kind: 'records', parcels: [parcel] })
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
  learn(parcel: Parcel, source?: Counterpart): void {
    this.asked.delete(parcel.id)
    const isWanted = !parcel.version || this.lacks(parcel.id, parcel.version)
    const outcome = isWanted ? this.take(parcel) : 'known'
    if (outcome === 'news') this.passOn(parcel.id, source)
    if (outcome !== 'unsound' || !parcel.manifest || !source || this.forgers.has(source)) return
    this.forgers.add(source)
    this.node.events.emit?.({ type: 'record.refused', peer: source.id, reason: 'forged' })
  }

  receive(neighbour: Counterpart, message: CatalogMessage): void {
    switch (message.kind) {
      case 'summary':
        if (message.hash === this.summary()) return this.endRound(neighbour)
        return neighbour.send({ kind: 'buckets', hashes: this.packHashes() })
      case 'buckets':
        return this.sendVersions(neighbour, message.hashes)
      case 'versions':
        return this.compareVersions(neighbour, message)
      case 'records':
        return message.parcels.forEach((parcel) => this.learn(parcel, neighbour))
      case 'want':
        this.sendRecords(
          neighbour,
          [...new Set(message.ids)].flatMap((id) => this.catalog.get(id) ?? [])
        )
        return message.last ? this.endRound(neighbour) : undefined
      case 'level':
        return neighbour.levelled()
      case 'bye':
    }
  }

  stop(): void {
    this.news.stop()
  }

  private passOn(id: string, source?: Counterpart): void {
    this.news.countChange()
    this.news.offerSoon(id, source)
  }

  private endRound(neighbour: Counterpart): void {
    neighbour.send({ kind: 'level' })
    neighbour.levelled()
  }

  private summary(): number {
    return this.catalog.bucketHashes.reduce((all, hash) => all ^ hash, 0)
  }

  private packHashes(): Buffer {
    const bytes = Buffer.alloc(4 * BUCKETS)
    this.catalog.bucketHashes.forEach((hash, bucket) => bytes.writeInt32BE(hash, 4 * bucket))
    return bytes
  }

  private sendVersions(neighbour: Counterpart, theirHashes: Uint8Array): void {
    const theirs = new DataView(theirHashes.buffer, theirHashes.byteOffset)
    const ours = this.catalog.bucketHashes
    const differing = [...ours.keys()].filter((bucket) => ours[bucket] !== theirs.getInt32(4 * bucket))
    let buckets: number[] = []
    let versions: Array<ReturnType<typeof toVersion>> = []
    for (const bucket of differing) {
      if (versions.length >= VERSIONS_PER_MESSAGE) {
        neighbour.send({ kind: 'versions', buckets, versions, last: false })
        buckets = []
        versions = []
      }
      buckets.push(bucket)
      for (const entry of this.catalog.inBucket(bucket)) versions.push(toVersion(entry))
    }
    neighbour.send({ kind: 'versions', buckets, versions, last: true })
  }

  private compareVersions(neighbour: Counterpart, message: Extract<CatalogMessage, { kind: 'versions' }>): void {
    if (message.buckets.length > 0) this.sendWhatIsLacked(neighbour, message.buckets, new Map(message.versions))
    const ids: string[] = []
    for (const [id, version] of message.versions) {
      const entry = this.catalog.get(id)
      if (entry && isOfManifest(version, entry.manifest.body)) {
        if (this.catalog.advance(entry, version)) this.passOn(id, neighbour)
        else if (!isNewer(versionOf(entry), version)) this.news.heldBy(id, neighbour)
      } else if (this.lacks(id, version) && (this.ask(id, version) || message.last)) ids.push(id)
    }
    if (ids.length > 0 || message.last) neighbour.send({ kind: 'want', ids, last: message.last })
  }

  private sendWhatIsLacked(neighbour: Counterpart, buckets: number[], theirs: Map<string, Version>): void {
    const [manifests, versions]: [Entry[], Entry[]] = [[], []]
    for (const entry of [...new Set(buckets)].flatMap((bucket) => this.catalog.inBucket(bucket))) {
      const version = theirs.get(entry.id)
      if (version && !isNewer(versionOf(entry), version)) continue
      if (version && isOfManifest(version, entry.manifest.body)) versions.push(entry)
      else manifests.push(entry)
    }
    this.sendRecords(neighbour, manifests)
    this.tellVersions(neighbour, versions)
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

  private offer(news: ReadonlyMap<string, Set<Counterpart>>): void {
    const entries = [...news.keys()].flatMap((id) => this.catalog.get(id) ?? [])
    for (const neighbour of this.neighbours()) {
      this.tellVersions(
        neighbour,
        entries.filter(({ id }) => !news.get(id)?.has(neighbour))
      )
    }
  }

  /** With no buckets they are compared with nothing. Each is taken as it is, or draws a `want` for its manifest. */
  private tellVersions(neighbour: Counterpart, entries: Entry[]): void {
    const versions = entries.map(toVersion)
    while (versions.length > 0) {
      neighbour.send({ kind: 'versions', buckets: [], versions: versions.splice(0, VERSIONS_PER_MESSAGE), last: false })
    }
  }

  private parcelOf(entry: Entry): Parcel {
    const { id, manifest, expiresAt } = entry
    return { id, version: versionOf(entry), leaseMs: expiresAt - this.node.clock.now(), manifest: manifest.bytes }
  }

  private sendRecords(neighbour: Counterpart, entries: Entry[]): void {
    let parcels: Parcel[] = []
    let bytes = 0
    for (const [index, entry] of entries.entries()) {
      parcels.push(this.parcelOf(entry))
      bytes += entry.manifest.bytes.length
      if (bytes < RECORD_BYTES_PER_MESSAGE && index < entries.length - 1) continue
      neighbour.send({ kind: 'records', parcels })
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
