/** A call with a key, or inside idempotent work, where it may need one. It goes where its key belongs. */
import { backoffMs } from '../../protocol/chance.ts'
import type { Answer, Failure } from '../../protocol/failure.ts'
import type { Route } from '../../routing/route.ts'
import { agentKey, derivedKey } from '../keys.ts'
import { storeFailure } from '../retained.ts'
import { Call, REBUFF } from './call.ts'
import type { Want } from './dispatcher.ts'
import { KeyClaim } from './key-claim.ts'
import type { Leg } from './leg.ts'
import type { Link } from './link.ts'
import { lineageOf } from './order.ts'
import { placeKey } from './place-key.ts'

export class KeyedCall extends Call {
  private claim: KeyClaim | undefined

  override begin(): void {
    const { capability, settings } = this.order
    if (settings.key !== undefined) this.key = agentKey(capability, settings.key)
    else this.lineage = lineageOf(this.order)
    super.begin()
  }

  override send(route: Route, link: Link): void {
    const { claim } = this
    // The holder may have stopped being idempotent since the key was placed, or since the work first ran.
    const needsIdempotent = this.idempotentOnly || claim?.isRememberedAsMovable
    if (needsIdempotent && !route.offer.idempotent && this.letMove()) return this.seekAfter(REBUFF.initialMs)
    claim?.renew(this.deadline - this.startedAt)
    super.send(route, link)
  }

  override consider(routes: readonly Route[]): void {
    const { claim, search } = this
    const ranked = this.host.affinities.rank(this.order.settings.affinity, routes)
    this.placed = ranked?.[0]?.peer
    if (!claim) {
      if (routes.some(({ offer }) => !offer.idempotent)) return this.claimKey(derivedKey(this.lineage!))
      this.idempotentOnly = true
      return this.seek()
    }
    this.adoptOfferedTimeout()
    const placing = placeKey(this.host, this.want(), routes, this.key!, ranked)
    this.afterStore(
      claim.place(placing, this.deadline - this.startedAt, () => search === this.search),
      () =>
        claim.holder === undefined
          ? this.seekAfter(backoffMs(this.host.node.random, REBUFF, ++this.rebuffs))
          : this.seek()
    )
  }

  /** Until a nested call has been routed, nothing says that an earlier run of its parent did not make it. */
  override fail(failed: Failure, peer?: string): void {
    const isUnrouted = this.key === undefined && !this.idempotentOnly
    const isCutShort = ['CANCELED', 'DEADLINE', 'CLOSED'].includes(failed.code)
    super.fail(isUnrouted && isCutShort ? { ...failed, outcome: 'unknown' } : failed, peer)
  }

  override onOutOfReach(): void {
    if (!this.claim) super.onOutOfReach()
    else if (this.letMove()) this.seekAfter(0)
  }

  override onAccepted(leg: Leg, queued: boolean): void {
    if (!leg.isAbandoned) this.claim?.markTaken(this.order.capability)
    super.onAccepted(leg, queued)
  }

  protected override start(): void {
    if (this.key === undefined) return this.seek()
    this.claimKey(this.key)
    this.adoptOfferedTimeout()
  }

  protected override get isRepeat(): boolean {
    return this.claim?.isInherited ?? false
  }

  protected override letMove(): boolean {
    return super.letMove() && (this.claim?.letMove() ?? true)
  }

  protected override onFailure(route: Route, failed: Failure): void {
    if (failed.outcome === 'not-run' && failed.keyFree) this.claim?.markFree()
    super.onFailure(route, failed)
  }

  protected override onResult(answer: Uint8Array, result: unknown, peer: string): void {
    if (!this.claim?.isMovable || !this.isIdempotent) return this.settle(answer, result, peer)
    this.ran = 'unknown'
    this.stopSeeking()
    this.afterStore(this.claim.pinTo(peer), () => this.settle(answer, result, peer))
  }

  protected override want(): Want {
    const { claim } = this
    // A nested call needs a key only if some provider is not idempotent, and a key needs a holder.
    const plain = super.want()
    if (!claim) return this.idempotentOnly ? plain : { ...plain, needs: 'routes' }
    const needs = claim.holder === undefined ? 'routes' : claim.isInherited || plain.needs === 'link' ? 'link' : 'slot'
    return { ...plain, holder: claim.holder, needs }
  }

  protected override settle(answer: Answer, result: unknown, peer: string | undefined): void {
    this.claim?.close(!(answer instanceof Uint8Array) && answer.outcome === 'not-run' && answer.code !== 'KEY_CONFLICT')
    super.settle(answer, result, peer)
  }

  private claimKey(key: string): void {
    const claim = (this.claim = new KeyClaim(this.host, (this.key = key), this.order.fingerprint!))
    this.afterStore(claim.open(), (refused) => {
      if (refused) return this.fail(refused)
      const { search } = this
      const routes = this.host.dispatcher.routesFor(super.want())
      this.afterStore(
        claim.review(routes, this.deadline - this.startedAt, () => search === this.search),
        () => {
          this.idempotentOnly = claim.isInherited && claim.isMovable
          this.seek()
        }
      )
    })
  }

  private afterStore<T>(work: Promise<T>, then: (result: T) => void): void {
    const { search } = this
    work.then(
      (result) => search === this.search && then(result),
      (error) => search === this.search && this.fail(storeFailure(error, 'this node'))
    )
  }
}
