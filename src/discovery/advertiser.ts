/** Keeps this node's capabilities listed in the DHT, one at a time, in the background. */
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { HOUR, SECOND } from '../protocol/limits.ts'

/** The DHT keeps a listing for three hours. */
const RENEW_AFTER_MS = HOUR
/** An advertisement reaches only the peers that the DHT knows, and it takes a moment to know a new one. */
const SETTLE_MS = SECOND
const GAP_MS = 20

export function providerKey(node: NodeContext, capability: string): string {
  return `agent-reach/${node.self.principal.team}/provides/${capability}`
}

export class Advertiser {
  private readonly node: NodeContext
  private readonly capabilities: () => string[]
  private readonly chores: Chores
  private readonly advertised = new Set<string>()
  private isWorking = false

  constructor(node: NodeContext, capabilities: () => string[]) {
    this.node = node
    this.capabilities = capabilities
    this.chores = new Chores(node.clock)
    this.chores.every(RENEW_AFTER_MS, () => this.renewAll())
  }

  renewAll(): void {
    this.advertised.clear()
    this.advertiseNew()
  }

  advertiseNew(): void {
    if (this.isWorking) return
    this.isWorking = true
    this.chores.after(SETTLE_MS, () => void this.advertiseNext())
  }

  stop(): void {
    this.chores.stop()
  }

  private async advertiseNext(): Promise<void> {
    const capability = this.capabilities().find((name) => !this.advertised.has(name))
    this.isWorking = capability !== undefined
    if (capability === undefined) return
    this.advertised.add(capability)
    await this.node.network.advertise(providerKey(this.node, capability))
    this.chores.after(this.advertised.size === 0 ? SETTLE_MS : GAP_MS, () => void this.advertiseNext())
  }
}
