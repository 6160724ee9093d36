/** Whom to dial and drop: a few members at random, and now and then one that was lost. */
import { sample } from '../protocol/chance.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { DAY } from '../protocol/limits.ts'
import { reasonOf, type Channel, type DialFailure, type PeerHint, type Target } from '../protocol/ports.ts'
import type { Catalog, Entry } from './catalog.ts'
import { Neighbour } from './neighbour.ts'
import type { Reconciler } from './reconciler.ts'

/** With as many again that choose this node, a random graph of this degree stays connected under heavy loss. */
const CHOSEN_NEIGHBOURS = 4
/** In ticks of a second: long enough for the others to be known and dialled. */
const SETTLE_TICKS = 5
const SECOND_TRY_MS = 500
const LOST_PEERS_KEPT = 16
const LOST_PEER_LIFE_MS = DAY
const REDIAL_LOST_EVERY_TICKS = 2
const CHANNELS_PER_PEER = 4

export interface NeighboursOptions {
  suspect(entry: Entry): void
  isSeed(id: string): boolean
}

export class Neighbours {
  readonly all = new Set<Neighbour>()
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly reconciler: Reconciler
  private readonly options: NeighboursOptions
  private readonly chores: Chores
  private readonly dialling = new Set<string>()
  /** Outlasts the catalog's leases, so that a partition of any length can heal even with its seeds gone. */
  private readonly lost = new Map<string, PeerHint & { since: number }>()
  /** Listed peers that this node has never reached. They may be fine, and merely out of its reach. */
  private readonly unreached = new WeakMap<Entry, string>()
  private ticks = 0

  constructor(node: NodeContext, catalog: Catalog, reconciler: Reconciler, options: NeighboursOptions) {
    this.node = node
    this.catalog = catalog
    this.reconciler = reconciler
    this.options = options
    this.chores = new Chores(node.clock)
    catalog.onChange((entry, before) => {
      const { addresses, left } = entry.manifest.body
      if (entry.listed || left) this.lost.delete(entry.id)
      else if (before) this.rememberLost({ id: entry.id, addresses })
    })
  }

  get isAlone(): boolean {
    return this.all.size === 0
  }

  get isDialling(): boolean {
    return this.dialling.size > 0
  }

  accept(channel: Channel, chosen = false): void {
    if (this.chores.stopped) return channel.close()
    const { id } = channel.peer
    const withSamePeer = [...this.all].filter((other) => other.id === id)
    if (withSamePeer.length >= CHANNELS_PER_PEER) withSamePeer[0]?.drop()
    const releaseContact = this.catalog.holdContact(id)
    const neighbour: Neighbour = new Neighbour(this.node, channel, chosen, this.reconciler, (onPurpose) => {
      this.all.delete(neighbour)
      releaseContact()
      if (!onPurpose) void this.checkOn(id)
    })
    this.all.add(neighbour)
    this.lost.delete(id)
  }

  async dial(target: Target): Promise<{ id: string } | DialFailure> {
    if (target.id) this.dialling.add(target.id)
    try {
      const channel = await this.node.network.open(target, 'catalog')
      this.accept(channel, true)
      return channel.peer
    } catch (error) {
      return reasonOf(error)
    } finally {
      if (target.id) this.dialling.delete(target.id)
    }
  }

  /** Dials a few of the hints that the catalog cannot vouch for. */
  meet(hints: PeerHint[]): void {
    const strangers = hints.filter(({ id }) => !this.catalog.get(id)?.listed && this.isFree(id))
    for (const hint of sample(this.node.random, strangers, CHOSEN_NEIGHBOURS)) void this.dial(hint)
  }

  rememberLost(peer: PeerHint): void {
    if (this.lost.size >= LOST_PEERS_KEPT) {
      // At random, so that a burst of losses leaves some of the older ones.
      for (const id of sample(this.node.random, this.lost.keys(), 1)) this.lost.delete(id)
    }
    this.lost.set(peer.id, { ...peer, since: this.node.clock.now() })
  }

  /** Redials a peer that has gone quiet, and tells the team if it cannot be reached. */
  async checkOn(id: string): Promise<void> {
    const entry = this.catalog.get(id)
    if (!entry || entry.manifest.body.left || entry.suspicion || !this.isFree(id)) return
    const { manifest } = entry
    const target = { id, addresses: manifest.body.addresses }
    let met = await this.dial(target)
    if (met === 'absent') {
      await new Promise<void>((resolve) => this.chores.after(SECOND_TRY_MS, resolve))
      met = this.isFree(id) ? await this.dial(target) : met
    }
    if (typeof met !== 'string' || this.chores.stopped || this.catalog.hasContact(id)) return
    if (entry.manifest === manifest) this.options.suspect(entry)
  }

  /** Checks on a peer that this node may never have met: once a run, or an unreachable one would refute for ever. */
  async tryStranger(entry: Entry): Promise<void> {
    this.unreached.set(entry, entry.manifest.body.incarnation)
    await this.checkOn(entry.id)
    if (this.catalog.hasContact(entry.id)) this.unreached.delete(entry)
  }

  isUnreached(entry: Entry): boolean {
    return this.unreached.get(entry) === entry.manifest.body.incarnation
  }

  tick(): void {
    for (const neighbour of this.all) neighbour.tick()
    const chosen = [...this.all].filter((neighbour) => neighbour.chosen)
    const ordinary = chosen.filter(({ id }) => !this.options.isSeed(id))
    this.topUp(CHOSEN_NEIGHBOURS - ordinary.length - this.dialling.size)
    this.dropSpare(chosen, ordinary)
    if (++this.ticks % REDIAL_LOST_EVERY_TICKS === 0) this.redialLost()
  }

  stop(): void {
    this.chores.stop()
    for (const neighbour of this.all) neighbour.drop()
  }

  private isFree(id: string): boolean {
    if (id === this.node.self.principal.id || this.dialling.has(id) || this.chores.stopped) return false
    for (const neighbour of this.all) if (neighbour.id === id) return false
    return true
  }

  private topUp(count: number): void {
    if (count <= 0) return
    const candidates = this.catalog
      .listed()
      .filter((entry) => !entry.suspicion && !this.isUnreached(entry) && this.isFree(entry.id))
    for (const entry of sample(this.node.random, candidates, count)) void this.tryStranger(entry)
  }

  /** Seeds go first, so that they do not end up holding the whole team. */
  private dropSpare(chosen: Neighbour[], ordinary: Neighbour[]): void {
    const settled = ordinary.filter(({ ticks }) => ticks >= SETTLE_TICKS)
    const kept = new Set(settled.slice(0, CHOSEN_NEIGHBOURS))
    const seen = new Set<string>()
    for (const neighbour of chosen.toReversed()) {
      const isSpare = seen.has(neighbour.id) || (kept.size === CHOSEN_NEIGHBOURS && !kept.has(neighbour))
      seen.add(neighbour.id)
      if (isSpare && neighbour.ticks >= SETTLE_TICKS) neighbour.drop()
    }
  }

  /** One at a time, in turn, so the cost is the same however many were lost. */
  private redialLost(): void {
    for (const peer of this.lost.values()) {
      if (!this.isFree(peer.id)) continue
      this.lost.delete(peer.id)
      if (this.node.clock.now() - peer.since > LOST_PEER_LIFE_MS) return
      this.lost.set(peer.id, peer)
      return void this.dial(peer)
    }
  }
}
