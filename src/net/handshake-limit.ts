/**
 * Anyone can open sockets and say nothing. libp2p would refuse all who come after them, members too, so here the stalled
 * ones make way, and first those of the address that has most.
 */
import type { ConnectionGater, MultiaddrConnection } from '@libp2p/interface'
import { limits, SECOND } from '../protocol/limits.ts'
import { systemClock } from '../system.ts'

/** A whole team may start at once behind one address, and handshakes that displaced each other would never end. */
const STALLED_AFTER_MS = SECOND

type Gater = Pick<Required<ConnectionGater>, 'denyInboundConnection' | 'denyInboundUpgradedConnection'>

const hostOf = ({ remoteAddr }: MultiaddrConnection) => remoteAddr.toString().split('/')[2] ?? ''

export function limitHandshakes(
  most: number = limits.handshakes,
  clock: Pick<typeof systemClock, 'now'> = systemClock
): Gater {
  /** By host, oldest first, each with the time that it came. */
  const pending = new Map<string, Map<MultiaddrConnection, number>>()
  let count = 0

  function forget(socket: MultiaddrConnection): void {
    const host = hostOf(socket)
    if (pending.get(host)?.delete(socket)) count--
    if (pending.get(host)?.size === 0) pending.delete(host)
  }

  function makeWayFor(host: string): boolean {
    const busiest = [...pending.values()].reduce((a, b) => (b.size > a.size ? b : a))
    const [oldest, since] = busiest.entries().next().value!
    const isFair = (pending.get(host)?.size ?? 0) + 1 < busiest.size
    if (!isFair && clock.now() - since < STALLED_AFTER_MS) return false
    forget(oldest)
    oldest.abort(new Error('too many handshakes at once'))
    return true
  }

  return {
    denyInboundConnection(socket) {
      const host = hostOf(socket)
      if (count >= most && !makeWayFor(host)) return true
      pending.set(host, (pending.get(host) ?? new Map<MultiaddrConnection, number>()).set(socket, clock.now()))
      count++
      socket.addEventListener('close', () => forget(socket), { once: true })
      return false
    },
    denyInboundUpgradedConnection(_peer, socket) {
      forget(socket)
      return false
    }
  }
}
