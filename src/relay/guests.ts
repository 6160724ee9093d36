/** The nodes that have reserved at this relay. */
import type { Partners } from '../federation/partners.ts'
import { PARTNER } from '../federation/records.ts'
import type { NodeContext } from '../protocol/context.ts'
import { frameMessage } from '../protocol/framing.ts'
import { limits } from '../protocol/limits.ts'
import type { Channel } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { Line, type LineMessage } from './line.ts'

/** One for each address that a node was given for this relay, and for those that it has yet to find dead. */
const LINES_PER_PEER = 4

export class Guests {
  private readonly node: NodeContext
  private readonly partners: Partners
  /** Oldest first. */
  private readonly lines = new Map<Line, Principal>()
  private isStopped = false

  constructor(node: NodeContext, partners: Partners) {
    this.partners = partners
    this.node = node
    node.roster.own.watch(PARTNER, () => {
      for (const [line, peer] of this.lines) if (!this.serves(peer)) line.end('sever')
    })
  }

  /** A partner may have been removed since its node passed the gate. */
  serves(peer: Principal): boolean {
    const isKnown = peer.team === this.node.self.principal.team || this.partners.of(peer) !== undefined
    return isKnown && !peer.limits?.relayOnly && !this.isStopped
  }

  accept(channel: Channel): void {
    const { peer } = channel
    if (!this.serves(peer)) return channel.sever()
    const ofTeam = [...this.lines].filter(([, { team }]) => team === peer.team)
    const most = peer.team === this.node.self.principal.team ? limits.relay.reservations : limits.partner.reservations
    const own = ofTeam.filter(([, { id }]) => id === peer.id)
    if (own.length >= LINES_PER_PEER) own[0]![0].end()
    else if (ofTeam.length >= most) {
      channel.send(frameMessage({ kind: 'full', limit: most } satisfies LineMessage))
      return channel.close()
    }

    /** One ping is answered at each tick, however many come. */
    let hasAnswered = false
    const line: Line = new Line(this.node, channel, {
      tick: () => (hasAnswered = false),
      message: ({ kind }) => {
        if (kind !== 'ping' || hasAnswered) return
        hasAnswered = true
        line.send({
          kind: 'reserved',
          addresses: this.node.network.addresses(),
          guests: this.eldest(peer.team, peer.id)
        })
      },
      ended: () => this.lines.delete(line)
    })
    this.lines.set(line, peer)
  }

  /** All who ask are sent to the same few, so nodes that start together cannot form separate groups. */
  eldest(team: string, asker: string): string[] {
    const ids = new Set<string>()
    for (const guest of this.lines.values()) {
      if (guest.team === team && guest.id !== asker) ids.add(guest.id)
      if (ids.size === limits.relay.introductions) break
    }
    return [...ids]
  }

  stop(): void {
    this.isStopped = true
    for (const line of this.lines.keys()) line.end()
  }
}
