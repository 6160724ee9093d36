/** The part of a call that waits: for its turn, its delay and a provider, and for no longer than its deadline. */
import type { Outcome } from '../../protocol/errors.ts'
import { refusal, type Failure } from '../../protocol/failure.ts'
import { defaults, limits } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'
import type { Route } from '../../routing/route.ts'
import { forCapability, tiersOf, withoutConstraints, type Want } from '../../routing/want.ts'
import { ancestorsAt } from '../chain.ts'
import type { Place } from '../fifo.ts'
import type { Turn } from './affinities.ts'
import type { Caller } from './caller.ts'
import type { Seeker } from './dispatcher.ts'
import { explainNoRoute, isRuledOut } from './explain.ts'
import type { Leg } from './leg.ts'
import type { Link } from './link.ts'
import { flagsOf, type Order } from './order.ts'
import type { Span } from '../../observe/traces/span.ts'
import { reasonFor } from '../../observe/traces/records.ts'

export abstract class Search implements Seeker {
  place: Place<Seeker> | undefined
  waitingSince = 0
  called: Route | undefined
  failedAt: Route | undefined
  readonly order: Order
  readonly flags: number
  /** More than one only while idempotent work waits on a silent provider and another at once. */
  legs: Leg[] = []
  protected readonly host: Caller
  protected readonly startedAt: number
  protected deadline = Infinity
  protected timer: Timer | undefined
  /** Rises whenever the search for a provider is called off, so that its late steps do nothing. */
  protected search = 0
  protected isSeeking = false
  protected isSettled = false
  protected hasBeenSent = false
  /** It has gone out as idempotent work, so it may go only to providers that declare it so. */
  protected idempotentOnly = false
  /** The last attempt that did or may have run. */
  protected ran: Outcome = 'not-run'
  protected lastFailure: Failure | undefined
  /** The instance that its affinity key has led to. */
  protected placed: string | undefined
  /** The agent whose last word was that the work waits for approval. */
  protected heldAt: string | undefined
  private except: string[] | undefined
  private outgrown: Want['outgrown']
  private turn: Turn | undefined
  private pause: Timer | undefined

  constructor(host: Caller, order: Order) {
    this.host = host
    this.order = order
    this.flags = flagsOf(order)
    this.startedAt = host.node.clock.now()
  }

  abstract readonly span: Span
  abstract send(route: Route, link: Link): void
  abstract fail(failed: Failure): void

  get patienceMs(): number {
    return this.legs.length > 0 || this.hasSuccessor() ? Infinity : this.order.settings.waitForProvider
  }

  consider(routes: readonly Route[]): void {
    this.placed = this.host.affinities.place(this.order.settings.affinity!, routes).peer
    this.seek()
  }

  /** An affinity key moves only once its instance has left, and never with work that has started there. */
  onOutOfReach(): void {
    if (this.ran !== 'not-run' || this.host.dispatcher.routesFor({ ...this.want(), needs: 'slot' }).length > 0) return
    this.placed = undefined
    this.seekAfter(0)
  }

  giveUp(): void {
    if (this.lastFailure && (this.ran !== 'not-run' || this.lastFailure.code === 'INVALID_INPUT'))
      return this.fail(this.lastFailure)
    const isByAffinity = this.placed !== undefined && !this.isRepeat
    this.fail(explainNoRoute(this.host, this.want(), isByAffinity, this.order.task === undefined ? 'call' : 'task'))
  }

  /** Why it is getting nowhere, for a trace. Nothing, if it is with a provider that answers. */
  obstacle(): string | undefined {
    if (this.turn?.isWaiting) return 'Earlier work with the same `affinity` has yet to end.'
    if (this.legs.length > 0)
      return this.legs.some(({ link }) => link.state === 'up') ? undefined : 'Its provider is silent or out of reach.'
    if (!this.place) return this.hasBeenSent ? 'It pauses before its next attempt.' : 'It is not due yet.'
    if (this.hasOther(undefined)) return 'No provider has a free slot.'
    return reasonFor(explainNoRoute(this.host, this.want(), false, 'waiting')).text
  }

  leaveTurn(): void {
    if (this.turn) this.host.affinities.leave(this.turn)
  }

  protected awaitTurn(): void {
    const { settings, ticket } = this.order
    this.setDeadline(undefined)
    if (settings.affinity === undefined) return this.startWhenDue()
    this.adoptOfferedTimeout()
    this.turn = this.host.affinities.await(settings.affinity, ticket, () => this.startWhenDue())
  }

  private startWhenDue(): void {
    // A task that has ended stays in line until that is stored, and its turn may come meanwhile.
    if (this.isSettled) return
    const waitMs = this.startedAt + (this.order.settings.delayMs ?? 0) - this.host.node.clock.now()
    if (waitMs > 0) this.pause = this.host.node.clock.after(waitMs, () => this.start())
    else this.start()
  }

  protected start(): void {
    this.seek()
  }

  /** An earlier call may have done this work, so this one cannot say "not-run". */
  protected get isRepeat(): boolean {
    return false
  }

  /** Frees the call to go to another provider, and returns whether it may. */
  protected letMove(): boolean {
    if (this.placed !== undefined && (this.legs.length > 0 || this.ran !== 'not-run')) return false
    this.placed = undefined
    return true
  }

  /** Another instance will take over the affinity key once the present one is known to have left. */
  private hasSuccessor(): boolean {
    if (this.placed === undefined || this.ran !== 'not-run' || this.isRepeat) return false
    const { dispatcher, links } = this.host
    const routes = dispatcher.routesFor({ ...this.want(), holder: undefined })
    return routes.some(({ peer }) => peer !== this.placed && links.mayReach(peer))
  }

  /** Rules out a provider whose slots this call's ancestors hold. Returns whether another is left. */
  protected avoid({ peer }: Route): boolean {
    this.except = [...(this.except ?? []), peer]
    return this.host.dispatcher.routesFor(this.want()).length > 0
  }

  /** Rules out the versions up to one that has refused the input. Returns whether a newer one is left. */
  protected outgrow({ offer }: Route): boolean {
    if (this.order.settings.affinity !== undefined || this.isRepeat || this.ran !== 'not-run') return false
    const want = forCapability({ ...this.want(), holder: undefined, outgrown: offer }, offer.name)
    if (this.host.table.poolFor(want).field.bids.length === 0) return false
    this.outgrown = offer
    return true
  }

  /** Whether a sound provider besides this one could take the call before its deadline. */
  protected hasOther(besides: Route | undefined): boolean {
    const { chooser, table } = this.host
    return tiersOf({ ...this.want(), needs: 'slot' }).some((tier) =>
      table
        .poolFor(tier)
        .field.bids.some(
          ({ route }) => route !== besides && route.pausedUntil < this.deadline && chooser.isSound(route, tier)
        )
    )
  }

  protected want(): Want {
    const { capability, parent, settings } = this.order
    const { except, idempotentOnly, outgrown, placed: holder } = this
    // Only the provider can tell whether the slot that it would wait for is its own ancestor's.
    const mayLoop = parent !== undefined && ancestorsAt(parent.path, capability).length > 0
    const isSticky = settings.affinity !== undefined
    const needs = isSticky && holder === undefined ? 'routes' : mayLoop ? 'link' : 'slot'
    const { criteria, to } = settings
    const drained = parent && this.host.drained
    const want: Want = { capability, to, criteria, outgrown, idempotentOnly, holder, isSticky, except, drained, needs }
    // Work that may have run at its holder belongs there, whatever that has since become.
    return holder !== undefined && this.ran !== 'not-run' ? withoutConstraints(want) : want
  }

  protected seek(): void {
    this.isSeeking = true
    this.host.dispatcher.seek(this, this.want(), this.hasBeenSent)
    if (!this.place) return
    this.span.note(this.waitingSince, { type: 'queued' })
    this.adoptOfferedTimeout()
    if (this.host.table.pausesEndBy >= this.deadline) this.failIfPausedPastDeadline()
  }

  /** As if it had been told so itself. A task waits, since a provider may yet come. */
  private failIfPausedPastDeadline(): void {
    if (this.order.task !== undefined || this.hasBeenSent || this.hasOther(undefined)) return
    const { chooser, node, table } = this.host
    const paused = tiersOf({ ...this.want(), needs: 'slot' }).flatMap((tier) =>
      table.poolFor(tier).field.bids.flatMap(({ route }) => (chooser.isSound(route, tier) ? route : []))
    )
    const [first] = paused.toSorted((a, b) => a.pausedUntil - b.pausedUntil)
    if (!first) return
    const retryAfterMs = Math.ceil(first.pausedUntil - node.clock.now())
    const fault = `"${first.offer.name}" at "${first.agent}" has asked for a pause that outlasts this call's deadline.`
    this.fail(refusal('BUSY', `${fault} Come back in ${retryAfterMs} ms, or raise \`timeoutMs\`.`, { retryAfterMs }))
  }

  /** Always on a timer, so that the dispatcher is never entered from inside itself. */
  protected seekAfter(delayMs: number): void {
    this.stopSeeking()
    this.isSeeking = true
    this.pause = this.host.node.clock.after(delayMs, () => this.seek())
  }

  protected stopSeeking(): void {
    this.search++
    this.isSeeking = false
    this.pause?.cancel()
    this.host.dispatcher.withdraw(this)
  }

  /** The capability's own timeout also bounds the wait for a slot. */
  protected adoptOfferedTimeout(): void {
    if (this.hasBeenSent || this.order.settings.timeoutMs !== undefined) return
    const timeoutMs = this.host.dispatcher.routesFor(this.want())[0]?.offer.timeoutMs
    if (timeoutMs !== undefined) this.setDeadline(timeoutMs)
  }

  protected setDeadline(providersTimeoutMs: number | undefined): void {
    const { parent, settings } = this.order
    const timeoutMs = settings.timeoutMs ?? providersTimeoutMs ?? (parent ? Infinity : defaults.timeoutMs)
    const deadline = Math.min(this.startedAt + (settings.delayMs ?? 0) + timeoutMs, parent?.deadline ?? Infinity)
    if (deadline === this.deadline) return
    // A whole timeout, where it can be, since Node keeps timers of one length in one cheap list.
    const waitMs = this.timer || parent || settings.delayMs ? deadline - this.host.node.clock.now() : timeoutMs
    this.timer?.cancel()
    this.deadline = deadline
    this.expireAfter(waitMs)
  }

  /** A delay and a timeout together can be more than one timer holds. */
  private expireAfter(waitMs: number): void {
    const { clock } = this.host.node
    if (waitMs <= limits.timeoutMs) this.timer = clock.after(waitMs, () => this.expire())
    else this.timer = clock.after(limits.timeoutMs, () => this.expireAfter(this.deadline - clock.now()))
  }

  protected get allowedMs(): number {
    return this.deadline - this.startedAt - (this.order.settings.delayMs ?? 0)
  }

  protected expire(): void {
    const isUnsent = this.legs.length === 0 && this.ran === 'not-run'
    if (isUnsent && !this.isRepeat && !this.heldAt && isRuledOut(this.host, this.want())) return this.giveUp()
    const { capability, settings } = this.order
    const allowedMs = Math.round(this.allowedMs)
    if (allowedMs < 0 && settings.delayMs) {
      return this.fail(refusal('DEADLINE', `The \`delayMs\` of "${capability}" ends after its parent's deadline.`))
    }
    if (this.heldAt !== undefined) {
      const fault = `"${capability}" was still waiting for an operator's approval at "${this.heldAt}" after ${allowedMs} ms.`
      return this.fail(
        refusal('DEADLINE', `${fault} \`reach approvals\` lists what waits. Raise \`timeoutMs\` to wait longer.`)
      )
    }
    const unsent = this.turn?.isWaiting
      ? 'did not get its turn under its `affinity`'
      : 'found no provider free to take it'
    const message = `"${capability}" ${isUnsent ? unsent : 'gave no result'} within ${Math.max(0, allowedMs)} ms.`
    this.fail(refusal('DEADLINE', `${message} Raise \`timeoutMs\` if that is too short.`))
  }
}
