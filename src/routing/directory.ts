import type { Entry } from '../discovery/catalog.ts'
import type { Manifest } from '../protocol/records.ts'

export type Known = Pick<Entry, 'id' | 'manifest' | 'listed'>

/**
 * The nodes that can be called: the catalog's, and those that partners show. A partner's agent and capabilities have its
 * name before theirs, so no unqualified name leads to one.
 */
export interface Directory {
  get(id: string): Known | undefined
  listed(): Known[]
  /** `before` is the manifest that was listed until this change, if any. */
  onChange(listener: (entry: Known, before: Manifest | undefined) => void): void
  /** Marks a peer that this node hears from directly. Returns the undoing. */
  holdContact(id: string): () => void
  /** A partner is asked what it shows only once something of its own is wanted. */
  want(capability: string): void
}
