/** Joins the parts of discovery, and runs their shared tick. */
import { sample } from '../protocol/chance.ts'
import { Chores, until } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { libraryError, type ReachError } from '../protocol/errors.ts'
import { SECOND } from '../protocol/limits.ts'
import { namesOf } from '../protocol/offers.ts'
import type { DialFailure, PeerHint } from '../protocol/ports.ts'
import type { openRecord } from '../trust/signed-records.ts'
import { Advertiser } from './advertiser.ts'
import { CatalogArchive } from './catalog-archive.ts'
import { Catalog, type Entry } from './catalog.ts'
import { DIAL_EXPLANATIONS } from './dial-failures.ts'
import { Neighbours } from './neighbours.ts'
import { Presence, type PresenceOptions } from './presence.ts'
import { Reconciler } from './reconciler.ts'
import { Seeds } from './seeds.ts'

/** A node whose seeds are silent starts anyway, and joins when it can. */
const JOIN_WAIT_MS = 2 * SECOND
/** Once one seed has answered, how long the others get to show that they belong to another team. */
const OTHER_SEEDS_WAIT_MS = 200
const MEET_LOCALS_EVERY_MS = 3 * SECOND
/** How many nodes of its home a starting node dials, and how long they have before it tries more. */
const FIRST_LOCALS = 2
const FIRST_LOCALS_WAIT_MS = 500
const REMEMBERED_PEERS = 16
/** Advertising takes several handshakes, and a whole team sees itself double at once. About this many go at each tick. */
const ADVERTISERS = 4
/** A newcomer that is one too many refuses the instance that runs, too, for the moment until it has given up. */
const SURPLUS_REFUSALS_BELIEVED = 3

export interface DiscoveryOptions extends Omit<PresenceOptions, 'published'> {
  seeds: string[]
  openRecord: typeof openRecord
  meetLocals: ((self: PeerHint, isKnown: (id: string) => boolean) => Promise<PeerHint[]>) | undefined
}

export class Discovery {
  readonly catalog: Catalog
  readonly presence: Presence
  readonly reconciler: Reconciler
  readonly neighbours: Neighbours
  private readonly node: NodeContext
  private readonly options: DiscoveryOptions
  private readonly chores: Chores
  private readonly archive: CatalogArchive
  private readonly seeds: Seeds
  private readonly advertiser: Advertiser
  private hasExpired = false
  private hasJoined = false
  /** How often this node has been called an instance too many, since it last had a neighbour. */
  private surplusRefusals = 0
  private remembered: PeerHint[] = []
  /** The nodes of its home that it had not heard of at its last look. */
  private strangers = new Set<string>()
  /** The team's size when this node last advertised. The DHT's nearest peers change as the team grows. */
  private advertisedAmong = 0

  constructor(node: NodeContext, options: DiscoveryOptions) {
    this.node = node
    this.options = options
    this.chores = new Chores(node.clock)
    this.catalog = new Catalog(node)
    this.archive = new CatalogArchive(node, this.catalog)
    this.reconciler = new Reconciler(node, this.catalog, options.openRecord, () => this.neighbours.all)
    this.neighbours = new Neighbours(node, this.catalog, this.reconciler, {
      suspect: (entry, atOnce) => this.suspect(entry, atOnce),
      isSeed: (id) => this.seeds.isSeed(id),
      dialFailed: (reason) => this.onDialFailed(reason)
    })
    this.seeds = new Seeds(node, this.catalog, this.neighbours, options.seeds)
    this.advertiser = new Advertiser(node, () => options.offers().flatMap(namesOf))
    this.presence = new Presence(node, this.catalog, {
      ...options,
      published: (own, change) => {
        if (change === 'beat') return this.reconciler.spreadVersion(own)
        this.reconciler.spreadManifest(own, { isRenewal: change === 'renewal' })
        this.advertiser.advertiseNew()
      }
    })
  }

  async load(): Promise<void> {
    await this.presence.load()
    this.remembered = sample(this.node.random, await this.archive.load(), REMEMBERED_PEERS)
  }

  /** Resolves once a first neighbour has told what it knows, or there is none to wait for. */
  async join(): Promise<void> {
    const { neighbours, seeds } = this
    const reportLater = seeds.onRefused
    let refusal: ReachError | undefined
    seeds.onRefused = (error) => (refusal ??= error)

    this.presence.publish()
    seeds.tick()
    const locals = await this.readLocals()
    for (const peer of this.remembered) neighbours.lost.remember(peer)
    await this.meetFirst(locals)
    await until(this.node.clock, JOIN_WAIT_MS, () => {
      if (refusal) return true
      // A seed of another team must be refused, even if a local or remembered peer answers first.
      if (seeds.isDialling && !seeds.hasAnswered) return false
      return neighbours.isAlone ? !neighbours.isDialling : [...neighbours.all].some(({ isLevel }) => isLevel)
    })
    if (seeds.hasAnswered) await until(this.node.clock, OTHER_SEEDS_WAIT_MS, () => !seeds.isDialling)
    if (neighbours.isAlone && this.surplusRefusals > 0) refusal ??= this.surplusError()
    if (refusal) {
      // Those who answered have listed this node already.
      this.presence.leave()
      throw refusal
    }

    seeds.onRefused = reportLater
    this.hasJoined = true
    this.chores.every(SECOND, () => this.tick())
    if (this.options.meetLocals) this.chores.every(MEET_LOCALS_EVERY_MS, () => void this.meetLocals())
  }

  /** Why each seed has brought no peers. Empty unless this node is alone. */
  seedFaults(): string[] {
    return this.neighbours.isAlone ? this.seeds.describeFailures() : []
  }

  /** For error messages. Empty unless this node is alone. */
  describeIsolation(): string {
    if (this.hasExpired) return this.describeExpiry()
    if (!this.neighbours.isAlone) return ''
    if (this.node.membership.exclusion) return this.node.membership.exclusion.message
    const { teamName } = this.node.self
    const failures = this.seedFaults()
    if (failures.length > 0) return `This node has reached no other member of "${teamName}": ${failures.join('; ')}.`
    if (this.catalog.size > 1) return `No other member of "${teamName}" is within reach now.`
    return `This node has met no other member of "${teamName}". One on another machine needs \`bootstrap\` and an invite.`
  }

  async stop(): Promise<void> {
    for (const part of [this.chores, this.presence, this.advertiser, this.neighbours, this.reconciler, this.catalog]) {
      part.stop()
    }
    await this.archive.stop()
  }

  private describeExpiry(): string {
    const { agent, expiresAt } = this.node.self.principal
    const advice = `Start it with a new one from \`reach invite ${agent}\`.`
    return `This node's invite expired at ${new Date(expiresAt).toISOString()}, so its team refuses it. ${advice}`
  }

  private onDialFailed(reason: DialFailure): void {
    this.node.membership.onDialFailed(reason)
    if (reason !== 'surplus' || !this.neighbours.isAlone) return
    if (++this.surplusRefusals === SURPLUS_REFUSALS_BELIEVED && this.hasJoined)
      this.node.events.problem(this.surplusError())
  }

  private surplusError(): ReachError {
    return libraryError('TOO_MANY_INSTANCES', `A member of "${this.node.self.teamName}" ${DIAL_EXPLANATIONS.surplus}.`)
  }

  private tick(): void {
    this.catalog.lateness.tick(SECOND)
    const hadExpired = this.hasExpired
    this.hasExpired = this.node.self.principal.expiresAt <= this.node.clock.date()
    if (this.hasExpired && !hadExpired) this.node.events.problem(libraryError('INVALID_INVITE', this.describeExpiry()))
    this.seeds.tick()
    this.neighbours.tick()
    if (!this.neighbours.isAlone) this.surplusRefusals = 0
    if (this.neighbours.isAlone) this.advertisedAmong = 0
    else if (this.catalog.size > 2 * this.advertisedAmong && this.drawsAdvertising()) {
      this.advertisedAmong = this.catalog.size
      this.advertiser.renewAll()
    }
  }

  private drawsAdvertising(): boolean {
    return this.advertisedAmong === 0 || this.node.random.fraction() * this.catalog.size < ADVERTISERS
  }

  /** Each neighbour costs a handshake and a round of reconciling, and one is enough to join by. */
  private async meetFirst(locals: PeerHint[]): Promise<void> {
    const { neighbours, remembered } = this
    if (locals.length > FIRST_LOCALS) {
      neighbours.meet(sample(this.node.random, locals, FIRST_LOCALS))
      neighbours.meet(remembered.filter(({ id }) => !locals.some((local) => local.id === id)))
      await until(this.node.clock, FIRST_LOCALS_WAIT_MS, () => !neighbours.isAlone || !neighbours.isDialling)
      if (!neighbours.isAlone) return
    }
    neighbours.meet(locals)
    neighbours.meet(remembered)
  }

  /** A newcomer dials by itself, and is soon heard of. Otherwise a whole home would dial each command as it starts. */
  private async meetLocals(): Promise<void> {
    const locals = await this.readLocals()
    this.neighbours.meet(this.neighbours.isAlone ? locals : locals.filter(({ id }) => this.strangers.has(id)))
    this.strangers = new Set(locals.map(({ id }) => id))
  }

  private async readLocals(): Promise<PeerHint[]> {
    const { network, self } = this.node
    const locals = await this.options.meetLocals?.(
      { id: self.principal.id, addresses: network.addresses() },
      (id) => this.catalog.get(id)?.listed === true
    )
    return locals ?? []
  }

  private suspect(entry: Entry, atOnce: boolean): void {
    const { sequence, incarnation } = entry.manifest.body
    const isNews = this.catalog.advance(entry, [sequence, incarnation, entry.beat, entry.proof, true], { atOnce })
    if (isNews) this.reconciler.spreadVersion(entry)
  }
}
