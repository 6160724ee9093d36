/** The DHT's part of the Network port. Every query has a deadline, since libp2p's own is three minutes. */
import type { PeerInfo } from '@libp2p/interface'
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
