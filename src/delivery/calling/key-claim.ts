/** Where a key's work goes, and this node's memory of that, synced before anything is sent. */
import { z } from 'zod'
import type { BusyMap } from '../../protocol/busy-map.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { Failure } from '../../protocol/failure.ts'
import { defaults } from '../../protocol/limits.ts'
import type { Route } from '../../routing/route.ts'
import { keyConflict, keyPath } from '../keys.ts'
import type { Receipt, Retained } from '../retained.ts'
import type { Links } from './links.ts'
import { findMovedKey, type KeyPlace } from './place-key.ts'

const memorySchema = z.object({ holder: z.string(), movable: z.boolean() })

export interface KeyHost {
  node: NodeContext
  links: Links
  retained: Retained
  /** The claims on each key, in order. They take turns. */
  claims: BusyMap<string, Set<KeyClaim>>
}

export class KeyClaim {
  holder: string | undefined
  /** An earlier call may have run under this key, so this one cannot say "not-run". True until the memory is read. */
  isInherited = true
  /** No earlier run ties the key to its holder, or that run was idempotent and gave no result. */
  isMovable = true
  /** The memory lets a later call take the key elsewhere, which is safe for idempotent work alone. */
  isRememberedAsMovable = false
  private readonly host: KeyHost
  private readonly key: string
  private readonly fingerprint: string
  private readonly path: string
  private readonly line: Set<KeyClaim>
  private readonly turn: Promise<Failure | undefined>
  private endWait!: (conflict?: Failure) => void
  /** What other input gets while a provider has the key for this claim's. */
  private conflict: Failure | undefined
  /** An earlier call ran as idempotent work, which can move, so no one provider's word frees the key. */
  private mayHaveRunAnywhere = false
  private isMemoryOld = false
  private receipt: Receipt | undefined
  private writing: Promise<unknown> = Promise.resolve()

  constructor(host: KeyHost, key: string, fingerprint: string) {
    this.host = host
    this.key = key
    this.fingerprint = fingerprint
    this.path = `holder/${keyPath(host.node.self.principal, key)}`
    this.turn = new Promise((resolve) => (this.endWait = resolve))
    this.line = (host.claims.get(this.path) ?? new Set<KeyClaim>()).add(this)
    host.claims.set(this.path, this.line)
    const [first] = this.line
    if (first === this) this.endWait()
    else first!.turnAway(this)
  }

  /** Waits for its turn, then reads the memory. Returns a refusal if the key is in other use, or new and has no room. */
  async open(): Promise<Failure | undefined> {
    const conflict = await this.turn
    if (conflict) return conflict
    const stored = await this.host.retained.get(this.path, memorySchema)
    this.isInherited = this.isMemoryOld = stored !== undefined
    if (!stored) return this.host.retained.refusalIfFull()
    this.receipt = stored.receipt
    this.holder = stored.value.holder
    this.isMovable = this.isRememberedAsMovable = this.mayHaveRunAnywhere = stored.value.movable
    return undefined
  }

  /** Sets the holder, unless the key's proper place is out of reach, or the call has moved on in the meantime. */
  async place(placing: Promise<KeyPlace | undefined>, timeLeftMs: number, isCurrent: () => boolean): Promise<void> {
    const place = await placing
    if (!place || !isCurrent()) return
    const { peer, isHeld, isIdempotent } = place
    this.isInherited ||= isHeld
    this.isMovable = !isHeld
    await this.remember(peer, isIdempotent && this.isMovable, timeLeftMs)
    if (isCurrent()) this.holder = peer
  }

  /** The remembered holder may never have got the work, and a replica may have taken the key elsewhere since. */
  async review(routes: readonly Route[], timeLeftMs: number, isCurrent: () => boolean): Promise<void> {
    if (this.holder === undefined) return
    const owner = await findMovedKey(this.host.links, routes, this.key, this.holder)
    if (owner === undefined || !isCurrent()) return
    this.isMovable = false
    this.holder = owner
    await this.remember(owner, false, timeLeftMs)
  }

  /** Idempotent work may have run in several places. The one that answered first must answer every repeat. */
  pinTo(peer: string): Promise<void> {
    return this.remember(peer, false, 0)
  }

  /** The work may be about to run for the first time, so an earlier call's memory must last from now. */
  renew(timeLeftMs: number): void {
    if (this.isMemoryOld) this.remember(this.holder!, this.isRememberedAsMovable, timeLeftMs).catch(() => {})
  }

  /** Gives up the holder, and returns whether that is safe. */
  letMove(): boolean {
    if (this.isMovable) this.holder = undefined
    return this.isMovable
  }

  /** Only a provider can say whose input a key has. Once one has, claims with other input need not wait their turn. */
  markTaken(capability: string): void {
    this.conflict = keyConflict(capability)
    for (const other of this.line) this.turnAway(other)
  }

  /** The holder has looked, and has nothing under the key. */
  markFree(): void {
    this.isInherited = this.mayHaveRunAnywhere
    this.isMovable = true
    this.conflict = undefined
  }

  close(isFree: boolean): void {
    this.conflict = undefined
    // A memory left behind only sends the next call to a provider that will say the key is free.
    const forget = async () => {
      if (isFree && this.receipt) await this.host.retained.delete(this.path, this.receipt, { sync: false })
    }
    void this.writing
      .then(forget)
      .catch(() => {})
      .then(() => this.leaveLine())
  }

  private turnAway(other: KeyClaim): void {
    if (this.conflict && other.fingerprint !== this.fingerprint) other.endWait(this.conflict)
  }

  private leaveLine(): void {
    this.line.delete(this)
    const [next] = this.line
    if (next) next.endWait()
    else this.host.claims.delete(this.path)
  }

  private remember(holder: string, movable: boolean, timeLeftMs: number): Promise<void> {
    this.isMemoryOld = false
    this.isRememberedAsMovable = movable
    const written = this.writing.then(async () => {
      const keepMs = defaults.keyRetentionMs + timeLeftMs
      const options = { size: holder.length, keepMs, sync: true, replacing: this.receipt }
      this.receipt = await this.host.retained.put(this.path, { holder, movable }, options)
    })
    this.writing = written.catch(() => {})
    return written
  }
}
