/** The DHT's part of the Network port. Every query has a deadline, since libp2p's own is three minutes. */
import { KEEP_ALIVE, type Libp2p, type PeerId, type PeerInfo } from '@libp2p/interface'
import type { KadDHT, QueryEvent } from '@libp2p/kad-dht'
import { peerIdFromString } from '@libp2p/peer-id'
import { CID } from 'multiformats/cid'
import { code as RAW } from 'multiformats/codecs/raw'
import { create as createDigest } from 'multiformats/hashes/digest'
import { sha256 as SHA256 } from 'multiformats/hashes/sha2'
import { sha256 } from '../protocol/codec.ts'
import type { PeerHint } from '../protocol/ports.ts'

const QUERY_TIMEOUT_MS = 10_000

const cidOf = (key: string) => CID.createV1(RAW, createDigest(SHA256.code, sha256(key)))
const addressesOf = (peer: PeerInfo) => peer.multiaddrs.map(String)

/**
 * Stands in for the ping service, with which the DHT would dial every peer that it hears of, and three more for each
 * that finds its bucket full. So its table takes members that are connected, and they displace those that are not.
 */
export function contactCheck({ connectionManager }: { connectionManager: Pick<Libp2p, 'getConnections'> }) {
  return {
    async ping(peer: PeerId): Promise<number> {
      if (connectionManager.getConnections(peer).length === 0) throw new Error('not connected')
      return 0
    }
  }
}

/** The DHT tags its twenty nearest peers so that libp2p redials them, which would undo each closing of an idle one. */
export function neverRedial(libp2p: Libp2p): void {
  libp2p.addEventListener('peer:update', ({ detail: { peer } }) => {
    const lifted = [...peer.tags.keys()].filter((tag) => tag.startsWith(KEEP_ALIVE)).map((tag) => [tag, undefined])
    if (lifted.length > 0) libp2p.peerStore.merge(peer.id, { tags: Object.fromEntries(lifted) }).catch(() => {})
  })
}

/** A query that fails or times out has still told us all that it could. */
async function follow(query: (signal: AbortSignal) => AsyncIterable<QueryEvent>, hear?: (event: QueryEvent) => void) {
  try {
    for await (const event of query(AbortSignal.timeout(QUERY_TIMEOUT_MS))) hear?.(event)
  } catch {
    // See above.
  }
}

export function advertise(dht: KadDHT, key: string): Promise<void> {
  return follow((signal) => dht.provide(cidOf(key), { signal }))
}

/** Drops only this node's own copy of the listing, which the DHT would otherwise publish again for ever. */
export async function stopAdvertising(dht: KadDHT, key: string): Promise<void> {
  await dht.cancelReprovide(cidOf(key)).catch(() => {})
}

export function findProviders(dht: KadDHT, key: string, found: (hint: PeerHint) => void): Promise<void> {
  return follow(
    (signal) => dht.findProviders(cidOf(key), { signal }),
    (event) => {
      if (event.name !== 'PROVIDER') return
      for (const peer of event.providers) found({ id: peer.id.toString(), addresses: addressesOf(peer) })
    }
  )
}

export async function findPeer(dht: KadDHT, id: string): Promise<string[]> {
  const addresses = new Set<string>()
  await follow(
    // What is cached is what has just failed.
    (signal) => dht.findPeer(peerIdFromString(id), { signal, useCache: false }),
    (event) => {
      if (event.name === 'FINAL_PEER') for (const address of addressesOf(event.peer)) addresses.add(address)
    }
  )
  return [...addresses]
}
