/** Where a key's work goes, and this node's memory of that, synced before anything is sent. */
import { z } from 'zod'
import type { NodeContext } from '../../protocol/context.ts'
import type { Failure } from '../../protocol/failure.ts'
import { defaults } from '../../protocol/limits.ts'
import { rankForKey } from '../../routing/rendezvous.ts'
import type { Route } from '../../routing/route.ts'
import { keyPath } from '../keys.ts'
import type { Receipt, Retained } from '../retained.ts'
import type { Links } from './links.ts'

/** Besides the first in rank: a key is likely to be with these if providers have come or gone. */
const RUNNERS_UP = 2

const memorySchema = z.object({ holder: z.string(), movable: z.boolean() })

export interface KeyHost {
  node: NodeContext
  links: Links
  retained: Retained
  /** The last claim in line for each key. Calls with one key take turns. */
  claims: Map<string, KeyClaim>
}

export class KeyClaim {
  readonly key: string
  readonly fingerprint: string
  holder: string | undefined
  /** An earlier call may have run under this key, so this one cannot say "not-run". */
  isInherited: boolean
  /** No earlier run ties the key to its holder, or that run was idempotent and gave no result. */
  isMovable = true
  private readonly host: KeyHost
  private readonly path: string
  private readonly previous: Promise<unknown> | undefined
  private readonly released: Promise<unknown>
  private release!: () => void
  private receipt: Receipt | undefined
  private writing: Promise<unknown> = Promise.resolve()

  constructor(host: KeyHost, key: string, fingerprint: string) {
    this.host = host
    this.key = key
    this.fingerprint = fingerprint
    this.path = `holder/${keyPath(host.node.self.principal, key)}`
    this.previous = host.claims.get(this.path)?.released
    // Until the memory has been read.
    this.isInherited = true
    this.released = Promise.all([this.previous, new Promise<void>((resolve) => (this.release = resolve))])
    host.claims.set(this.path, this)
    void this.released.then(() => host.claims.get(this.path) === this && host.claims.delete(this.path))
  }

  /** Waits for its turn, then reads the memory. Returns a refusal if a new key has no room. */
  async open(): Promise<Failure | undefined> {
    await this.previous
    const stored = await this.host.retained.get(this.path, memorySchema)
    this.receipt = stored?.receipt
    this.holder = stored?.value.holder
    this.isInherited = stored !== undefined
    this.isMovable = stored?.value.movable ?? true
    return stored ? undefined : this.host.retained.refusalIfFull()
  }

  /** Sets the holder, unless the key's proper place is out of reach, or the call has moved on in the meantime. */
  async place(routes: readonly Route[], timeLeftMs: number, isCurrent: () => boolean): Promise<void> {
    const { links } = this.host
    const isIdempotent = routes.every(({ offer }) => offer.idempotent)
    const eligible = isIdempotent ? routes.filter(({ peer }) => !isOutOfReach(links, peer)) : routes
    const [first, ...rest] = rankForKey(eligible, this.key)
    if (!first) return
    const others = rest.slice(0, RUNNERS_UP)
    const [isReached, ...holds] = await Promise.all([
      links.reach(first.peer),
      ...others.map(({ peer }) => links.holdsKey(peer, this.key))
    ])
    const owner = others[holds.indexOf(true)]
    if (!isCurrent() || (!owner && !isReached)) return
    this.isInherited ||= owner !== undefined
    this.isMovable = owner === undefined
    const { peer } = owner ?? first
    await this.remember(peer, isIdempotent && this.isMovable, timeLeftMs)
    if (isCurrent()) this.holder = peer
  }

  /** Idempotent work may have run in several places. The one that answered first must answer every repeat. */
  pinTo(peer: string): Promise<void> {
    return this.remember(peer, false, 0)
  }

  /** The holder has looked, and has nothing under the key. */
  markFree(): void {
    this.isInherited = false
    this.isMovable = true
  }

  close(isFree: boolean): void {
    // A memory left behind only sends the next call to a provider that will say the key is free.
    const forget = async () => {
      if (isFree && this.receipt) await this.host.retained.delete(this.path, this.receipt, { sync: false })
    }
    void this.writing
      .then(forget)
      .catch(() => {})
      .then(this.release)
  }

  private remember(holder: string, movable: boolean, timeLeftMs: number): Promise<void> {
    const written = this.writing.then(async () => {
      const keepMs = defaults.keyRetentionMs + timeLeftMs
      const options = { size: holder.length, keepMs, sync: true, replacing: this.receipt }
      this.receipt = await this.host.retained.put(this.path, { holder, movable }, options)
    })
    this.writing = written.catch(() => {})
    return written
  }
}

export function isOutOfReach(links: Links, peer: string): boolean {
  const state = links.peek(peer)?.state
  return state === 'down' || state === 'silent'
}
