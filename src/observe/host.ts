/** What the operator capabilities are given. */
import type { Capabilities } from '../delivery/providing/capabilities.ts'
import type { Catalog, Entry } from '../discovery/catalog.ts'
import type { NodeContext } from '../protocol/context.ts'

export interface ActionHost {
  node: NodeContext
  capabilities: Capabilities
  /** Resolves once the outbox has been read. The network starts before that. */
  loaded: Promise<void>
  /** Aborts when the node begins to close. */
  closing: AbortSignal
}

/** The other nodes that have not said goodbye, in reach or not. */
export function othersIn(catalog: Catalog, { self }: NodeContext): Entry[] {
  return [...catalog.all()].filter(({ id, manifest }) => id !== self.principal.id && !manifest.body.left)
}
