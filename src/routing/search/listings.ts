/** The catalog by capability name. It follows the catalog from the first search on. */
import { namesOf } from '../../protocol/offers.ts'
import type { Manifest } from '../../protocol/records.ts'
import type { Directory, Known } from '../directory.ts'
import { spellingKey, type Offered } from '../lookalikes.ts'

/** However many providers a name has, so many of their different texts are searched. */
const VARIANTS = 16

/** What is searched of one name. */
export interface Listing {
  name: string
  aliases: string
  tags: string
  description: string
}

export const tagsOf = ({ entry, offer }: Offered) => ({ ...entry.manifest.body.tags, ...offer.tags })

export class Listings {
  /** Rises with each change. */
  edition = 0
  private readonly byName = new Map<string, Map<string, Offered>>()
  /** By `spellingKey`: the offers that have such a name or alias. */
  private readonly bySpelling = new Map<string, Set<Offered>>()
  private readonly followers: Array<{ changed: Set<string>; known: ReadonlyMap<string, unknown> }> = []

  constructor(catalog: Directory) {
    for (const entry of catalog.listed()) this.follow(entry, undefined)
    catalog.onChange((entry, before) => this.follow(entry, before))
  }

  get size(): number {
    return this.byName.size
  }

  has(name: string): boolean {
    return this.byName.has(name)
  }

  names(): string[] {
    return [...this.byName.keys()]
  }

  providersOf(name: string): Offered[] {
    return [...(this.byName.get(name)?.values() ?? [])]
  }

  /** The names of the capabilities that have this name or alias, however spelled. */
  spelledLike(name: string): Set<string> {
    return new Set(this.offersSpelledLike(name).map(({ offer }) => offer.name))
  }

  offersSpelledLike(name: string): Offered[] {
    return [...(this.bySpelling.get(spellingKey(name)) ?? [])]
  }

  /** A set that gains each name that may have changed. Its owner deletes those that it has dealt with. */
  trackChanges(known: ReadonlyMap<string, unknown>): Set<string> {
    const changed = new Set(this.byName.keys())
    this.followers.push({ changed, known })
    return changed
  }

  /** The same on every node, whatever the order in which providers came. */
  listingOf(name: string): Listing | undefined {
    const offered = this.providersOf(name)
    if (offered.length === 0) return undefined
    const all = (pick: (each: Offered) => string[], most: number) =>
      [...new Set(offered.flatMap(pick))].toSorted().slice(0, most).join('\n')
    const tags = (each: Offered) =>
      Object.entries(tagsOf(each)).flatMap(([key, value]) => (key.startsWith('reach.') ? [] : `${key} ${value}`))
    return {
      name,
      aliases: all(({ offer }) => offer.aliases ?? [], 4 * VARIANTS),
      tags: all(tags, 4 * VARIANTS),
      description: all(({ offer }) => [offer.description], VARIANTS)
    }
  }

  private follow(entry: Known, before: Manifest | undefined): void {
    this.edition++
    for (const { name } of before?.offers ?? []) {
      const offered = this.byName.get(name)?.get(entry.id)
      if (offered) this.remove(offered)
    }
    for (const offer of entry.listed ? entry.manifest.body.offers : []) this.add({ entry, offer })
  }

  private add(offered: Offered): void {
    const { entry, offer } = offered
    this.byName.set(offer.name, (this.byName.get(offer.name) ?? new Map<string, Offered>()).set(entry.id, offered))
    for (const key of namesOf(offer).map(spellingKey))
      this.bySpelling.set(key, (this.bySpelling.get(key) ?? new Set<Offered>()).add(offered))
    for (const { changed } of this.followers) changed.add(offer.name)
  }

  private remove(offered: Offered): void {
    const { entry, offer } = offered
    const providers = this.byName.get(offer.name)!
    if (providers.delete(entry.id) && providers.size === 0) this.byName.delete(offer.name)
    for (const key of namesOf(offer).map(spellingKey)) {
      const alike = this.bySpelling.get(key)
      if (alike?.delete(offered) && alike.size === 0) this.bySpelling.delete(key)
    }
    // Names that come and go between two searches must not pile up.
    for (const { changed, known } of this.followers) {
      if (this.has(offer.name) || known.has(offer.name)) changed.add(offer.name)
      else changed.delete(offer.name)
    }
  }
}
