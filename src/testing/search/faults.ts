/** The faults of a random run. Each run draws a few kinds and leaves out the rest, which digs deeper than a bit of all. */
import { DAY, MINUTE, SECOND } from '../../protocol/limits.ts'
import type { Backup, TestNetwork, TestNode } from '../interface.ts'

type Fault = (node: TestNode, other: TestNode) => unknown

export class Faults {
  private readonly net: TestNetwork
  private readonly kinds: Fault[]
  private readonly backups = new Map<TestNode, Backup>()
  /** Nodes in the middle of a fault, which no other may touch. */
  private readonly busy = new Set<TestNode>()
  private readonly underWay: Array<Promise<unknown>> = []
  private isOver = false

  constructor(net: TestNetwork) {
    const { pick } = net.random
    this.net = net
    const all = this.allKinds()
    this.kinds = Array.from({ length: pick([1, 2, 3, 5, 12]) }, () => pick(all))
  }

  /** Injects a fault at the node, `delayMs` from now. */
  strike(node: TestNode, delayMs: number): void {
    if (this.isOver || this.busy.has(node)) return
    const { nodes, random } = this.net
    const other = random.pick(nodes.filter((candidate) => candidate !== node))
    const fault = random.pick(this.kinds)
    this.busy.add(node)
    const inject = async () => {
      await this.net.sleep(delayMs)
      await fault(node, other)
      this.busy.delete(node)
    }
    this.underWay.push(inject())
  }

  /** Takes no more, and waits for those under way to mend themselves. */
  async end(): Promise<void> {
    this.isOver = true
    await Promise.all(this.underWay)
  }

  private allKinds(): Fault[] {
    const { net } = this
    const { pick, between, chance } = net.random
    const lasting = (mend: () => unknown) => {
      const longest = chance(0.01) ? 3 * MINUTE : pick([20, 500, 5 * SECOND, 12 * SECOND])
      return net.sleep(between(0, longest)).then(mend)
    }
    const heal = () => lasting(() => net.heal())
    const restart = (node: TestNode, disk: 'same' | 'empty' | Backup = 'same') => lasting(() => node.restart({ disk }))
    const split = (node: TestNode, other: TestNode, reset: boolean) => {
      net.partition([[node, ...net.nodes.filter((third) => third !== node && third !== other && chance(0.4))]], {
        reset
      })
      return heal()
    }
    return [
      (node, other) => split(node, other, false),
      (node, other) => split(node, other, true),
      (node, other) => {
        net.block(node, other)
        return lasting(() => net.unblock(node, other))
      },
      (node, other) => net.reset(node, other),
      (node, other) => {
        net.block(node, other)
        return lasting(async () => {
          net.reset(node, other, { deliverLate: true })
          await lasting(() => net.unblock(node, other))
        })
      },
      (node) => {
        const most = pick([20, 200, 2 * SECOND])
        net.shape({ [pick(['from', 'to'])]: node, latencyMs: between(0, most), jitterMs: between(0, most) })
        return heal()
      },
      (node) => {
        net.shape({ from: node, bytesPerSecond: pick([500, 20_000, 1_000_000]) })
        return heal()
      },
      (node) => {
        node.freeze()
        return lasting(() => node.thaw())
      },
      (node) => node.crash().then(() => restart(node)),
      (node) => node.stop().then(() => restart(node)),
      (node) => node.cutPower({ lose: pick(['all', 'some'] as const) }).then(() => restart(node)),
      (node) => node.crash().then(() => restart(node, 'empty')),
      async (node) => {
        if (!this.backups.has(node) || chance(0.5)) this.backups.set(node, await node.backUp())
        await lasting(() => node.crash())
        await restart(node, this.backups.get(node))
      },
      (node) => {
        node.fillDisk()
        return lasting(() => node.freeDisk())
      },
      (node) => node.stepClock(between(-1, 1) * pick([SECOND, 10 * MINUTE, 3 * DAY]))
    ]
  }
}
