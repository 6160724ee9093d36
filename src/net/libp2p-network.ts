import { TopicValidatorResult } from '@libp2p/gossipsub'
import type { Connection, Stream } from '@libp2p/interface'
import { Chores } from '../protocol/chores.ts'
import { libraryError, messageOf } from '../protocol/errors.ts'
import { DAY, HOUR, limits } from '../protocol/limits.ts'
import { DialError, OPEN_TO_PARTNERS } from '../protocol/ports.ts'
import type { Channel, Clock, Network, NetworkListener, PeerHint, Protocol, Target, Timer } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { systemClock } from '../system.ts'
import { addressesThrough, isDirect } from './addresses.ts'
import { acceptCircuits, directConnection, guestsAt, isCircuit } from './circuits.ts'
import { advertise, findPeer, findProviders, neverRedial, stopAdvertising } from './dht.ts'
import { DIAL_TIMEOUT_MS, Dialler } from './dialler.ts'
import { DirectPaths } from './direct-paths.ts'
import { configureLibp2p, topicOf, type Libp2pOptions, type Overlay } from './libp2p-config.ts'
import { relayingPeers, type Principals } from './membership.ts'
import { confinePartners } from './partner-connections.ts'
import { PROTOCOLS, RELAYING } from './protocols.ts'
import { withinRanges } from './ranges.ts'
import { StreamChannel } from './stream-channel.ts'

const IN_USE = [...Object.values(PROTOCOLS), ...RELAYING]
const SWEEP_INTERVAL_MS = 5000
/** A connection that is seen with no channel this many times running is closed. */
const IDLE_SWEEPS = 3
const GOODBYE_MS = 500
/** A look-up may end at the provider, so it keeps its own listing, but not until the DHT would renew it unasked. */
const OWN_LISTING_MS = 2 * HOUR
/** Far longer than a listing lasts, since the DHT fails a whole request over a provider that it no longer knows. */
const PEER_KEPT_MS = DAY

/** `clock` times the housekeeping. libp2p keeps its own time. */
export function createLibp2pNetwork(options: Libp2pOptions, clock: Clock = systemClock): Network {
  return new Libp2pNetwork(options, clock)
}

class Libp2pNetwork implements Network {
  private readonly options: Libp2pOptions
  private readonly principals: Principals = new WeakMap()
  private readonly idleSweeps = new WeakMap<Connection, number>()
  private readonly listings = new Map<string, Timer>()
  private apartSince = new Map<string, number>()
  private readonly clock: Clock
  private readonly chores: Chores
  private libp2p!: Overlay
  private dialler!: Dialler
  private directPaths!: DirectPaths
  private listener!: NetworkListener
  /** By the address that it was dialled at. */
  private readonly relaySeeds = new Map<string, Connection>()
  private relayed: string[] = []
  private isRunning = false
  private isBarred: (peer: Principal) => boolean = () => false

  constructor(options: Libp2pOptions, clock: Clock) {
    this.options = options
    this.clock = clock
    this.chores = new Chores(clock)
  }

  async start(listener: NetworkListener): Promise<void> {
    const libp2p = (this.libp2p = await configureLibp2p(this.options, this.principals))
    this.dialler = new Dialler(libp2p)
    this.directPaths = new DirectPaths(libp2p, this.dialler)
    this.listener = listener
    neverRedial(libp2p)
    confinePartners(libp2p, {
      team: this.options.team,
      principals: this.principals,
      isRelayOnly: this.options.relay === 'only',
      protocols: OPEN_TO_PARTNERS.map((protocol) => PROTOCOLS[protocol]),
      refused: (peer, protocol) => listener.refused?.(peer, protocol)
    })
    for (const protocol of Object.keys(PROTOCOLS) as Protocol[]) {
      if (protocol === 'relay' && !this.options.relay) continue
      await libp2p.handle(PROTOCOLS[protocol], (...inbound) => listener.channel(protocol, this.toChannel(...inbound)))
    }
    await acceptCircuits(libp2p, libp2p.services.circuits)
    if (this.options.relay) {
      const { serveRelay } = await import('./relay-service.ts')
      await serveRelay(libp2p, { team: this.options.team, principals: this.principals, listener })
    }
    try {
      await libp2p.start()
    } catch (cause) {
      cancelAddressUpdate(libp2p)
      const fault = /E[A-Z]{4,}: [^\n]*/.exec(messageOf(cause))?.[0] ?? messageOf(cause)
      const advice = "Choose a free port (0 picks one) on one of this machine's own addresses."
      throw libraryError('INVALID_OPTION', `Cannot listen on ${this.options.listen.join(', ')}: ${fault}. ${advice}`, {
        cause
      })
    }
    libp2p.services.vouch.forListenAddresses()
    const topic = topicOf(this.options.team)
    libp2p.services.pubsub.topicValidators.set(topic, (_peer, { data }) =>
      listener.gossip(data) ? TopicValidatorResult.Accept : TopicValidatorResult.Ignore
    )
    libp2p.services.pubsub.subscribe(topic)
    this.chores.every(SWEEP_INTERVAL_MS, () => this.sweepConnections())
    libp2p.addEventListener('peer:connect', ({ detail }) => this.apartSince.delete(detail.toString()))
    this.chores.every(HOUR, () => void this.forgetOldPeers().catch(() => {}))
    this.isRunning = true
  }

  addresses(): string[] {
    const direct = this.libp2p.getMultiaddrs().map(String)
    return [...direct.slice(0, limits.addressesPerNode - this.relayed.length), ...this.relayed]
  }

  useRelays(relays: readonly PeerHint[]): boolean {
    const before = this.relayed.join()
    this.relayed = addressesThrough(relays, this.libp2p.peerId.toString())
    return this.relayed.join() !== before
  }

  async open(target: Target, protocol: Protocol, { fresh = false } = {}): Promise<Channel> {
    const existing = fresh ? undefined : this.existing(target, protocol)
    const connection = await this.goBeyond(existing ?? (await this.dial(target, protocol)), target, protocol)
    const signal = AbortSignal.timeout(DIAL_TIMEOUT_MS)
    this.idleSweeps.delete(connection)
    try {
      return this.toChannel(await connection.newStream(PROTOCOLS[protocol], { signal }), connection)
    } catch (cause) {
      // It is a sound member, which does not relay.
      if (protocol === 'relay' && (cause as Error).name === 'UnsupportedProtocolError') throw new DialError('absent')
      connection.abort(new Error('no channel could be opened', { cause }))
      // An old connection may have closed just then, which says nothing about the peer.
      if (existing && !signal.aborted) return this.open(target, protocol, { fresh: true })
      throw new DialError(signal.aborted ? 'silent' : 'absent', { cause })
    }
  }

  peers(): Principal[] {
    return this.connections().flatMap(({ remotePeer }) => this.principals.get(remotePeer) ?? [])
  }

  shutOut(isBarred: (peer: Principal) => boolean): void {
    this.isBarred = isBarred
    for (const connection of this.connections()) {
      const peer = this.principals.get(connection.remotePeer)
      if (peer && isBarred(peer)) void hangUp(connection)
    }
  }

  hangUp(): void {
    for (const connection of this.connections()) void hangUp(connection)
  }

  gossip(message: Uint8Array): void {
    // Reconciliation carries whatever gossip drops.
    this.libp2p.services.pubsub.publish(topicOf(this.options.team), message).catch(() => {})
  }

  advertise(key: string): Promise<void> {
    const { dht } = this.libp2p.services
    const end = () => {
      this.listings.delete(key)
      void stopAdvertising(dht, key)
    }
    this.listings.get(key)?.cancel()
    this.listings.set(key, this.chores.after(OWN_LISTING_MS, end))
    return advertise(dht, key)
  }

  findProviders(key: string, found: (hint: PeerHint) => void): Promise<void> {
    return findProviders(this.libp2p.services.dht, key, found)
  }

  findPeer(id: string): Promise<string[]> {
    return findPeer(this.libp2p.services.dht, id)
  }

  async stop(): Promise<void> {
    if (!this.isRunning) return
    this.isRunning = false
    this.chores.stop()
    this.libp2p.services.circuits.close()
    // Circuits first, or their goodbyes would be lost with the connections that carry them.
    await Promise.all(this.libp2p.getConnections().filter(isCircuit).map(hangUp))
    await Promise.all(this.libp2p.getConnections().map(hangUp))
    await this.libp2p.stop()
    cancelAddressUpdate(this.libp2p)
  }

  private existing({ id, addresses, partner }: Target, protocol: Protocol): Connection | undefined {
    if (id !== undefined) return protocol === 'relay' ? directConnection(this.libp2p, id) : this.dialler.existing(id)
    const relay = partner ? undefined : this.relaySeeds.get(addresses.join())
    return relay?.status === 'open' ? relay : undefined
  }

  private async dial({ id, addresses: all, partner }: Target, protocol: Protocol): Promise<Connection> {
    const addresses = protocol === 'relay' ? all.filter(isDirect) : all
    const allowed = partner ? await withinRanges(addresses, partner.ranges) : addresses
    const connection = await this.dialler.dial({ id, addresses: allowed })
    if (id === undefined && !partner && relayingPeers.has(connection.remotePeer)) {
      this.relaySeeds.set(addresses.join(), connection)
    }
    return connection
  }

  /** Where any member will do, a relay that is none of the wanted team's leads on to one that has reserved there. */
  private async goBeyond(
    first: Connection,
    { id, addresses, partner }: Target,
    protocol: Protocol
  ): Promise<Connection> {
    // A node may reserve at a partner's relay.
    if (protocol === 'relay') return first
    const team = partner?.team ?? this.options.team
    const isWanted = ({ remotePeer }: Connection) => {
      const peer = this.principals.get(remotePeer)
      return peer?.team === team && !peer.limits?.relayOnly
    }
    const isRelay = id === undefined && relayingPeers.has(first.remotePeer)
    const isOwn = this.principals.get(first.remotePeer)?.team === this.options.team
    if (isRelay && isOwn && !partner && protocol === 'catalog') await this.listener.seedRelays?.(addresses[0]!)
    if (isWanted(first)) return first
    if (!isRelay || !(isOwn || partner)) throw new DialError('other-team')
    const guests = await guestsAt(first, team)
    if (guests.length === 0) throw new DialError('vacant')
    const connection = await this.dialler.dial({ addresses: guests })
    if (!isWanted(connection)) throw new DialError('other-team')
    return connection
  }

  private connections(): Connection[] {
    return this.isRunning ? this.libp2p.getConnections() : []
  }

  private toChannel(stream: Stream, connection: Connection): Channel {
    const peer = this.principals.get(connection.remotePeer)
    if (!peer) throw new Error('a connection skipped the membership check')
    if (this.isBarred(peer)) {
      // It was past the gate, and not yet a connection, when it was shut out.
      void hangUp(connection)
      throw new Error('the peer has been shut out')
    }
    return new StreamChannel(stream, connection, peer)
  }

  /** libp2p keeps a peer for as long as it has an address, and ours never expire. */
  private async forgetOldPeers(): Promise<void> {
    const { libp2p } = this
    const now = this.clock.now()
    const kept = new Map<string, number>()
    for (const { id } of await libp2p.peerStore.all()) {
      if (id.equals(libp2p.peerId) || libp2p.getConnections(id).length > 0) continue
      const since = this.apartSince.get(id.toString()) ?? now
      if (now - since < PEER_KEPT_MS) kept.set(id.toString(), since)
      else await libp2p.peerStore.delete(id)
    }
    this.apartSince = kept
  }

  /** The DHT never closes what it opens, and gossip's streams keep libp2p from pruning it. */
  private sweepConnections(): void {
    for (const connection of this.libp2p.getConnections()) {
      // Gossip does not move to another connection with the same peer, so the one that it took must stay too.
      const inUse =
        carriesChannel(connection) ||
        (carriesGossip(connection) && this.libp2p.getConnections(connection.remotePeer).some(carriesChannel))
      const sweeps = inUse ? 0 : (this.idleSweeps.get(connection) ?? 0) + 1
      this.idleSweeps.set(connection, sweeps)
      const peer = this.principals.get(connection.remotePeer)
      if ((peer?.expiresAt ?? 0) <= this.clock.date() || sweeps >= IDLE_SWEEPS) void hangUp(connection)
      else if (inUse && isCircuit(connection)) {
        void this.directPaths
          .canReplace(connection, peer?.team === this.options.team)
          .then((can) => (can ? hangUp(connection) : undefined))
      }
    }
  }
}

function carriesChannel({ streams }: Connection): boolean {
  return streams.some(({ protocol }) => IN_USE.includes(protocol))
}

function carriesGossip({ streams }: Connection): boolean {
  return streams.some(({ protocol }) => protocol.startsWith('/meshsub/'))
}

/** Closing a listener starts a one-second timer in the address manager, which libp2p never stops. */
function cancelAddressUpdate(libp2p: object): void {
  type Internals = { components?: { addressManager?: { _updatePeerStoreAddresses?: { stop?(): void } } } }
  const { components }: Internals = libp2p
  components?.addressManager?._updatePeerStoreAddresses?.stop?.()
}

function hangUp(connection: Connection): Promise<void> {
  return connection.close({ signal: AbortSignal.timeout(GOODBYE_MS) }).catch((error) => connection.abort(error))
}
