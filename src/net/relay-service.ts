/**
 * The middle of a circuit. It has no limit on time or bytes, and reads no faster than it can write. libp2p's own relay
 * queues whatever it is sent, and keeps reservations that outlive their connections and know no teams.
 */
import { pipeline } from 'node:stream'
import type { Connection, Libp2p, Stream } from '@libp2p/interface'
import { lpStream } from '@libp2p/utils'
import { z } from 'zod'
import { pack, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import { PEER_ID } from '../protocol/names.ts'
import type { NetworkListener } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { HOP_MESSAGE, HOP_TIMEOUT_MS, isCircuit, openStop, reservationOf, streamLimits } from './circuits.ts'
import type { HopAnswer, HopRequest } from './circuits.ts'
import type { Principals } from './membership.ts'
import { HOP } from './protocols.ts'
import { socketOf } from './stream-socket.ts'

const requestSchema: z.ZodType<HopRequest> = z.union([
  z.object({ to: z.string().regex(PEER_ID) }),
  z.object({ team: z.string() })
])

export interface RelayHost {
  team: string
  principals: Principals
  listener: Pick<NetworkListener, 'relaysFor' | 'guests'>
}

export function serveRelay(libp2p: Libp2p, host: RelayHost): Promise<void> {
  /** By the team that asked for them, and by the node that other teams asked for. */
  const circuits = new Map<string, number>()

  /** Trust is not transitive, so one partner cannot reach another here, or learn that it is here. */
  const mayJoin = (from: Principal, team: string) => [from.team, host.team].includes(team) || from.team === host.team

  function count(key: string, most: number, stream: Stream): boolean {
    const held = circuits.get(key) ?? 0
    // One that has closed already would never be taken off.
    if (held >= most || stream.status !== 'open') return false
    circuits.set(key, held + 1)
    const release = () => (circuits.get(key) === 1 ? circuits.delete(key) : circuits.set(key, circuits.get(key)! - 1))
    stream.addEventListener('close', release, { once: true })
    return true
  }

  async function serve(stream: Stream, connection: Connection): Promise<void> {
    const from = host.principals.get(connection.remotePeer)
    if (!from || host.listener.relaysFor?.(from) === false) return connection.abort(new Error('it is not served here'))
    if (isCircuit(connection)) throw new Error('relays are not chained')
    const isOwn = from.team === host.team
    const hasRoom = count(from.team, (isOwn ? limits.relay : limits.partner).circuits, stream)
    const signal = AbortSignal.timeout(HOP_TIMEOUT_MS)
    const messages = lpStream(stream, HOP_MESSAGE)
    const request = requestSchema.parse(unpack((await messages.read({ signal })).subarray()))
    const say = (answer: HopAnswer) => messages.write(pack(answer), { signal })
    const end = async (answer: HopAnswer) => {
      await say(answer)
      const socket = socketOf(messages.unwrap())
      socket.end(() => socket.destroy())
    }

    if (!hasRoom) return end({ status: isOwn ? 'team-full' : 'partner-full' })
    if ('team' in request) {
      return end({
        status: 'ok',
        guests: mayJoin(from, request.team) ? host.listener.guests?.(request.team, from.id) : []
      })
    }
    const guest = reservationOf(libp2p, request.to)
    const to = guest && host.principals.get(guest.remotePeer)
    if (!to || !mayJoin(from, to.team)) return end({ status: 'absent' })
    // Or a partner could cut a hidden node off from its own team.
    if (to.team !== from.team && !count(to.id, limits.relay.circuitsPerNode / 2, stream))
      return end({ status: 'share-full' })
    const far = await openStop(guest)
    if (!far) return end({ status: 'node-full' })
    await say({ status: 'ok' }).catch((error: Error) => {
      far.destroy(error)
      throw error
    })
    const near = socketOf(messages.unwrap())
    pipeline(near, far, () => {})
    pipeline(far, near, () => {})
  }

  return libp2p.handle(HOP, serve, streamLimits())
}
