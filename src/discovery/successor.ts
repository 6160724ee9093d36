import type { Catalog, Entry } from './catalog.ts'

/**
 * The next member after this node, on the ring of peer IDs. If each node keeps its successor as a neighbour, then every
 * listed node is watched by someone, and the sides of a healed partition stay joined. Chance alone promises neither.
 */
export class Successor {
  private readonly ownId: string
  private readonly catalog: Catalog
  private readonly isEligible: (entry: Entry) => boolean
  private best: Entry | undefined

  constructor(ownId: string, catalog: Catalog, isEligible: (entry: Entry) => boolean) {
    this.ownId = ownId
    this.catalog = catalog
    this.isEligible = isEligible
  }

  /** Searches the catalog only when the last answer no longer holds. */
  find(): Entry | undefined {
    if (this.best && !this.isEligible(this.best)) {
      this.best = undefined
      for (const entry of this.catalog.all()) this.consider(entry)
    }
    return this.best
  }

  /** Call for each entry that may have become eligible. */
  consider(entry: Entry): void {
    if (this.isEligible(entry) && (!this.best || this.precedes(entry.id, this.best.id))) this.best = entry
  }

  private precedes(a: string, b: string): boolean {
    const [aWraps, bWraps] = [a < this.ownId, b < this.ownId]
    return aWraps === bWraps ? a < b : bWraps
  }
}
