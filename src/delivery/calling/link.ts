/** This node's link to one provider: its exchanges, and what becomes of them when its line breaks. */
import { BusyMap } from '../../protocol/busy-map.ts'
import { ACCEPTED, ANSWER, UPDATE } from '../../protocol/envelopes.ts'
import type { Frame, Garbled, Hello, Request } from '../../protocol/envelopes.ts'
import type { ErrorCode } from '../../protocol/errors.ts'
import { failure, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { isInconclusive, type Bar } from '../../protocol/ports.ts'
import type { Route } from '../../routing/route.ts'
import type { Leg, LegOwner } from './leg.ts'
import { Line, type LineHost } from './line.ts'
import { Receipts } from './receipts.ts'

export interface LinkHost extends LineHost<Link> {
  onLegEnded(leg: Leg): void
  onFrame(link: Link, frame: Frame): void
}

export function providerBarred(agent: string, bar: Bar): Failure {
  const fate = bar === 'retired' ? "was shut out, since its invite's key is retired," : `was ${bar}`
  return failure(
    'UNREACHABLE',
    'unknown',
    `"${agent}" ${fate} while it held this work. Find out whether it took effect.`
  )
}

export class Link extends Line {
  protected readonly host: LinkHost
  protected readonly onFlushing = () => this.receipts.flush('append')
  private readonly legs = new BusyMap<number, Leg>()
  private readonly receipts: Receipts

  constructor(peer: string, host: LinkHost) {
    super(peer)
    this.host = host
    this.receipts = new Receipts(host.chores, () => this.wire)
  }

  get hasRoom(): boolean {
    return this.state === 'up' && this.legs.size < limits.exchangesPerLink
  }

  protected get isBusy(): boolean {
    return this.legs.size > 0
  }

  hasSilentLeg(test: (leg: Leg) => boolean): boolean {
    const isSilent = this.state === 'silent' || (this.state === 'down' && isInconclusive(this.failure))
    return isSilent && [...this.legs.values()].some((leg) => !leg.isAbandoned && test(leg))
  }

  /** Only when the link is up. */
  begin(request: Request, route: Route, owner: LegOwner, now: number): Leg {
    const { id, key, fingerprint } = request
    const leg: Leg = {
      id,
      link: this,
      route,
      session: this.session!,
      key,
      fingerprint,
      attempt: request.attempt,
      isTask: request.task !== undefined,
      owner,
      isAbandoned: false,
      answeredAt: NaN,
      startedAt: now
    }
    this.legs.set(id, leg)
    if (route.inFlight++ === 0) route.activeAt = now
    this.unusedTicks = 0
    this.wire!.send(request)
    return leg
  }

  /** Returns true if the request had not left, and so never will. */
  abandon(leg: Leg, why: ErrorCode): boolean {
    leg.isAbandoned = true
    const isRetracted = this.wire?.retract(leg.id) ?? false
    // With no wire, leaving it out of the next hello cancels it.
    if (isRetracted || !this.wire) this.remove(leg)
    // Keyed work outlives a node that closes, as it does one that is killed: a repeat of the key will want its result.
    else if (why !== 'CLOSED' || leg.key === undefined) {
      this.wire.send({ kind: 'cancel', id: leg.id, expired: why === 'DEADLINE' })
    }
    return isRetracted
  }

  /** Lets the provider delete its record of a task. If this is lost, the record expires by itself. */
  release(key: string): void {
    if (this.wire) this.receipts.release(key)
  }

  /** The provider has been shut out of its team, so no answer of its will be heard. */
  shutOut(bar: Bar): void {
    this.shun()
    for (const leg of this.legs.values()) this.finish(leg, providerBarred(leg.route.agent, bar))
  }

  override close(): void {
    this.receipts.flush('send')
    super.close()
  }

  protected openExchanges(): Hello['open'] {
    // A restarted provider is sent a task afresh, as only the whole request can take it up again.
    return Array.from(this.legs.values(), ({ id, session, key, fingerprint, isTask }) => ({
      id,
      fingerprint,
      session,
      key: isTask ? undefined : key
    }))
  }

  protected receive(frame: Frame | Garbled): void {
    switch (frame.kind) {
      case ANSWER:
        return this.onAnswer(frame.id, frame.body, frame.load)
      case 'garbled':
        this.host.node.events.emit?.({ type: 'peer.garbled', peer: this.peer })
        return this.onAnswer(
          frame.id,
          failure('INVALID_OUTPUT', 'unknown', "The provider's answer could not be read."),
          0
        )
      case ACCEPTED: {
        const leg = this.legs.get(frame.id)
        leg?.route.reportLoad(frame.load, this.host.node.clock.now())
        return leg?.owner.onAccepted(leg, frame.queued)
      }
      case 'held': {
        const leg = this.legs.get(frame.id)
        return leg && !leg.isAbandoned ? leg.owner.onHeld(leg) : undefined
      }
      case UPDATE: {
        const leg = this.legs.get(frame.id)
        return leg && !leg.isAbandoned ? leg.owner.onUpdate(leg, frame) : undefined
      }
      case 'welcome':
        return this.onWelcome(frame.session)
      case 'bye':
        return this.onBye()
      default:
        return this.host.onFrame(this, frame)
    }
  }

  protected onLeft(session: string | undefined): void {
    for (const leg of this.legs.values()) {
      if (leg.session === session)
        this.finish(leg, refusal('UNREACHABLE', 'The provider shut down before the call started.'))
    }
  }

  protected onGone(): void {
    for (const leg of this.legs.values()) {
      const advice = 'Find out whether it took effect; a capability that is `idempotent` is retried by itself.'
      this.finish(leg, failure('UNREACHABLE', 'unknown', `"${leg.route.agent}" went away with the call. ${advice}`))
    }
  }

  protected onWireDropped(): void {
    this.receipts.clear()
    for (const leg of this.legs.values()) if (leg.isAbandoned) this.remove(leg)
  }

  protected onAvailabilityChanged(): void {
    for (const leg of [...this.legs.values()]) leg.owner.onLinkChanged()
  }

  private onAnswer(id: number, answer: Answer, load: number): void {
    this.receipts.confirm(id)
    const leg = this.legs.get(id)
    if (leg) this.finish(leg, answer, load)
  }

  private finish(leg: Leg, answer: Answer, load = 0): void {
    this.legs.delete(leg.id)
    leg.route.inFlight--
    leg.answeredAt = this.host.node.clock.now()
    leg.route.reportLoad(load, leg.answeredAt)
    leg.owner.onAnswer(leg, answer)
    this.host.onLegEnded(leg)
  }

  private remove(leg: Leg): void {
    if (this.legs.delete(leg.id)) leg.route.inFlight--
  }
}
