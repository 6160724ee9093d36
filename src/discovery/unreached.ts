/** The peers that this node has failed to dial. Each may be fine, and merely out of this node's reach. */
import type { Entry } from './catalog.ts'
import { isOfManifest, versionOf, type Version } from './versions.ts'

export class Unreached {
  private readonly failedAt = new WeakMap<Entry, Version | 'in doubt'>()
  /** Listed only because their refutations came by way of others. */
  private readonly hearsay = new Set<Entry>()

  /** A later manifest or a refutation, as after a partition, earns the peer another try. */
  has(entry: Entry): boolean {
    const version = this.failedAt.get(entry)
    return typeof version === 'object' && isOfManifest(version, entry.manifest.body) && version[2] === entry.beat
  }

  /** `known` is no cause for a suspicion, or a peer that is only out of this node's reach would refute for ever. */
  add(entry: Entry): 'news' | 'in doubt' | 'known' {
    const earlier = this.failedAt.get(entry)
    this.failedAt.set(entry, versionOf(entry))
    if (earlier === 'in doubt') return earlier
    return earlier?.[1] === entry.manifest.body.incarnation ? 'known' : 'news'
  }

  delete(entry: Entry): boolean {
    this.hearsay.delete(entry)
    return this.failedAt.delete(entry)
  }

  /** Call for each change of the catalog. */
  follow(entry: Entry): void {
    if (entry.listed && !entry.suspected && this.failedAt.has(entry)) this.hearsay.add(entry)
    else this.hearsay.delete(entry)
  }

  /** For when a member has gone, which may have been the last way to them. Returns those that may be tried again. */
  doubtHearsay(): Entry[] {
    const doubted = [...this.hearsay]
    this.hearsay.clear()
    for (const entry of doubted) this.failedAt.set(entry, 'in doubt')
    return doubted
  }
}
