/** All that this node keeps and does for one partner. */
import type { Publisher } from '../delivery/fan-out/publisher.ts'
import type { Tally } from '../delivery/fan-out/tally.ts'
import type { Jobs } from '../delivery/providing/jobs.ts'
import type { Catalog } from '../discovery/catalog.ts'
import { pack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { PartnerRefusal } from '../protocol/events.ts'
import { limits, MINUTE, SECOND } from '../protocol/limits.ts'
import type { Channel, PeerHint } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { TokenBucket } from '../protocol/token-bucket.ts'
import type { ExchangeOptions } from '../trust/record-exchange.ts'
import type { BorderWire } from './border-wire.ts'
import { Contacts } from './contacts.ts'
import { Conversation, type ConversationHost, type ConversationListener } from './conversation.ts'
import type { CrossingHost } from './crossings.ts'
import { EarlyEvents } from './early-events.ts'
import { Lookout, type LookoutHost } from './lookout.ts'
import { OwnManifest } from './own-manifest.ts'
import { PartnerNodes, type PartnerNodesHost } from './partner-nodes.ts'
import { offeredTo, takenFrom } from './partner-records.ts'
import type { Partner } from './partners.ts'
import { GRANT } from './records.ts'
import { isEmpty } from './share.ts'
import { Showcase, type Exhibit, type ShowcaseHost } from './showcase.ts'
import type { Teammates } from './teammates.ts'
import { Workload, type WorkloadHost } from './workload.ts'

/** The parts of a node that are made after federation is. */
export interface LateParts {
  jobs: Jobs
  publisher: Publisher
  tally: Tally
  teammates: Teammates
  /** Some call that waits may now be sent, or refused. */
  wake(): void
}

export interface RelationHost extends PartnerNodesHost {
  catalog: Catalog
  parts: LateParts
  /** Resolves once this node has joined its own team. */
  joined: Promise<void>
  /** It stays up, so it keeps in touch with partners whatever it provides. */
  isKeeper: boolean
  republish(): void
}

const NOTHING = { capabilities: new Set<string>(), events: new Set<string>() }

export class Relation implements ConversationHost, CrossingHost, LookoutHost, ShowcaseHost, WorkloadHost {
  partner: Partner
  readonly node: NodeContext
  readonly catalog: Catalog
  readonly partners: RelationHost['partners']
  readonly own: OwnManifest
  readonly nodes: PartnerNodes
  readonly contacts: Contacts
  readonly lookout: Lookout
  readonly showcase: Showcase
  readonly workload: Workload
  readonly offers: ExchangeOptions['offers']
  readonly takes: ExchangeOptions['takes']
  readonly costlyMessages: TokenBucket
  readonly keyLookups: TokenBucket
  readonly conversations = new Set<Conversation>()
  readonly wires = new Set<BorderWire>()
  unreadBytes = 0
  private readonly host: RelationHost
  /** Until the partner has first been met, or has failed to be. */
  private early: EarlyEvents | undefined = new EarlyEvents()

  constructor(host: RelationHost, partner: Partner) {
    const { node, catalog } = host
    const { channels, keyLookupsPerSecond } = limits.partner
    this.host = host
    this.node = node
    this.catalog = catalog
    this.partners = host.partners
    this.partner = partner
    this.own = new OwnManifest(node, catalog)
    this.nodes = new PartnerNodes(host, partner.id)
    this.contacts = new Contacts(node, partner.id)
    this.lookout = new Lookout(this)
    this.showcase = new Showcase(this)
    this.workload = new Workload(this)
    this.offers = offeredTo(partner.id, node.roster.own)
    this.takes = takenFrom(partner.id, node)
    this.costlyMessages = new TokenBucket({ calls: 4 * channels, perMs: MINUTE }, node.clock.now())
    this.keyLookups = new TokenBucket({ calls: keyLookupsPerSecond, perMs: SECOND }, node.clock.now())
    if (!isEmpty(this.own.share(partner))) host.republish()
  }

  get jobs(): Jobs {
    return this.host.parts.jobs
  }

  get joined(): Promise<void> {
    return this.host.joined
  }

  get hasRoom(): boolean {
    return this.conversations.size + this.wires.size < limits.partner.channels
  }

  /** The partner knows of this node in any case. Any other stays unknown to it until it wants something there. */
  get isPublic(): boolean {
    return this.host.isKeeper || !isEmpty(this.own.share(this.partner))
  }

  readonly isTeammate = (peer: string): boolean => this.catalog.get(peer) !== undefined

  update(partner: Partner): void {
    const shown = () => {
      const { offers, events } = this.own.share(this.partner)
      return pack([offers, events])
    }
    const [before, credential, { events }] = [shown(), this.own.credential(this.partner), this.partner.granted]
    this.partner = partner
    const opensOthers = Buffer.compare(credential, this.own.credential(partner)) !== 0
    if (opensOthers || !before.equals(shown())) this.host.republish()
    // A subscriber judges an event by the credential in the handshake, where the new name was still sealed.
    if (opensOthers && [...partner.granted.events].some((event) => !events.has(event))) this.node.network.hangUp()
    this.nodes.review()
    this.workload.review()
    this.showcase.onGrant()
    this.lookout.retryNow()
    this.host.parts.wake()
  }

  /** This node may have come to want something of the partner, whose publishers must then be able to find it. */
  onOwnManifest(): void {
    if (!this.isPublic) return
    this.lookout.want()
    for (const conversation of this.conversations) conversation.tellAddresses()
  }

  /** The partner has dialled this node. */
  welcome(channel: Channel): void {
    const guest: Conversation = this.begin(channel, { ended: () => this.showcase.leave(guest) }, true)
    void this.joined.then(() => this.conversations.has(guest) && this.showcase.welcome(guest))
  }

  converse(channel: Channel, listener: ConversationListener): Conversation {
    return this.begin(channel, listener, this.isPublic)
  }

  publish(event: string, value: Uint8Array): void {
    if (!this.partner.granted.events.has(event)) return
    this.early?.hold(event, value, this.host.parts.tally)
    this.lookout.want()
  }

  met(hint: PeerHint): void {
    if (this.contacts.remember(hint)) this.lookout.retryNow()
  }

  askTeam(): Promise<PeerHint[]> {
    return this.host.parts.teammates.contactsOf(this.partner)
  }

  manifestOf(teammate: string): Promise<Exhibit | undefined> {
    return this.host.parts.teammates.manifestOf(teammate, this.partner)
  }

  onOutcome(): void {
    const { publisher, tally } = this.host.parts
    this.early?.release(this.nodes.listed(), publisher, tally)
    this.early = undefined
    this.host.parts.wake()
  }

  refuse(caller: Principal, reason: PartnerRefusal, about?: { capability: string }): void {
    this.node.events.emit?.({ type: 'partner.refused', partner: this.partner.name, caller, reason, ...about })
  }

  /** Ends all its work. Its channels stay until `hangUp`, to carry the refusals. */
  async end(): Promise<void> {
    this.partner = { ...this.partner, granted: NOTHING, received: undefined }
    this.nodes.unlistAll()
    this.workload.review()
    await this.stop()
  }

  async stop(): Promise<void> {
    this.lookout.stop()
    this.showcase.stop()
    this.early?.release([], this.host.parts.publisher, this.host.parts.tally)
    await this.contacts.stop()
  }

  hangUp(): void {
    for (const conversation of this.conversations) conversation.end()
    for (const wire of this.wires) wire.expel()
  }

  private begin(channel: Channel, listener: ConversationListener, tellsAddresses: boolean): Conversation {
    const conversation = new Conversation(this, channel, listener)
    // Ahead of any manifest, so that the partner never judges one by an older grant.
    const grant = this.node.roster.own.latest(GRANT.kind, this.partner.id)
    if (grant) conversation.send({ kind: 'team-records', records: [grant.bytes] })
    if (tellsAddresses) conversation.tellAddresses()
    return conversation
  }
}
