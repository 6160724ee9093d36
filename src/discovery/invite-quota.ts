/** Each invite's share of the catalog, so that one stolen invite can neither fill it nor outnumber the team. */
import { limits } from '../protocol/limits.ts'
import type { Principal } from '../protocol/principal.ts'
import { instancesAllowed } from '../trust/invite-limits.ts'
import type { SignedRecord } from '../trust/signed-records.ts'
import type { Entry } from './catalog.ts'

interface Share {
  held: number
  bytes: number
  listed: number
}

export class InviteQuota {
  private readonly shares = new Map<string, Share>()
  /** Sound, but held back while their invites have all the instances that they may. */
  private readonly waiting = new Set<Entry>()

  mayHold({ author, bytes }: SignedRecord, replaced: SignedRecord | undefined): boolean {
    const share = this.shares.get(author.invite)
    if (!share) return true
    const freed = replaced?.author.invite === author.invite ? replaced.bytes.length : undefined
    const hasPlace = freed !== undefined || share.held < instancesAllowed(author) + limits.departedPerInvite
    return hasPlace && share.bytes + bytes.length - (freed ?? 0) <= limits.catalogBytesPerInvite
  }

  isFull(author: Principal, apartFrom = 0): boolean {
    return (this.shares.get(author.invite)?.listed ?? 0) - apartFrom >= instancesAllowed(author)
  }

  /** First come, first listed, so that nobody can displace the instances that run. */
  mayList(entry: Entry): boolean {
    if (!this.isFull(entry.manifest.author, Number(entry.listed))) return true
    this.waiting.add(entry)
    return false
  }

  /** Call as an entry enters the catalog, and as it leaves, a change of manifest being both. */
  count(entry: Entry, sign: 1 | -1): void {
    const { author, bytes } = entry.manifest
    const share = this.shares.get(author.invite) ?? { held: 0, bytes: 0, listed: 0 }
    share.held += sign
    share.bytes += sign * bytes.length
    share.listed += sign * Number(entry.listed)
    if (share.held > 0) this.shares.set(author.invite, share)
    else this.shares.delete(author.invite)
    if (sign < 0) this.waiting.delete(entry)
  }

  /** Call when an entry that is in the catalog has been listed or unlisted. */
  countListing({ manifest, listed }: Entry): void {
    this.shares.get(manifest.author.invite)!.listed += listed ? 1 : -1
  }

  /** Yields those that have waited, for as long as their invite has room. */
  *released(): IterableIterator<Entry> {
    for (const entry of this.waiting) {
      if (this.isFull(entry.manifest.author)) continue
      this.waiting.delete(entry)
      yield entry
    }
  }
}
