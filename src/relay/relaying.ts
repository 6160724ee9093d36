/** A node's part in relaying: as a guest of relays, and perhaps as one itself. */
import type { Discovery } from '../discovery/discovery.ts'
import type { Partners } from '../federation/partners.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { Channel, NetworkListener } from '../protocol/ports.ts'
import { Guests } from './guests.ts'
import { Relays } from './relays.ts'

export class Relaying {
  readonly listener: Pick<NetworkListener, 'seedRelays' | 'relaysFor' | 'guests'>
  private readonly relays: Relays
  private readonly guests: Guests

  constructor(node: NodeContext, discovery: Discovery, partners: Partners) {
    this.relays = new Relays(node, discovery)
    this.guests = new Guests(node, partners)
    this.listener = {
      seedRelays: (address) => this.relays.reserveAt(address, { isSeed: true }),
      relaysFor: (peer) => this.guests.serves(peer),
      guests: (team, asker) => this.guests.eldest(team, asker)
    }
  }

  accept(channel: Channel): void {
    this.guests.accept(channel)
  }

  /** Call once this node has joined, and before it meets its partners, who must be told where it is. */
  async start(via: readonly string[] = []): Promise<void> {
    await Promise.all(via.map((address) => this.relays.reserveAt(address, { isSeed: false })))
  }

  stop(): void {
    this.relays.stop()
    this.guests.stop()
  }
}
