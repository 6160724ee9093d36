/** This node's link to one provider: its exchanges, its liveness, and resuming them when a connection breaks. */
import { BusyMap } from '../../protocol/busy-map.ts'
import type { Federation } from '../../federation/federation.ts'
import { backoffMs } from '../../protocol/chance.ts'
import type { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { ACCEPTED, ANSWER, UPDATE } from '../../protocol/envelopes.ts'
import type { Frame, Garbled, Request } from '../../protocol/envelopes.ts'
import type { ErrorCode } from '../../protocol/errors.ts'
import { failure, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { limits, MINUTE, SECOND } from '../../protocol/limits.ts'
import { reasonOf, type Bar, type Channel, type DialFailure, type Timer } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Route } from '../../routing/route.ts'
import type { Wire } from '../wire.ts'
import type { Leg, LegOwner } from './leg.ts'
import { Receipts } from './receipts.ts'

/** Ticks are counted, not time, so that a pause of this node is not blamed on the other. */
export const TICK_MS = 250
const PING_AFTER_TICKS = SECOND / TICK_MS
export const SILENT_AFTER_TICKS = (3 * SECOND) / TICK_MS
const WELCOME_WITHIN_TICKS = (6 * SECOND) / TICK_MS
const UNUSED_AFTER_TICKS = MINUTE / TICK_MS
/** Time for a provider whose process has ended to come back with its stored answers. */
const RESTART_GRACE_MS = 5 * SECOND
const REDIAL = { initialMs: 100, maxMs: SECOND }
/** A link that nobody has redialled for this long no longer says that its peer is out of reach. */
const FAILURE_COUNTS_FOR_MS = 3 * SECOND

export interface LinkHost {
  node: NodeContext
  chores: Chores
  federation: Federation
  open(link: Link, fresh: boolean): Promise<Channel>
  nextLinkNumber(): number
  onState(link: Link, before: LinkState): void
  onDialFailed(link: Link): void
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

/** `down`: the last dial failed. Only a link that is `up` is given work. */
export type LinkState = 'idle' | 'connecting' | 'up' | 'silent' | 'down'

export class Link {
  readonly peer: string
  state: LinkState = 'idle'
  failure: DialFailure | undefined
  failedDials = 0
  /** Who the provider was when it was last reached, and the short form of that. */
  principal: Principal | undefined
  badge: string | undefined
  private readonly host: LinkHost
  private readonly legs = new BusyMap<number, Leg>()
  private wire: Wire | undefined
  /** The provider's token, once it has welcomed this wire. */
  private session: string | undefined
  private lastIncarnation: string | undefined
  private isDialling = false
  private redialAt = -Infinity
  private redial: Timer | undefined
  private absentSince: number | undefined
  private quietTicks = 0
  private unusedTicks = 0
  private expectsReply = false
  private readonly receipts: Receipts

  constructor(peer: string, host: LinkHost) {
    this.peer = peer
    this.host = host
    this.receipts = new Receipts(host.chores, () => this.wire)
  }

  get hasRoom(): boolean {
    return this.state === 'up' && this.legs.size < limits.exchangesPerLink
  }

  /** The provider's, once it has welcomed this link. */
  get incarnation(): string | undefined {
    return this.session && this.lastIncarnation
  }

  get isUnused(): boolean {
    return this.unusedTicks > UNUSED_AFTER_TICKS
  }

  private get isFailureStale(): boolean {
    const isLeftAlone = !this.wire && !this.isDialling && this.legs.size === 0
    return isLeftAlone && this.host.node.clock.now() - this.redialAt > FAILURE_COUNTS_FOR_MS
  }

  hasSilentLeg(test: (leg: Leg) => boolean): boolean {
    const isSilent = this.state === 'silent' || (this.state === 'down' && this.failure === 'silent')
    return isSilent && [...this.legs.values()].some((leg) => !leg.isAbandoned && test(leg))
  }

  /** Dials if there is no wire, and the backoff has passed. */
  want(): void {
    this.unusedTicks = 0
    if (!this.wire && this.host.node.clock.now() >= this.redialAt) void this.dial()
  }

  /** There is news of the peer, so the last failure no longer counts. */
  retryNow(): void {
    if (this.state !== 'down') return
    this.redialAt = -Infinity
    if (this.legs.size > 0) this.want()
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

  /** Sends a frame whose loss does no harm. With `expectsReply`, silence counts against the link. */
  tell(frame: Frame, { expectsReply = false } = {}): void {
    this.expectsReply ||= expectsReply
    this.wire?.send(frame)
  }

  tick(): void {
    this.unusedTicks = this.legs.size > 0 ? 0 : this.unusedTicks + 1
    if (this.state === 'down' && this.isFailureStale) this.setState('idle')
    if (!this.wire || (this.state === 'up' && this.legs.size === 0 && !this.expectsReply)) return
    this.quietTicks++
    if (this.session === undefined) {
      if (this.quietTicks <= WELCOME_WITHIN_TICKS) return
      this.dropWire('sever')
      return this.onDialFailed('silent')
    }
    if (this.quietTicks % PING_AFTER_TICKS === 0) this.wire.send({ kind: 'ping' })
    if (this.quietTicks <= SILENT_AFTER_TICKS) return
    this.setState('silent')
    // The connection may be dead though the peer is not. The old one is kept until a new one works.
    if (this.host.node.clock.now() >= this.redialAt) void this.dial()
  }

  /** The provider has been shut out of its team, so no answer of its will be heard. */
  shutOut(bar: Bar): void {
    this.dropWire('close')
    this.failure = 'shunned'
    this.setState('down')
    for (const leg of this.legs.values()) this.finish(leg, providerBarred(leg.route.agent, bar))
  }

  /** As after a broken connection. */
  reconnect(): void {
    if (this.wire) this.onClosed()
  }

  /** Call once no call waits on the link. */
  close(): void {
    this.redial?.cancel()
    this.receipts.flush('send')
    this.wire?.send({ kind: 'bye' })
    this.dropWire('close')
    this.setState('idle')
  }

  private async dial(): Promise<void> {
    if (this.isDialling || this.host.chores.stopped) return
    this.isDialling = true
    if (this.state === 'idle') this.setState('connecting')
    const opened = await this.host.open(this, this.wire !== undefined).catch(reasonOf)
    this.isDialling = false
    const isNeeded = this.state !== 'up' && this.state !== 'idle' && !this.host.chores.stopped
    if (typeof opened !== 'string') return isNeeded ? this.greet(opened) : opened.close()
    if (!isNeeded) return
    // Nothing listens there now, so the silent connection leads nowhere.
    if (opened === 'absent') this.dropWire('sever')
    this.onDialFailed(opened)
  }

  private greet(channel: Channel): void {
    // The hello lists what is open, so nothing more may be sent on the old wire.
    this.dropWire('sever')
    this.quietTicks = 0
    this.principal = channel.peer
    this.badge = this.host.node.roster.badgeOf(channel.peer)
    const wire: Wire = (this.wire = this.host.federation.wire('calling', channel, {
      frame: (frame) => this.receive(frame),
      heard: () => {
        this.quietTicks = 0
        this.expectsReply = false
        if (this.state === 'silent' && this.session !== undefined) this.setState('up')
      },
      closed: () => this.onClosed(),
      flushing: () => this.receipts.flush('append')
    }))
    // A restarted provider is sent a task afresh, as only the whole request can take it up again.
    const open = Array.from(this.legs.values(), ({ id, session, key, fingerprint, isTask }) => ({
      id,
      fingerprint,
      session,
      key: isTask ? undefined : key
    }))
    wire.send({ kind: 'hello', incarnation: this.host.node.incarnation, link: this.host.nextLinkNumber(), open })
  }

  private receive(frame: Frame | Garbled): void {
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
        this.session = frame.session
        this.lastIncarnation = frame.session.split('.')[0]
        this.failure = this.absentSince = undefined
        this.failedDials = 0
        return this.setState('up')
      case 'bye':
        return this.onBye()
      default:
        return this.host.onFrame(this, frame)
    }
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

  private onBye(): void {
    const { session } = this
    this.dropWire('close')
    this.setState('connecting')
    for (const leg of this.legs.values()) {
      if (leg.session === session)
        this.finish(leg, refusal('UNREACHABLE', 'The provider shut down before the call started.'))
    }
    this.onDialFailed('absent')
  }

  private onClosed(): void {
    const wasWelcomed = this.session !== undefined
    this.dropWire('close')
    if (!wasWelcomed) return this.onDialFailed('absent')
    this.redialAt = -Infinity
    this.setState(this.legs.size > 0 || this.isDialling ? 'connecting' : 'idle')
    if (this.legs.size > 0) this.want()
  }

  private onDialFailed(reason: DialFailure): void {
    const { chores, node } = this.host
    const now = node.clock.now()
    const pauseMs = backoffMs(node.random, REDIAL, ++this.failedDials)
    this.failure = reason
    this.redialAt = now + pauseMs
    // Silence settles nothing: only an address that answers, without the peer, shows that its process is gone.
    this.absentSince = reason === 'silent' ? undefined : (this.absentSince ?? now)
    this.host.onDialFailed(this)
    if (this.wire) return
    this.setState('down')
    if (now - (this.absentSince ?? now) >= RESTART_GRACE_MS) {
      for (const leg of this.legs.values()) {
        const advice = 'Find out whether it took effect; a capability that is `idempotent` is retried by itself.'
        this.finish(leg, failure('UNREACHABLE', 'unknown', `"${leg.route.agent}" went away with the call. ${advice}`))
      }
    }
    this.redial?.cancel()
    if (this.legs.size > 0)
      this.redial = chores.after(pauseMs, () => this.legs.size > 0 && !this.wire && void this.dial())
  }

  private dropWire(how: 'close' | 'sever'): void {
    this.wire?.[how]()
    this.wire = this.session = undefined
    this.receipts.clear()
    for (const leg of this.legs.values()) if (leg.isAbandoned) this.remove(leg)
  }

  private setState(state: LinkState): void {
    const before = this.state
    if (state === before) return
    this.state = state
    this.host.onState(this, before)
    if (state === 'up' || before === 'up') for (const leg of [...this.legs.values()]) leg.owner.onLinkChanged()
  }
}
