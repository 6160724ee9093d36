/**
 * The two ends of a circuit. It is a pair of streams that a relay joins, inside which the ends run Noise and the
 * membership check as they would over TCP.
 */
import type { Duplex } from 'node:stream'
import type { Connection, Libp2p, PeerId, Stream } from '@libp2p/interface'
import { peerIdFromString } from '@libp2p/peer-id'
import { lpStream } from '@libp2p/utils'
import { z } from 'zod'
import { unlessAborted } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import { PEER_ID } from '../protocol/names.ts'
import { CIRCUIT_LIMITS, DialError } from '../protocol/ports.ts'
import { circuitOf, withoutPeerId } from './addresses.ts'
import { HOP, PROTOCOLS, STOP } from './protocols.ts'
import type { Carrier, Inlet } from './socket-transport.ts'
import { socketOf } from './stream-socket.ts'

export const HOP_TIMEOUT_MS = 6000
export const HOP_MESSAGE = { maxDataLength: 1024 }

/** A circuit to a peer, or the names of some members of a team that have reserved. */
export type HopRequest = { to: string } | { team: string }

const answerSchema = z.object({
  status: z.enum(['ok', 'absent', ...CIRCUIT_LIMITS]),
  guests: z.array(z.string().regex(PEER_ID)).max(limits.relay.introductions).default([])
})
export type HopAnswer = z.input<typeof answerSchema>

/** For `handle` too: libp2p lets a handler's default of 64 override what `newStream` is given. */
export const streamLimits = () => ({
  maxInboundStreams: limits.relay.circuitsPerNode,
  maxOutboundStreams: limits.relay.circuitsPerNode
})

export type Connections = Pick<Libp2p, 'getConnections'>

export const isCircuit = ({ remoteAddr }: Connection) => remoteAddr.toString().includes('/p2p-circuit')

/** The newest, since a connection is only ever added when the older ones are in doubt. */
export function directConnection(all: Connections, id: string): Connection | undefined {
  return all.getConnections(peerIdFromString(id)).findLast((each) => each.status === 'open' && !isCircuit(each))
}

/** A reservation lasts as long as its channel, which the hidden node opens. The other end may never close its half. */
function holdsReservation({ streams, status }: Connection, direction: Stream['direction']): boolean {
  const isLine = (each: Stream) => each.protocol === PROTOCOLS.relay && each.direction === direction
  return status === 'open' && streams.some((each) => isLine(each) && each.writeStatus === 'writable')
}

export function reservationOf(all: Connections, id: string): Connection | undefined {
  return all.getConnections(peerIdFromString(id)).findLast((each) => holdsReservation(each, 'inbound'))
}

/** Asked after a failure, whose error does not tell: both ends enforce `streamLimits`, and the far one only resets. */
function isAtStreamLimit({ streams }: Connection, protocol: string): boolean {
  const open = streams.filter((each) => each.protocol === protocol && each.direction === 'outbound')
  return open.length >= limits.relay.circuitsPerNode
}

/** Nothing, if the guest has all the circuits that it may. */
export async function openStop(guest: Connection): Promise<Duplex | undefined> {
  try {
    return socketOf(await guest.newStream(STOP, { signal: AbortSignal.timeout(HOP_TIMEOUT_MS) }))
  } catch (error) {
    if (isAtStreamLimit(guest, STOP)) return undefined
    throw error
  }
}

async function ask(relay: Connection, request: HopRequest) {
  const signal = AbortSignal.timeout(HOP_TIMEOUT_MS)
  let stream: Stream | undefined
  try {
    stream = await relay.newStream(HOP, { signal, ...streamLimits() })
    const messages = lpStream(stream, HOP_MESSAGE)
    await messages.write(pack(request), { signal })
    const answer = answerSchema.parse(unpack((await messages.read({ signal })).subarray()))
    return { ...answer, stream: messages.unwrap() }
  } catch (cause) {
    stream?.abort(cause as Error)
    // Or every later dial would wait on the same dead connection.
    if (!stream && signal.aborted) relay.abort(new Error('the relay went silent'))
    throw new DialError(isAtStreamLimit(relay, HOP) ? 'node-full' : 'silent', { cause })
  }
}

/** The addresses, through this relay, of the members of a team that have been there longest. */
export async function guestsAt(relay: Connection, team: string): Promise<string[]> {
  const { status, guests, stream } = await ask(relay, { team })
  stream.abort(new Error('answered'))
  if (status !== 'ok') throw new DialError(status)
  const place = withoutPeerId(relay.remoteAddr.toString())
  return guests.map((id) => `${place}/p2p/${relay.remotePeer.toString()}/p2p-circuit/p2p/${id}`)
}

/** It uses only a connection that there is already, so no address that a peer gave is dialled unchecked. */
export function circuitCarrier(parts: { peerId: PeerId; connectionManager: Connections }): Carrier {
  async function open(address: string): Promise<Duplex> {
    const { relay, id = '' } = circuitOf(address)!
    if (relay === parts.peerId.toString()) {
      const guest = reservationOf(parts.connectionManager, id)
      if (!guest) throw new DialError('absent')
      const socket = await openStop(guest)
      if (!socket) throw new DialError('node-full')
      return socket
    }
    const connection = directConnection(parts.connectionManager, relay)
    if (!connection) throw new DialError('silent')
    const { status, stream } = await ask(connection, { to: id })
    if (status === 'ok') return socketOf(stream)
    stream.abort(new Error(status))
    throw new DialError(status)
  }

  return {
    name: 'circuits',
    carries: (address) => circuitOf(address)?.id !== undefined,
    connect(address, signal) {
      const opening = open(address)
      return unlessAborted(signal, opening).catch((error: Error) => {
        opening.then((socket) => socket.destroy(error)).catch(() => {})
        throw error
      })
    }
  }
}

/** Only from a relay that this node has chosen. */
export function acceptCircuits(libp2p: Libp2p, inlet: Inlet): Promise<void> {
  const accept = (stream: Stream, relay: Connection) => {
    if (!holdsReservation(relay, 'outbound')) return stream.abort(new Error('this node has not reserved there'))
    inlet.accept(socketOf(stream), `${withoutPeerId(relay.remoteAddr.toString())}/p2p-circuit`)
  }
  return libp2p.handle(STOP, accept, streamLimits())
}
