import { TopicValidatorResult } from '@libp2p/gossipsub'
import type { Connection, Stream } from '@libp2p/interface'
import { libraryError, messageOf } from '../protocol/errors.ts'
import { limits, WIRE_VERSION } from '../protocol/limits.ts'
import { DialError } from '../protocol/ports.ts'
import type { Channel, Network, NetworkListener, PeerHint, Protocol, Target } from '../protocol/ports.ts'
import { advertise, findPeer, findProviders } from './dht.ts'
import { DIAL_TIMEOUT_MS, Dialler } from './dialler.ts'
import { configureLibp2p, topicOf, type Libp2pOptions, type Overlay } from './libp2p-config.ts'
import type { Principals } from './membership.ts'
import { StreamChannel } from './stream-channel.ts'

const PROTOCOLS: Record<Protocol, string> = {
  link: `/agent-reach/link/${WIRE_VERSION}`,
  catalog: `/agent-reach/catalog/${WIRE_VERSION}`
}
const SWEEP_INTERVAL_MS = 5000
/** A connection that is seen with no channel this many times running is closed. */
const IDLE_SWEEPS = 3
const GOODBYE_MS = 500

export function createLibp2pNetwork(options: Libp2pOptions): Network {
  return new Libp2pNetwork(options)
}

class Libp2pNetwork implements Network {
  private readonly options: Libp2pOptions
  private readonly principals: Principals = new WeakMap()
  private readonly idleSweeps = new WeakMap<Connection, number>()
  private libp2p!: Overlay
  private dialler!: Dialler
  private sweeper: NodeJS.Timeout | undefined

  constructor(options: Libp2pOptions) {
    this.options = options
  }

  async start(listener: NetworkListener): Promise<void> {
    const libp2p = (this.libp2p = await configureLibp2p(this.options, this.principals))
    this.dialler = new Dialler(libp2p)
    for (const protocol of ['link', 'catalog'] as const) {
      await libp2p.handle(PROTOCOLS[protocol], (...inbound) => listener.channel(protocol, this.toChannel(...inbound)))
    }
    try {
      await libp2p.start()
    } catch (cause) {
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
    this.sweeper = setInterval(() => this.sweepConnections(), SWEEP_INTERVAL_MS)
  }

  addresses(): string[] {
    return this.libp2p.getMultiaddrs().map(String).slice(0, limits.addressesPerNode)
  }

  async open(target: Target, protocol: Protocol, { fresh = false } = {}): Promise<Channel> {
    const existing = target.id === undefined || fresh ? undefined : this.dialler.existing(target.id)
    const connection = existing ?? (await this.dialler.dial(target))
    const signal = AbortSignal.timeout(DIAL_TIMEOUT_MS)
    this.idleSweeps.delete(connection)
    try {
      return this.toChannel(await connection.newStream(PROTOCOLS[protocol], { signal }), connection)
    } catch (cause) {
      connection.abort(new Error('no channel could be opened', { cause }))
      // An old connection may have closed just then, which says nothing about the peer.
      if (existing && !signal.aborted) return this.open(target, protocol, { fresh: true })
      throw new DialError(signal.aborted ? 'silent' : 'absent', { cause })
    }
  }

  gossip(message: Uint8Array): void {
    // Reconciliation carries whatever gossip drops.
    this.libp2p.services.pubsub.publish(topicOf(this.options.team), message).catch(() => {})
  }

  advertise(key: string): Promise<void> {
    return advertise(this.libp2p.services.dht, key)
  }

  findProviders(key: string, found: (hint: PeerHint) => void): Promise<void> {
    return findProviders(this.libp2p.services.dht, key, found)
  }

  findPeer(id: string): Promise<string[]> {
    return findPeer(this.libp2p.services.dht, id)
  }

  async stop(): Promise<void> {
    if (!this.sweeper) return
    clearInterval(this.sweeper)
    this.sweeper = undefined
    await Promise.all(this.libp2p.getConnections().map(hangUp))
    await this.libp2p.stop()
  }

  private toChannel(stream: Stream, connection: Connection): Channel {
    const peer = this.principals.get(connection.remotePeer)
    if (!peer) throw new Error('a connection skipped the membership check')
    return new StreamChannel(stream, connection, peer)
  }

  /** The DHT never closes what it opens, and gossip's streams keep libp2p from pruning it. */
  private sweepConnections(): void {
    const ours = Object.values(PROTOCOLS)
    for (const connection of this.libp2p.getConnections()) {
      const inUse = connection.streams.some(({ protocol }) => ours.includes(protocol))
      const sweeps = inUse ? 0 : (this.idleSweeps.get(connection) ?? 0) + 1
      this.idleSweeps.set(connection, sweeps)
      const expired = (this.principals.get(connection.remotePeer)?.expiresAt ?? 0) <= Date.now()
      if (expired || sweeps >= IDLE_SWEEPS) void hangUp(connection)
    }
  }
}

function hangUp(connection: Connection): Promise<void> {
  return connection.close({ signal: AbortSignal.timeout(GOODBYE_MS) }).catch((error) => connection.abort(error))
}
