/** A partner, or a relay-only node, passes the gate as a member does, so libp2p must be kept from treating it as one. */
import type { Connection } from '@libp2p/interface'
import { limits } from '../protocol/limits.ts'
import type { Principal } from '../protocol/principal.ts'
import type { Overlay } from './libp2p-config.ts'
import type { Principals } from './membership.ts'
import { RELAYING } from './protocols.ts'

export interface Confinement {
  team: string
  principals: Principals
  /** This node's own invite is. */
  isRelayOnly: boolean
  /** Besides relaying, the only protocols that run on a partner's connection, either way. */
  protocols: readonly string[]
  refused: (peer: Principal, protocol: string) => void
}

export function confinePartners(
  libp2p: Overlay,
  { team, principals, isRelayOnly, protocols, refused }: Confinement
): void {
  const teamOf = ({ remotePeer }: Connection) => principals.get(remotePeer)?.team
  const onlyRelays = ({ remotePeer }: Connection) => isRelayOnly || principals.get(remotePeer)?.limits?.relayOnly

  // It covers every protocol, so one that is added later is closed to partners until it is listed.
  libp2p.use((stream, connection, next) => {
    const isOpen = !onlyRelays(connection) && (teamOf(connection) === team || protocols.includes(stream.protocol))
    if (isOpen || RELAYING.includes(stream.protocol)) return next(stream, connection)
    const peer = principals.get(connection.remotePeer)
    if (peer && stream.direction === 'inbound') refused(peer, stream.protocol)
    throw new Error(`${stream.protocol} is for members only`)
  })

  libp2p.addEventListener('connection:open', ({ detail: connection }) => {
    const theirs = teamOf(connection)
    if (theirs === team && onlyRelays(connection)) return
    // Gossip and the DHT take up a peer only once it has been identified.
    if (theirs === team) return void libp2p.services.identify.identify(connection).catch(() => {})
    const held = libp2p.getConnections().filter((other) => teamOf(other) === theirs)
    if (held.length > limits.partner.connections) connection.abort(new Error('this partner has too many connections'))
  })
}
