/** Says when a node that ought to have company has none, and when it has some again. */
import type { Discovery } from '../discovery/discovery.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { SECOND } from '../protocol/limits.ts'
import { othersIn } from './host.ts'

/** A neighbour that restarts, or is swapped for another, is back sooner. */
const LOOKS_ALONE = 3

export class Isolation {
  isCutOff = false
  private looksAlone = 0

  constructor(node: NodeContext, discovery: Discovery, closing: AbortSignal) {
    const chores = new Chores(node.clock)
    closing.addEventListener('abort', () => chores.stop())
    chores.every(SECOND, () => {
      this.looksAlone = isAlone(node, discovery) ? this.looksAlone + 1 : 0
      const isCutOff = this.looksAlone >= LOOKS_ALONE
      if (isCutOff === this.isCutOff) return
      this.isCutOff = isCutOff
      node.events.emit?.(
        isCutOff ? { type: 'node.cut-off', reason: discovery.describeIsolation() } : { type: 'node.rejoined' }
      )
    })
  }
}

/** The first node of a team is not cut off, and nor is the last after the others have said goodbye. */
function isAlone(node: NodeContext, discovery: Discovery): boolean {
  const { catalog, neighbours } = discovery
  if (!neighbours.isAlone) return false
  const others = othersIn(catalog, node)
  if (others.some(({ id }) => catalog.hasContact(id))) return false
  return others.length > 0 || discovery.seedFaults().length > 0
}
