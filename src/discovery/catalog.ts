/** What this node knows of its team: the latest manifest of each node, and whether to believe that it is there. */
import { Chores } from '../protocol/chores.ts'
import { sha256 } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { HOUR, limits, SECOND } from '../protocol/limits.ts'
import type { Manifest } from '../protocol/records.ts'
import type { SignedRecord } from '../trust/signed-records.ts'
import { Accusations } from './accusations.ts'
import { ContactCounts } from './contact-counts.ts'
import { InviteQuota } from './invite-quota.ts'
import { Lateness } from './lateness.ts'
import { isProven } from './pulse.ts'
import { firstVersion, isNewer, isOfManifest, versionOf, type Version } from './versions.ts'

export const LEASE_MS = HOUR
/** Nodes expire a record moments apart. Refusing the end of a lease keeps them from handing it back and forth. */
const SHORTEST_LEASE_MS = 10 * SECOND
const EXPIRY_SWEEP_MS = 5 * SECOND
export const BUCKETS = 128

export interface Entry {
  readonly id: string
  manifest: SignedRecord
  /** How many suspicions of this manifest its node has refuted, and the proof of that. */
  beat: number
  proof: string
  /** Since that beat, some member has lost the node and could not redial it. */
  suspected: boolean
  /** The suspicion has stood long enough to act on. */
  doubted: boolean
  /** Shown by `find`, and given work. */
  listed: boolean
  /** On this node's monotonic clock. */
  expiresAt: number
}

/** The end of a peer ID is as good as random. */
function bucketOf(id: string): number {
  return (id.charCodeAt(id.length - 1) * 31 + id.charCodeAt(id.length - 2) * 7 + id.charCodeAt(id.length - 3)) % BUCKETS
}

const manifestHashes = new WeakMap<SignedRecord, number>()

function hashOf({ id, manifest, beat, suspected }: Entry): number {
  let hash = manifestHashes.get(manifest)
  if (hash === undefined) {
    hash = sha256(`${id} ${manifest.body.sequence} ${manifest.body.incarnation}`).readInt32BE() | 1
    manifestHashes.set(manifest, hash)
  }
  // Products of odd numbers lose no bits. The shift keeps the last bit from being the same for all.
  return Math.imul(hash, 4 * beat + 2 * Number(suspected) + 1) >> 1
}

/** `before` is the manifest that was listed until this change, if any. */
export type CatalogListener = (entry: Entry, before: Manifest | undefined) => void

/** It crashed, froze or was cut off, as far as this node can tell. */
export const isLost = ({ listed, doubted, manifest }: Entry) => !listed && doubted && !manifest.body.left

export class Catalog {
  /** Equal in two catalogs that hold the same versions. */
  readonly bucketHashes = new Int32Array(BUCKETS)
  readonly lateness: Lateness
  readonly quota = new InviteQuota()
  /** Hears of manifests with this node's key that it did not just make. They never enter the catalog. */
  onManifestOfSelf: (body: Manifest) => void = () => {}
  onSuspicionOfSelf: () => void = () => {}
  size = 0
  listedCount = 0

  private readonly node: NodeContext
  private readonly chores: Chores
  private readonly buckets = Array.from({ length: BUCKETS }, () => new Map<string, Entry>())
  private readonly contacts = new ContactCounts((id) => {
    const entry = this.get(id)
    if (entry && entry.listed !== this.shouldList(entry)) this.announce(entry)
  })
  private readonly listeners: CatalogListener[] = []
  private readonly accusations: Accusations<Entry>
  private bytes = 0
  private nextExpiry = Infinity

  constructor(node: NodeContext) {
    this.node = node
    this.chores = new Chores(node.clock)
    this.lateness = new Lateness(node.clock)
    this.accusations = new Accusations(node.clock, this.lateness, (entry) => {
      entry.doubted = true
      this.announce(entry)
    })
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

  /** Takes a teammate's manifest, whose signature has been checked, and returns whether it or `version` was news. */
  add(manifest: SignedRecord, leaseMs: number, version?: Version): boolean {
    const { author, body } = manifest
    const known = this.get(author.id)
    const isNews = !known || isNewer(firstVersion(body), versionOf(known))
    if (!isNews) return version !== undefined && this.advance(known, version)
    if (author.id === this.node.self.principal.id) {
      this.onManifestOfSelf(body)
      return false
    }
    if (this.node.roster.barOn(author) || !this.quota.mayHold(manifest, known?.manifest)) return false
    const inviteLeftMs = author.expiresAt - this.node.clock.date()
    if (inviteLeftMs <= 0 || !(leaseMs >= SHORTEST_LEASE_MS) || !this.makeRoom(manifest, known)) return false
    this.put(manifest, Math.min(leaseMs, LEASE_MS, inviteLeftMs), version)
    return true
  }

  /** Takes a suspicion or a refutation of the manifest that is held, and returns whether it was news. */
  advance(entry: Entry, version: Version, { atOnce = false } = {}): boolean {
    if (this.get(entry.id) !== entry || !this.follows(entry, version)) return false
    const isOwn = entry.id === this.node.self.principal.id
    if (isOwn && version[4]) {
      this.onSuspicionOfSelf()
      return false
    }
    this.tally(entry, -1)
    this.setLife(entry, version, atOnce)
    this.tally(entry, 1)
    if (!isOwn) this.announce(entry)
    return true
  }

  put(manifest: SignedRecord, leaseMs: number, version?: Version): void {
    const { id } = manifest.author
    const expiresAt = this.node.clock.now() + leaseMs
    const known = this.get(id)
    const before = known?.listed ? known.manifest.body : undefined
    if (known) this.tally(known, -1)
    const entry = known ?? {
      id,
      manifest,
      beat: 0,
      proof: '',
      suspected: false,
      doubted: false,
      listed: false,
      expiresAt
    }
    entry.manifest = manifest
    entry.expiresAt = expiresAt
    this.setLife(entry, firstVersion(manifest.body))
    if (version && this.follows(entry, version)) this.setLife(entry, version)
    this.buckets[bucketOf(id)]!.set(id, entry)
    this.tally(entry, 1)
    this.nextExpiry = Math.min(this.nextExpiry, expiresAt)
    this.announce(entry, before)
  }

  /** Marks a peer that this node hears from directly, which no suspicion overrides. Returns the undoing. */
  holdContact(id: string): () => void {
    return this.contacts.hold(id)
  }

  hasContact(id: string): boolean {
    return this.contacts.has(id)
  }

  remove(entry: Entry): void {
    this.tally(entry, -1)
    this.accusations.drop(entry)
    this.buckets[bucketOf(entry.id)]!.delete(entry.id)
    this.announce(entry)
  }

  stop(): void {
    this.chores.stop()
    this.accusations.stop()
  }

  private follows(entry: Entry, version: Version): boolean {
    const { body } = entry.manifest
    return isOfManifest(version, body) && !body.left && isNewer(version, versionOf(entry)) && isProven(version, entry)
  }

  /** A node that comes with a suspicion is not listed for the time that it has to refute it, unless it was already. */
  private setLife(entry: Entry, [, , beat, proof, suspected]: Version, atOnce = false): void {
    if (entry.suspected) this.accusations.refute(entry)
    if (beat !== entry.beat) entry.proof = proof
    entry.beat = beat
    entry.suspected = suspected
    entry.doubted = suspected && (atOnce || !entry.listed)
    if (suspected && !entry.doubted) this.accusations.raise(entry)
  }

  private shouldList(entry: Entry): boolean {
    if (this.get(entry.id) !== entry || entry.manifest.body.left) return false
    if (entry.doubted && !this.contacts.has(entry.id)) return false
    return entry.id === this.node.self.principal.id || this.quota.mayList(entry)
  }

  private announce(entry: Entry, before = entry.listed ? entry.manifest.body : undefined): void {
    const wasListed = entry.listed
    entry.listed = this.shouldList(entry)
    this.listedCount += Number(entry.listed) - Number(wasListed)
    if (entry.listed !== wasListed && this.get(entry.id) === entry) this.quota.countListing(entry)
    for (const listener of this.listeners) listener(entry, wasListed ? before : undefined)
    if (wasListed) for (const next of this.quota.released()) this.announce(next)
    if (entry.listed === wasListed || entry.id === this.node.self.principal.id) return
    const type = entry.listed ? 'peer.listed' : 'peer.unlisted'
    const { agent } = entry.manifest.author
    this.node.events.emit?.({ type, peer: entry.id, agent, ...(isLost(entry) && { lost: true }) })
  }

  private tally(entry: Entry, sign: 1 | -1): void {
    this.bucketHashes[bucketOf(entry.id)]! ^= hashOf(entry)
    this.size += sign
    this.quota.count(entry, sign)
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
