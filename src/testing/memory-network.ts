import { withinRanges } from '../net/ranges.ts'
import { asShunning, DialError, OPEN_TO_PARTNERS, reasonOf } from '../protocol/ports.ts'
import type { Channel, DialFailure, Gate, Network, NetworkListener } from '../protocol/ports.ts'
import type { PeerHint, Protocol, Refusal, Target } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { ConnectionEnd } from './connection-end.ts'
import { MemoryChannel } from './memory-channel.ts'
import { MemoryDht } from './memory-dht.ts'
import type { Host, MemoryHub } from './memory-hub.ts'
import type { Rumour } from './rumours.ts'
import type { VirtualClock } from './virtual-clock.ts'

export interface MemoryNetworkOptions {
  hub: MemoryHub
  host: Host
  clock: VirtualClock
  id: string
  team: string
  gate: Gate
  /** A free one by default. */
  port?: number
}

/** No name resolves here. */
async function vetted({ id, addresses }: Target, ranges: readonly string[]): Promise<Target> {
  return { id, addresses: await withinRanges(addresses, ranges, async () => []) }
}

export class MemoryNetwork implements Network {
  readonly id: string
  readonly host: Host
  readonly clock: VirtualClock
  /** The living ones, oldest first. */
  readonly ends = new Set<ConnectionEnd>()
  private readonly team: string
  private readonly hub: MemoryHub
  private readonly gate: Gate
  private readonly port: number
  private readonly dht: MemoryDht
  private readonly dials = new Map<string, Promise<ConnectionEnd>>()
  private listener: NetworkListener | undefined
  private address = ''

  constructor({ hub, host, clock, id, team, gate, port = 0 }: MemoryNetworkOptions) {
    this.hub = hub
    this.host = host
    this.clock = clock
    this.id = id
    this.team = team
    this.gate = gate
    this.port = port
    this.dht = new MemoryDht(hub, this)
  }

  async start(listener: NetworkListener): Promise<void> {
    this.address = `${this.hub.bind(this, this.port)}/p2p/${this.id}`
    this.listener = listener
  }

  addresses(): string[] {
    return this.listener ? [this.address] : []
  }

  async open(target: Target, protocol: Protocol, { fresh = false } = {}): Promise<Channel> {
    const existing = fresh ? undefined : [...this.ends].findLast(({ peer }) => peer && peer.id === target.id)
    try {
      const end = existing ?? (await this.dial(target.partner ? await vetted(target, target.partner.ranges) : target))
      if (end.peer!.team !== (target.partner?.team ?? this.team)) throw new DialError('other-team')
      return await this.openOn(end, protocol)
    } catch (error) {
      // That an old connection has ended says nothing about the peer.
      if (existing && reasonOf(error) === 'absent') return this.open(target, protocol, { fresh: true })
      throw error
    }
  }

  peers(): Principal[] {
    return [...this.ends].flatMap(({ peer }) => peer ?? [])
  }

  /** Here an end is a connection from the moment that the gate admits it, so none can slip through. */
  shutOut(isBarred: (peer: Principal) => boolean): void {
    for (const end of this.ends) if (end.peer && isBarred(end.peer)) end.hangUp()
  }

  hangUp(): void {
    this.shutOut(() => true)
  }

  gossip(message: Uint8Array): void {
    const rumour = this.hub.rumours.of(message)
    if (rumour.heardBy.has(this)) return
    rumour.heardBy.add(this)
    this.spread(rumour)
  }

  advertise(key: string): Promise<void> {
    return this.dht.advertise(key)
  }

  async findProviders(key: string, found: (hint: PeerHint) => void): Promise<void> {
    for (const hint of await this.dht.findProviders(key)) found(hint)
  }

  findPeer(id: string): Promise<string[]> {
    return this.dht.findPeer(id)
  }

  async stop(): Promise<void> {
    this.kill()
  }

  /** The system closes a dead process's sockets, so peers hear of it at once. */
  kill(): void {
    if (!this.listener) return
    this.listener = undefined
    this.hub.unbind(this, this.address)
    this.dht.leave()
    for (const end of this.ends) end.hangUp()
  }

  /** Peers hear nothing until the host is back and answers their next bytes. */
  cutPower(): void {
    for (const end of this.ends) {
      end.drop()
      end.pipe.clear()
    }
    this.kill()
    this.hub.setPower(this.host, false)
  }

  endsTowards(host: Host): ConnectionEnd[] {
    return [...this.ends].filter((end) => end.pipe.to === host)
  }

  private dial(target: Target): Promise<ConnectionEnd> {
    const key = JSON.stringify([target.id, target.addresses])
    if (!this.dials.has(key)) {
      const dial = Promise.any(target.addresses.map((address) => this.shakeHands(address, target.id)))
        .catch(({ errors }: AggregateError) => {
          throw errors.find((error) => reasonOf(error) !== 'absent') ?? new DialError('absent')
        })
        .finally(() => this.dials.delete(key))
      this.dials.set(key, dial)
    }
    return this.dials.get(key)!
  }

  /** The dialler shows its credential first, and sees the other's only once it has been admitted. */
  private async shakeHands(address: string, wantedId: string | undefined): Promise<ConnectionEnd> {
    if (!this.listener) throw new DialError('absent')
    if (wantedId === this.id) throw new DialError('self')
    this.host.traffic.dials++
    const end = ConnectionEnd.connect(this.hub, this, address)
    const answer = await end.ask<MemoryNetwork | DialFailure>(this.gate.credential.length, (other, reply) => {
      const isOther = wantedId !== undefined && wantedId !== other.id
      const failure = isOther ? 'absent' : other.id === this.id ? 'self' : other.judge(end.far, this)
      reply(failure ? 0 : other.gate.credential.length, failure ?? other)
      if (failure) end.far.hangUp()
    })
    const failure = typeof answer === 'string' ? answer : this.judge(end, answer, asShunning)
    if (failure) {
      end.hangUp()
      throw new DialError(failure)
    }
    if (end.far.owner?.team === this.team) this.dht.meet(end.far.owner.dht)
    return end
  }

  private judge(
    end: ConnectionEnd,
    other: MemoryNetwork,
    report = (refusal: Refusal) => refusal
  ): DialFailure | undefined {
    let verdict = this.gate.admit(other.id, other.gate.credential)
    // A real dialler shows the rest in a third message. Here that takes no time.
    const { credentialFor } = other.gate
    if (credentialFor && typeof verdict !== 'string') {
      const seen = other.gate.admit(this.id, this.gate.credential)
      if (typeof seen !== 'string') verdict = this.gate.admit(other.id, credentialFor(seen))
    }
    if (typeof verdict === 'string') return report(verdict)
    end.admit(verdict)
    return undefined
  }

  private openOn(end: ConnectionEnd, protocol: Protocol): Promise<Channel> {
    const near = new MemoryChannel(end, end.peer!, this.hub.random)
    return end.ask<Channel>(protocol.length, (other, reply) => {
      if (other.team !== this.team && !OPEN_TO_PARTNERS.includes(protocol)) {
        other.listener?.refused?.(end.far.peer!, protocol)
        return end.far.hangUp()
      }
      near.far = new MemoryChannel(end.far, end.far.peer!, this.hub.random)
      near.far.far = near
      reply(protocol.length, near)
      other.listener?.channel(protocol, near.far)
    })
  }

  private spread(rumour: Rumour, source?: ConnectionEnd): void {
    for (const end of this.ends) {
      if (end.peer?.team !== this.team || end === source) continue
      if (end.far.owner && rumour.heardBy.has(end.far.owner)) end.pipe.count(rumour.message.length)
      else end.send(rumour.message.length, (other) => other.hear(rumour, end.far))
    }
  }

  hear(rumour: Rumour, source: ConnectionEnd): void {
    if (rumour.heardBy.has(this)) return
    rumour.heardBy.add(this)
    if (this.listener?.gossip(rumour.message)) this.spread(rumour, source)
  }
}
