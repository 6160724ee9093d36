import { HOUR } from '../protocol/limits.ts'
import type { PeerHint } from '../protocol/ports.ts'
import type { MemoryHub } from './memory-hub.ts'
import type { MemoryNetwork } from './memory-network.ts'

const ADVERTISEMENT_MS = 3 * HOUR
const MAX_PROVIDERS = 20
const QUERY_MS = [20, 200] as const

/**
 * One node's part in a model of the DHT, with no routing and no traffic. A query sees the running nodes that it can
 * reach from contact to contact, where two nodes are contacts once they have been connected.
 */
export class MemoryDht {
  private readonly hub: MemoryHub
  private readonly network: MemoryNetwork
  private readonly contacts = new Set<MemoryDht>()
  private readonly advertisedUntil = new Map<string, number>()

  constructor(hub: MemoryHub, network: MemoryNetwork) {
    this.hub = hub
    this.network = network
  }

  meet(other: MemoryDht): void {
    this.contacts.add(other)
    other.contacts.add(this)
  }

  leave(): void {
    for (const contact of this.contacts) contact.contacts.delete(this)
    this.contacts.clear()
  }

  async advertise(key: string): Promise<void> {
    await this.queryTime()
    this.advertisedUntil.set(key, this.hub.timeline.now + ADVERTISEMENT_MS)
  }

  async findProviders(key: string): Promise<PeerHint[]> {
    await this.queryTime()
    return this.search(MAX_PROVIDERS, (node) => (node.advertisedUntil.get(key) ?? 0) > this.hub.timeline.now)
  }

  async findPeer(id: string): Promise<string[]> {
    await this.queryTime()
    return this.search(1, (node) => node !== this && node.network.id === id).flatMap((hint) => hint.addresses)
  }

  private queryTime(): Promise<void> {
    return new Promise((resolve) => this.network.clock.after(this.hub.random.between(...QUERY_MS), resolve))
  }

  private search(count: number, isWanted: (node: MemoryDht) => boolean): PeerHint[] {
    const hints: PeerHint[] = []
    const reached = new Set<MemoryDht>([this])
    for (const node of reached) {
      if (isWanted(node)) hints.push({ id: node.network.id, addresses: node.network.addresses() })
      if (hints.length === count) break
      for (const contact of node.contacts) {
        if (!reached.has(contact) && this.canAsk(node.network, contact.network)) reached.add(contact)
      }
    }
    return hints
  }

  private canAsk({ host }: MemoryNetwork, other: MemoryNetwork): boolean {
    if (this.hub.resets(host, other.host)) return false
    return other.clock.isRunning && this.hub.carries(host, other.host) && this.hub.carries(other.host, host)
  }
}
