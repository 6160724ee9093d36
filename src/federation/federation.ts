/** What the rest of a node asks about other teams. With no partner, each answer is quick and nothing runs. */
import type { Job } from '../delivery/providing/job.ts'
import { Wire, type WireListener } from '../delivery/wire.ts'
import type { Discovery } from '../discovery/discovery.ts'
import { Chores, until } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { Failure } from '../protocol/failure.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import { partnerIn } from '../protocol/names.ts'
import type { Channel, Protocol, Target } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import type { openCredential } from '../trust/credentials.ts'
import { openRecord } from '../trust/signed-records.ts'
import { BorderWire } from './border-wire.ts'
import { callingCrossing, providingCrossing } from './crossings.ts'
import { JointDirectory } from './joint-directory.ts'
import { explainAbsence, explainStranger, isDenied } from './outlook.ts'
import type { Partners } from './partners.ts'
import { Relation, type LateParts, type RelationHost } from './relation.ts'
import { DENIED } from './workload.ts'

/** How long a search waits for partners that it has yet to meet. */
const MEET_WITHIN_MS = 3 * SECOND
/** Time for the refusals of a removed partner's tasks to be synced and sent. */
const FAREWELL_MS = SECOND

export interface FederationOptions {
  isKeeper: boolean
  openCredential: typeof openCredential
  parts(): LateParts
}

export class Federation {
  readonly directory: JointDirectory
  readonly relations = new Map<string, Relation>()
  private readonly node: NodeContext
  private readonly partners: Partners
  private readonly host: RelationHost
  private readonly chores: Chores
  /** The names of partners that have been called, perhaps before they were added. */
  private readonly wanted = new Set<string>()
  private readonly parting = new Set<Relation>()
  private onJoined!: () => void

  constructor(node: NodeContext, discovery: Discovery, partners: Partners, options: FederationOptions) {
    const { catalog } = discovery
    const { id: self, team } = node.self.principal
    this.node = node
    this.partners = partners
    this.chores = new Chores(node.clock)
    this.directory = new JointDirectory(catalog, this.relations, (capability) => this.want(capability))
    this.host = {
      node,
      catalog,
      partners,
      isKeeper: options.isKeeper,
      joined: new Promise((resolve) => (this.onJoined = resolve)),
      get parts() {
        return options.parts()
      },
      republish: () => catalog.get(self) && discovery.presence.changed(),
      openForUs: (bytes) => openRecord(bytes, options.openCredential, team),
      onNode: (entry, before) => {
        const { author, body } = entry.manifest
        if (entry.listed)
          this.relations.get(author.team)?.contacts.remember({ id: entry.id, addresses: body.addresses })
        this.directory.announce(entry, before)
      }
    }
    partners.onChange = (changed) => this.onPartner(changed)
    node.roster.onChange(() => this.relations.forEach(({ nodes }) => nodes.review()))
    catalog.onChange(({ id }) => {
      if (this.relations.size === 0) return
      for (const relation of this.relations.values()) {
        relation.showcase.onTeammate(id)
        if (id === self) relation.onOwnManifest()
      }
    })
  }

  /** Call once this node has joined its own team. */
  start(): void {
    this.onJoined()
  }

  async stop(): Promise<void> {
    this.chores.stop()
    const stopping = Array.from(this.relations.values(), (relation) => relation.stop())
    for (const relation of [...this.relations.values(), ...this.parting]) relation.hangUp()
    await Promise.all(stopping)
  }

  /** Takes a partner's channel, or one of the partner protocol. Returns whether it is a link for the provider to take. */
  accept(protocol: Protocol, channel: Channel): boolean {
    const { peer } = channel
    const relation = this.partners.of(peer) && this.relations.get(peer.team)
    if (relation?.hasRoom && !this.chores.stopped) {
      if (protocol === 'link') return true
      relation.welcome(channel)
    } else {
      if (!this.chores.stopped) this.refuse(peer, relation ? 'limit' : 'former')
      // Without the connection, the next attempt meets the gate, which says why.
      channel[relation ? 'close' : 'sever']()
    }
    return false
  }

  refuse(caller: Principal, reason: 'limit' | 'former' | 'protocol', about?: object): void {
    const partner = partnerIn(caller.agent)
    if (partner !== undefined) this.node.events.emit?.({ type: 'partner.refused', partner, caller, reason, ...about })
  }

  /** For a link, whoever its peer is. */
  wire(side: 'calling' | 'providing', channel: Channel, listener: WireListener): Wire {
    const { peer } = channel
    const relation = this.relations.get(peer.team)
    if (relation) {
      const crossing =
        side === 'calling' ? callingCrossing(relation, peer, listener) : providingCrossing(relation, peer)
      return new BorderWire(this.node, channel, listener, crossing, relation.wires)
    }
    const wire = new Wire(this.node, channel, listener)
    // The partner was removed during the dial.
    if (peer.team !== this.node.self.principal.team) wire.sever()
    return wire
  }

  /** Nothing, for a teammate. */
  targetOf(id: string): Target | undefined {
    const relation = this.directory.relationWith(id)
    if (!relation) return undefined
    const { id: team, ranges } = relation.partner
    return { id, addresses: relation.nodes.get(id)!.manifest.body.addresses, partner: { team, ranges } }
  }

  authorize(job: Job): Failure | undefined {
    const workload = this.relations.get(job.caller.team)?.workload
    if (!workload) this.refuse(job.caller, 'former', { capability: job.request.capability })
    const refused = workload ? workload.authorize(job) : DENIED
    // A refusal tells its capability's load, which would show that there is one.
    if (refused) job.capability = job.definition = undefined
    return refused
  }

  limit(job: Job): Failure | undefined {
    const workload = this.relations.get(job.caller.team)?.workload
    return workload ? workload.limit(job) : DENIED
  }

  /** For a call with no provider in reach. `soon`: its partner is being met. */
  outlookFor(capability: string): 'soon' | 'denied' | undefined {
    const name = partnerIn(capability)
    if (name === undefined) return undefined
    const relation = this.named(name)
    if (!relation) return this.partners.wasRemoved(name) ? 'denied' : undefined
    relation.lookout.want()
    return relation.lookout.state === 'meeting' ? 'soon' : isDenied(relation, capability) ? 'denied' : undefined
  }

  explain(capability: string): Failure | undefined {
    const name = partnerIn(capability)
    if (name === undefined) return undefined
    const relation = this.named(name)
    return relation
      ? explainAbsence(relation, capability)
      : explainStranger(name, capability, this.partners.wasRemoved(name))
  }

  publish(event: string, value: Uint8Array): void {
    if (this.relations.size > 0) for (const relation of this.relations.values()) relation.publish(event, value)
  }

  /** Resolves once each partner has shown what it offers, or has failed to, or has taken too long. */
  meetAll(): Promise<void> {
    return this.meet([...this.relations.values()])
  }

  /** The same for the one partner, if any, that a capability or an agent belongs to. */
  meetOwnerOf(name: unknown): Promise<void> {
    const relation = typeof name === 'string' ? this.named(partnerIn(name) ?? '') : undefined
    return this.meet(relation ? [relation] : [])
  }

  private async meet(relations: Relation[]): Promise<void> {
    const lookouts = relations.map(({ lookout }) => lookout)
    for (const lookout of lookouts) lookout.want()
    await until(this.node.clock, MEET_WITHIN_MS, () => this.chores.stopped || lookouts.every(({ hasMet }) => hasMet))
  }

  private named(name: string): Relation | undefined {
    return this.relations.get(this.partners.named(name)?.id ?? '')
  }

  private want(capability: string): void {
    const name = partnerIn(capability)
    if (name === undefined) return
    if (this.wanted.size < 4 * limits.partners) this.wanted.add(name)
    this.named(name)?.lookout.want()
  }

  private onPartner(team: string): void {
    if (this.chores.stopped) return
    const partner = this.partners.get(team)
    let relation = this.relations.get(team)
    if (relation && relation.partner.name === partner?.name) relation.update(partner)
    else {
      if (relation) this.partWith(relation)
      relation = partner && new Relation(this.host, partner)
      if (relation) this.relations.set(team, relation)
    }
    if (relation && (relation.isPublic || this.wanted.has(relation.partner.name))) relation.lookout.want()
  }

  private partWith(relation: Relation): void {
    this.relations.delete(relation.partner.id)
    this.parting.add(relation)
    void relation.end()
    this.host.parts.wake()
    this.chores.after(FAREWELL_MS, () => {
      this.parting.delete(relation)
      relation.hangUp()
    })
  }
}
