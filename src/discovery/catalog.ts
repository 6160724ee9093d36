/** What this node knows of its team: the latest manifest of each node, and whether to believe that it is there. */
import { Chores } from '../protocol/chores.ts'
import { sha256 } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { HOUR, limits, SECOND } from '../protocol/limits.ts'
import type { Manifest, RecordBody, Suspicion } from '../protocol/records.ts'
import type { SignedRecord } from '../trust/signed-records.ts'

export const LEASE_MS = HOUR
/** Nodes expire a record moments apart. Refusing the end of a lease keeps them from handing it back and forth. */
const SHORTEST_LEASE_MS = 10 * SECOND
/** Time for a live node to refute a suspicion before anyone acts on it. */
const REFUTATION_MS = 3 * SECOND
/** When a partition heals, a whole team refutes at once. While refutations keep coming, the rest get more turns. */
const BACKLOG = { suspicions: 8, turns: 5 }
const EXPIRY_SWEEP_MS = 5 * SECOND
export const BUCKETS = 128

export interface Entry {
  readonly id: string
  manifest: SignedRecord<Manifest>
  suspicion: SignedRecord<Suspicion> | undefined
  /** The suspicion has stood long enough to act on. */
  doubted: boolean
  /** Shown by `find`, and given work. */
  listed: boolean
  /** On this node's monotonic clock. */
  expiresAt: number
}

export type Version = readonly [sequence: number, incarnation: string, suspected: boolean]

export function versionOf({ manifest: { body }, suspicion }: Entry): Version {
  return [body.sequence, body.incarnation, suspicion !== undefined]
}

export function recordVersion(body: RecordBody): Version {
  return [body.sequence, body.incarnation, body.kind === 'suspicion']
}

export function subjectOf({ author, body }: SignedRecord): string {
  return body.kind === 'suspicion' ? body.subject : author.id
}

export function isNewer(a: Version, b: Version): boolean {
  return a[0] === b[0] ? (a[1] === b[1] ? a[2] && !b[2] : a[1] > b[1]) : a[0] > b[0]
}

/** The end of a peer ID is as good as random. */
function bucketOf(id: string): number {
  return (id.charCodeAt(id.length - 1) * 31 + id.charCodeAt(id.length - 2) * 7 + id.charCodeAt(id.length - 3)) % BUCKETS
}

const recordHashes = new WeakMap<SignedRecord, number>()

/** Of the version and not of the bytes, since any member's suspicion of a manifest is as good as another's. */
function hashOf(record: SignedRecord): number {
  const hash =
    recordHashes.get(record) ?? sha256([subjectOf(record), ...recordVersion(record.body)].join()).readInt32BE()
  recordHashes.set(record, hash)
  return hash
}

/** `before` is the manifest that was listed until this change, if any. */
export type CatalogListener = (entry: Entry, before: Manifest | undefined) => void

export class Catalog {
  /** Equal in two catalogs that hold the same versions. */
  readonly bucketHashes = new Int32Array(BUCKETS)
  /** Hears of records about this node that it did not just make. They never enter the catalog. */
  onRecordOfSelf: (body: RecordBody) => void = () => {}
  size = 0
  listedCount = 0

  private readonly node: NodeContext
  private readonly chores: Chores
  private readonly buckets = Array.from({ length: BUCKETS }, () => new Map<string, Entry>())
  private readonly contacts = new Map<string, number>()
  private readonly listeners: CatalogListener[] = []
  /** Those that are suspected, and have time left to refute it. */
  private readonly accused = new Set<Entry>()
  private refutedAt = -Infinity
  private bytes = 0
  private nextExpiry = Infinity

  constructor(node: NodeContext) {
    this.node = node
    this.chores = new Chores(node.clock)
    this.chores.every(EXPIRY_SWEEP_MS, () => this.expire())
  }

  get(id: string): Entry | undefined {
    return this.buckets[bucketOf(id)]?.get(id)
  }

  inBucket(bucket: number): Entry[] {
    return [...(this.buckets[bucket]?.values() ?? [])]
  }

  *all(): IterableIterator<Entry> {
    for (const bucket of this.buckets) yield* bucket.values()
  }

  listed(): Entry[] {
    return [...this.all()].filter((entry) => entry.listed)
  }

  /** A removed entry is reported too, and is by then no longer what `get` returns. */
  onChange(listener: CatalogListener): void {
    this.listeners.push(listener)
  }

  /**
   * Takes a teammate's records, whose signatures have been checked, and returns whether they were news. A node that
   * comes with a suspicion is not listed for the time that it has to refute it, unless it was listed already.
   */
  add(manifest: SignedRecord<Manifest>, leaseMs: number, suspicion?: SignedRecord<Suspicion>): boolean {
    const { author, body } = manifest
    const known = this.get(author.id)
    const isNews = !known || isNewer(recordVersion(body), versionOf(known))
    if (!isNews) return suspicion !== undefined && this.suspect(suspicion)
    if (author.id === this.node.self.principal.id) {
      this.onRecordOfSelf(body)
      return false
    }
    const inviteLeftMs = author.expiresAt - this.node.clock.date()
    if (inviteLeftMs <= 0 || !(leaseMs >= SHORTEST_LEASE_MS) || !this.makeRoom(manifest, known)) return false
    const standing = !known?.listed && suspicion && this.concerns(suspicion, body) ? suspicion : undefined
    this.put(manifest, Math.min(leaseMs, LEASE_MS, inviteLeftMs), standing)
    if (suspicion) this.suspect(suspicion)
    return true
  }

  /** Returns whether it was news. One that comes before its manifest is dropped, and returns with it by reconciling. */
  suspect(suspicion: SignedRecord<Suspicion>, { atOnce = false } = {}): boolean {
    const entry = this.get(suspicion.body.subject)
    if (!entry || entry.suspicion || !this.concerns(suspicion, entry.manifest.body)) return false
    if (entry.id === this.node.self.principal.id) {
      this.onRecordOfSelf(suspicion.body)
      return false
    }
    this.tally(entry, -1)
    entry.suspicion = suspicion
    this.tally(entry, 1)
    entry.doubted = atOnce
    this.announce(entry)
    if (!atOnce) this.awaitRefutation(entry, BACKLOG.turns)
    return true
  }

  put(manifest: SignedRecord<Manifest>, leaseMs: number, suspicion?: SignedRecord<Suspicion>): void {
    const { id } = manifest.author
    const expiresAt = this.node.clock.now() + leaseMs
    const known = this.get(id)
    const before = known?.listed ? known.manifest.body : undefined
    const fresh = { manifest, suspicion, doubted: suspicion !== undefined, expiresAt }
    if (known?.suspicion) this.refutedAt = this.node.clock.now()
    if (known) this.tally(known, -1)
    const entry = known ? Object.assign(known, fresh) : { id, ...fresh, listed: false }
    this.buckets[bucketOf(id)]!.set(id, entry)
    this.tally(entry, 1)
    this.nextExpiry = Math.min(this.nextExpiry, expiresAt)
    this.announce(entry, before)
  }

  /** Marks a peer that this node hears from directly, which no suspicion overrides. Returns the undoing. */
  holdContact(id: string): () => void {
    const count = (change: number) => {
      const total = (this.contacts.get(id) ?? 0) + change
      if (total > 0) this.contacts.set(id, total)
      else this.contacts.delete(id)
      const entry = this.get(id)
      if (entry && entry.listed !== this.shouldList(entry)) this.announce(entry)
    }
    count(1)
    return () => count(-1)
  }

  hasContact(id: string): boolean {
    return this.contacts.has(id)
  }

  stop(): void {
    this.chores.stop()
  }

  private awaitRefutation(entry: Entry, turns: number): void {
    const { suspicion } = entry
    this.accused.add(entry)
    this.chores.after(REFUTATION_MS, () => {
      if (entry.suspicion !== suspicion || this.get(entry.id) !== entry) return
      const areRefuting = this.node.clock.now() - this.refutedAt < 2 * REFUTATION_MS
      if (turns > 1 && areRefuting && this.accused.size >= BACKLOG.suspicions) {
        return this.awaitRefutation(entry, turns - 1)
      }
      this.accused.delete(entry)
      entry.doubted = true
      this.announce(entry)
    })
  }

  private concerns({ author, body }: SignedRecord<Suspicion>, { sequence, incarnation, left }: Manifest): boolean {
    const isOfManifest = body.sequence === sequence && body.incarnation === incarnation
    return isOfManifest && !left && author.expiresAt > this.node.clock.date()
  }

  private shouldList(entry: Entry): boolean {
    return this.get(entry.id) === entry && !entry.manifest.body.left && (!entry.doubted || this.contacts.has(entry.id))
  }

  private announce(entry: Entry, before = entry.listed ? entry.manifest.body : undefined): void {
    const wasListed = entry.listed
    entry.listed = this.shouldList(entry)
    this.listedCount += Number(entry.listed) - Number(wasListed)
    for (const listener of this.listeners) listener(entry, wasListed ? before : undefined)
    if (entry.listed === wasListed || entry.id === this.node.self.principal.id) return
    const type = entry.listed ? 'peer.listed' : 'peer.unlisted'
    this.node.events.emit?.({ type, peer: entry.id, agent: entry.manifest.author.agent })
  }

  private tally(entry: Entry, sign: 1 | -1): void {
    this.bucketHashes[bucketOf(entry.id)]! ^= hashOf(entry.suspicion ?? entry.manifest)
    this.size += sign
    if (sign < 0) this.accused.delete(entry)
    this.bytes += sign * entry.manifest.bytes.length
  }

  /** A full catalog gives up the departed first, and then refuses newcomers. */
  private makeRoom(record: SignedRecord, known: Entry | undefined): boolean {
    const growth = record.bytes.length - (known?.manifest.bytes.length ?? 0)
    const fits = () => (known || this.size < limits.catalogNodes) && this.bytes + growth <= limits.catalogBytes
    if (fits()) return true
    for (const entry of this.all()) {
      if (fits()) break
      if (!entry.listed && entry !== known && entry.id !== this.node.self.principal.id) this.remove(entry)
    }
    return fits()
  }

  private remove(entry: Entry): void {
    this.tally(entry, -1)
    this.buckets[bucketOf(entry.id)]!.delete(entry.id)
    this.announce(entry)
  }

  private expire(): void {
    const now = this.node.clock.now()
    if (now < this.nextExpiry) return
    this.nextExpiry = Infinity
    for (const entry of this.all()) {
      if (entry.expiresAt > now) this.nextExpiry = Math.min(this.nextExpiry, entry.expiresAt)
      else if (entry.id !== this.node.self.principal.id) this.remove(entry)
    }
  }
}
