/** Whom to dial and drop: this node's successor, a few members at random, and now and then one that was lost. */
import { sample } from '../protocol/chance.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import {
  isInconclusive,
  reasonOf,
  type Channel,
  type DialFailure,
  type PeerHint,
  type Target
} from '../protocol/ports.ts'
import type { Catalog, Entry } from './catalog.ts'
import { LostPeers } from './lost-peers.ts'
import { Neighbour } from './neighbour.ts'
import type { Reconciler } from './reconciler.ts'
import { Successor } from './successor.ts'
import { Unreached } from './unreached.ts'

/** They make the paths between members short. As many again choose this node. */
const RANDOM_NEIGHBOURS = 3
const HINTS_DIALLED = 4
/** In ticks of a second: long enough for the others to be known and dialled. */
const SETTLE_TICKS = 5
const SECOND_TRY_MS = 500
/** A node that is itself running late dials a silent peer up to this many times. */
const MOST_TRIES = 3
const REDIAL_LOST_EVERY_TICKS = 2
/** One connection across a partition heals it, so in a larger team about this many members redial at a time. */
const REDIALLERS = 12
/** Handshakes are dear, and a split costs every node neighbours at once. One that has a few adds the rest at leisure. */
const LEISURE_TICKS = 4
const CHANNELS_PER_PEER = 4

type Meeting = { id: string } | DialFailure

export interface NeighboursOptions {
  /** With `atOnce`, this node does not wait for a refutation. */
  suspect(entry: Entry, atOnce: boolean): void
  isSeed(id: string): boolean
  /** For a peer that was dialled by its ID. A seed's refusal is reported with its address. */
  dialFailed(reason: DialFailure): void
}

export class Neighbours {
  readonly all = new Set<Neighbour>()
  readonly lost: LostPeers
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly reconciler: Reconciler
  private readonly options: NeighboursOptions
  private readonly chores: Chores
  private readonly successor: Successor
  private readonly dials = new Map<string, Promise<Meeting>>()
  private readonly checking = new Set<string>()
  private readonly unreached = new Unreached()
  /** Spares a node with nobody left to choose from searching its catalog at each tick. */
  private mayHaveCandidates = true
  private ticks = 0

  constructor(node: NodeContext, catalog: Catalog, reconciler: Reconciler, options: NeighboursOptions) {
    this.node = node
    this.catalog = catalog
    this.reconciler = reconciler
    this.options = options
    this.chores = new Chores(node.clock)
    this.lost = new LostPeers(node)
    this.successor = new Successor(node.self.principal.id, catalog, (entry) => this.isEligible(entry))
    catalog.onChange((entry, before) => {
      const { addresses, left } = entry.manifest.body
      if (entry.listed || left) this.lost.forget(entry.id)
      else if (before) this.lost.remember({ id: entry.id, addresses })
      this.unreached.follow(entry)
      this.consider(entry)
      if (before && !entry.listed) for (const doubted of this.unreached.doubtHearsay()) this.consider(doubted)
    })
  }

  get isAlone(): boolean {
    return this.all.size === 0
  }

  get isDialling(): boolean {
    return this.dials.size > 0
  }

  accept(channel: Channel, chosen = false): void {
    if (this.chores.stopped) return channel.close()
    const { id } = channel.peer
    const withSamePeer = [...this.all].filter((other) => other.id === id)
    if (withSamePeer.length >= CHANNELS_PER_PEER) withSamePeer[0]?.drop()
    const releaseContact = this.catalog.holdContact(id)
    const neighbour: Neighbour = new Neighbour(this.node, channel, chosen, this.reconciler, (onPurpose) => {
      this.all.delete(neighbour)
      this.mayHaveCandidates = true
      releaseContact()
      const entry = this.catalog.get(id)
      if (entry && !onPurpose) void this.checkOn(entry)
    })
    this.all.add(neighbour)
    this.lost.forget(id)
    const entry = this.catalog.get(id)
    if (entry && this.unreached.delete(entry)) this.successor.consider(entry)
  }

  /** Dials of one peer that overlap are one dial. */
  dial(target: Target): Promise<Meeting> {
    const { id } = target
    if (id === undefined) return this.open(target)
    const meeting = this.dials.get(id) ?? this.open(target).finally(() => this.dials.delete(id))
    this.dials.set(id, meeting)
    return meeting
  }

  /** Dials a few of the hints that the catalog cannot vouch for. */
  meet(hints: PeerHint[]): void {
    if (this.chores.stopped) return
    const strangers = hints.filter(({ id }) => !this.catalog.get(id)?.listed && !this.has(id) && !this.dials.has(id))
    for (const hint of sample(this.node.random, strangers, HINTS_DIALLED)) void this.dial(hint)
  }

  /** Dials a peer unless it is a neighbour, and tells the team if it cannot be reached. */
  async checkOn(entry: Entry): Promise<void> {
    const { id, manifest, beat } = entry
    if (!this.isEligible(entry) || this.has(id) || this.checking.has(id) || this.chores.stopped) return
    const peer = { id, addresses: manifest.body.addresses }
    this.checking.add(id)
    const met = await this.dialPatiently(peer)
    this.checking.delete(id)
    if (this.has(id) || this.chores.stopped) return
    this.mayHaveCandidates = true
    if (entry.manifest !== manifest || entry.beat !== beat) return
    const failure = this.unreached.add(entry)
    if (failure === 'known') return
    // Silence may be the fault of one path, and then the refutation comes by another, as it has for one in doubt.
    this.options.suspect(entry, (!isInconclusive(met) && failure === 'news') || this.isAlone)
    if (entry.suspected) this.lost.remember(peer)
  }

  isUnreached(entry: Entry): boolean {
    return this.unreached.has(entry)
  }

  /** Whether this node should now redial what the whole team has lost. `shares` multiplies those who do. */
  drawsRedial(shares = 1): boolean {
    return this.isAlone || this.node.random.fraction() * this.catalog.listedCount < shares * REDIALLERS
  }

  tick(): void {
    for (const neighbour of this.all) neighbour.tick()
    const successor = this.successor.find()
    if (successor) void this.checkOn(successor)
    const optional = this.dropDuplicates().filter(({ id }) => id !== successor?.id)
    // Seeds do not count, so that they do not end up holding the whole team.
    const random = optional.filter(({ id }) => !this.options.isSeed(id))
    const missing = RANDOM_NEIGHBOURS - random.length - [...this.checking].filter((id) => id !== successor?.id).length
    if (this.all.size < RANDOM_NEIGHBOURS || random.length < optional.length) this.topUp(missing)
    else if (missing > 0 && this.node.random.fraction() * LEISURE_TICKS < 1) this.topUp(1)
    const kept = random.filter(isSettled).slice(0, RANDOM_NEIGHBOURS)
    if (kept.length === RANDOM_NEIGHBOURS) {
      for (const neighbour of optional) if (isSettled(neighbour) && !kept.includes(neighbour)) neighbour.drop()
    }
    const isRedialDue = ++this.ticks % REDIAL_LOST_EVERY_TICKS === 0 && this.drawsRedial()
    if (isRedialDue) void this.lost.redialOne((peer) => this.dial(peer))
  }

  stop(): void {
    this.chores.stop()
    for (const neighbour of this.all) neighbour.drop()
  }

  private consider(entry: Entry): void {
    this.mayHaveCandidates ||= entry.listed
    this.successor.consider(entry)
  }

  private has(id: string): boolean {
    if (!this.catalog.hasContact(id)) return false
    for (const neighbour of this.all) if (neighbour.id === id) return true
    return false
  }

  private isEligible(entry: Entry): boolean {
    const isTrusted = !entry.suspected || this.has(entry.id)
    return entry.listed && isTrusted && !this.isUnreached(entry) && entry.id !== this.node.self.principal.id
  }

  private async open(target: Target): Promise<Meeting> {
    try {
      const channel = await this.node.network.open(target, 'catalog')
      this.accept(channel, true)
      return channel.peer
    } catch (error) {
      if (target.id !== undefined) this.options.dialFailed(reasonOf(error))
      return reasonOf(error)
    }
  }

  private async dialPatiently(target: PeerHint): Promise<Meeting> {
    for (let tries = 1; ; tries++) {
      const [startedAt, wasUnderWay] = [this.node.clock.now(), this.dials.has(target.id)]
      const met = await this.dial(target)
      // A refusal may come from a peer that is restarting, or from a dial that was under way to an older address.
      const isDoubtful = tries === 1 && (met === 'absent' || wasUnderWay)
      const mayBeOwnFault = met === 'silent' && tries < MOST_TRIES && this.catalog.lateness.wasLateSince(startedAt)
      if (typeof met !== 'string' || !(isDoubtful || mayBeOwnFault)) return met
      await new Promise<void>((resolve) => this.chores.after(SECOND_TRY_MS, resolve))
      if (this.has(target.id)) return target
    }
  }

  private topUp(count: number): void {
    if (count <= 0 || !this.mayHaveCandidates) return
    const candidates = this.catalog
      .listed()
      .filter((entry) => this.isEligible(entry) && !this.checking.has(entry.id) && !this.has(entry.id))
    this.mayHaveCandidates = candidates.length > count
    for (const entry of sample(this.node.random, candidates, count)) void this.checkOn(entry)
  }

  /** A seed may also be met by its ID. Returns the chosen neighbours that remain, oldest first. */
  private dropDuplicates(): Neighbour[] {
    const newest = new Map<string, Neighbour>()
    for (const neighbour of this.all) {
      if (!neighbour.chosen) continue
      newest.get(neighbour.id)?.drop()
      newest.set(neighbour.id, neighbour)
    }
    return [...newest.values()]
  }
}

function isSettled({ ticks }: Neighbour): boolean {
  return ticks >= SETTLE_TICKS
}
