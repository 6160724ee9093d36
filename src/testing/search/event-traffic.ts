/** The events of a random run. */
import type { NodeProcess, TestNetwork, TestNode } from '../interface.ts'

export class EventTraffic {
  private readonly net: TestNetwork
  private readonly handlingMs: number
  private serial = 0

  constructor(net: TestNetwork) {
    this.net = net
    this.handlingMs = net.random.pick([0, 5, 200])
  }

  subscribe(node: NodeProcess): void {
    const handle = () => this.handlingMs > 0 && node.sleep(this.handlingMs)
    if (node.name !== 'provider') node.subscribe('news', handle)
    if (node.name !== 'client') node.subscribe('news', { group: 'desk' }, handle)
  }

  publish(node: TestNode): void {
    for (let left = this.net.random.pick([1, 3, 8]); left > 0; left--) node.publish('news', ++this.serial)
  }
}
