/** libp2p, with each default that would harm a private, long-running overlay replaced. */
import './node20.ts'
import { privateKeyFromRaw } from '@libp2p/crypto/keys'
import { gossipsub, StrictNoSign } from '@libp2p/gossipsub'
import { identify } from '@libp2p/identify'
import { kadDHT, passthroughMapper } from '@libp2p/kad-dht'
import { ping } from '@libp2p/ping'
import { tcp } from '@libp2p/tcp'
import { yamux } from '@libp2p/yamux'
import { createLibp2p } from 'libp2p'
import { DAY, HOUR, limits, MINUTE } from '../protocol/limits.ts'
import type { Gate } from '../protocol/ports.ts'
import { SigningKey } from '../trust/keys.ts'
import { circuitOf, isDirect } from './addresses.ts'
import { circuitCarrier } from './circuits.ts'
import { contactCheck } from './dht.ts'
import { DIAL_TIMEOUT_MS } from './dialler.ts'
import { limitHandshakes } from './handshake-limit.ts'
import { membersOnlyNoise, type Principals } from './membership.ts'
import { carrierOf, Inlet, socketTransport, type Sockets, type Upgrading } from './socket-transport.ts'
import { webSockets } from './websockets.ts'

export interface Libp2pOptions {
  team: string
  seed: Uint8Array
  gate: Gate
  listen: string[]
  announce: string[]
  /** Whether it carries circuits for others. With `only`, it runs no other protocol. */
  relay?: boolean | 'only'
  /** In place of plain TCP. */
  sockets?: Sockets
}

export type Overlay = Awaited<ReturnType<typeof configureLibp2p>>

const STREAM_WINDOW_BYTES = 1024 * 1024

export const topicOf = (team: string) => `agent-reach/${team}/catalog`

export function configureLibp2p(options: Libp2pOptions, principals: Principals) {
  const { team, seed, gate, listen, announce, sockets, relay } = options
  return createLibp2p({
    start: false,
    // libp2p would derive the public half in JavaScript, which first builds a large table.
    privateKey: privateKeyFromRaw(Buffer.concat([seed, new SigningKey(seed).publicKey])),
    addresses: { listen, announce },
    transports: [
      sockets ? (parts: Upgrading) => socketTransport(carrierOf(sockets), parts) : tcp(),
      (parts: Upgrading) => socketTransport(webSockets, parts),
      (parts: Upgrading & Parameters<typeof circuitCarrier>[0]) => socketTransport(circuitCarrier(parts), parts)
    ],
    connectionEncrypters: [membersOnlyNoise(gate, principals, Boolean(relay))],
    streamMuxers: [
      yamux({
        streamOptions: {
          // Both ends assume this window without telling each other, so it is part of the wire version.
          initialStreamWindowSize: STREAM_WINDOW_BYTES,
          maxStreamWindowSize: STREAM_WINDOW_BYTES,
          maxReadBufferLength: 2 * STREAM_WINDOW_BYTES
        }
      })
    ],
    // One late ping would abort a connection to a peer that is merely busy. Links and neighbours judge for themselves.
    connectionMonitor: { enabled: false },
    connectionManager: {
      maxConnections: limits.connections,
      // A whole team may start at once behind one address.
      inboundConnectionThreshold: 1000,
      // Above our own limit, which chooses whom to turn away.
      maxIncomingPendingConnections: 2 * limits.handshakes,
      // Above the dialler's own limit, which must fire first to tell silence from absence.
      addressDialTimeout: 2 * DIAL_TIMEOUT_MS,
      // A peer's `dnsaddr` would be looked up before any gate could refuse it.
      resolvers: {},
      reconnectRetries: 0
    },
    connectionGater: {
      ...limitHandshakes(),
      denyDialMultiaddr: (address) => !isDirect(String(address)) && !circuitOf(String(address))
    },
    // An address is never renewed, even while in use. Identify replaces a peer's addresses on each connection.
    peerStore: { maxAddressAge: Infinity, maxPeerAge: DAY },
    services: {
      // Partners are not identified, so `confinePartners` starts it for each member.
      identify: identify({ runOnConnectionOpen: false }),
      // The DHT uses whichever service is named `ping`.
      ping: contactCheck,
      pingResponder: ping(),
      circuits: (parts: Upgrading) => new Inlet(parts),
      dht: kadDHT({
        protocol: `/agent-reach/${team}/kad/1`,
        clientMode: false,
        peerInfoMapper: passthroughMapper,
        allowQueryWithZeroPeers: true,
        // Each peer asked costs a handshake, and the catalog answers nearly everything first.
        kBucketSize: 6,
        alpha: 3,
        disjointPaths: 1,
        querySelfInterval: 30 * MINUTE,
        // Discovery advertises again what is still provided; a threshold of 0 keeps the DHT from reviving the rest.
        reprovide: { validity: 3 * HOUR, interval: 20 * MINUTE, threshold: 0 }
      }),
      pubsub: gossipsub({
        // Records carry their own signatures. Unsigned messages are known by their hash, so copies cost no check.
        globalSignaturePolicy: StrictNoSign,
        allowedTopics: [topicOf(team)],
        allowPublishToZeroTopicPeers: true,
        ignoreDuplicatePublishError: true,
        fallbackToFloodsub: false,
        tagMeshPeers: false,
        maxInboundDataLength: 4 * limits.messageBytes,
        maxOutboundBufferSize: 8 * limits.messageBytes,
        // Many members share one address, on a laptop or behind NAT.
        scoreParams: { IPColocationFactorWeight: 0 }
      }),
      // libp2p keeps a public listen address to itself until some service vouches for it.
      vouch: ({ addressManager }: { addressManager: AddressVouching }) => ({
        forListenAddresses() {
          for (const { multiaddr, type, verified } of addressManager.getAddressesWithMetadata()) {
            if (type === 'transport' && !verified) addressManager.confirmObservedAddr(multiaddr, { type })
          }
        }
      })
    }
  })
}

interface AddressVouching {
  getAddressesWithMetadata(): Array<{ multiaddr: unknown; type: string; verified: boolean }>
  confirmObservedAddr(address: any, options: { type: 'transport' }): void
}
