/** The half of a link that keeps a wire open to one provider: dialling, liveness and backoff. */
import type { Federation } from '../../federation/federation.ts'
import { backoffMs } from '../../protocol/chance.ts'
import type { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { Frame, Garbled, Hello } from '../../protocol/envelopes.ts'
import { MINUTE, SECOND } from '../../protocol/limits.ts'
import { isInconclusive, reasonOf, type Channel, type DialFailure, type Timer } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Wire } from '../wire.ts'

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

export interface LineHost<Hosted> {
  node: NodeContext
  chores: Chores
  federation: Federation
  open(link: Hosted, fresh: boolean): Promise<Channel>
  nextLinkNumber(): number
  onState(link: Hosted, before: LinkState): void
  onDialFailed(link: Hosted): void
}

/** `down`: the last dial failed. Only a link that is `up` is given work. */
export type LinkState = 'idle' | 'connecting' | 'up' | 'silent' | 'down'

/** A base of `Link` rather than a member, so that each call finds the state and the wire on the link itself. */
export abstract class Line {
  readonly peer: string
  state: LinkState = 'idle'
  failure: DialFailure | undefined
  failedDials = 0
  /** Who the provider was when it was last reached, and the short form of that. */
  principal: Principal | undefined
  badge: string | undefined
  protected abstract readonly host: LineHost<this>
  /** The wire is about to write. */
  protected abstract readonly onFlushing: () => void
  protected wire: Wire | undefined
  /** The provider's token, once it has welcomed this wire. */
  protected session: string | undefined
  protected unusedTicks = 0
  private lastIncarnation: string | undefined
  private isDialling = false
  private redialAt = -Infinity
  private redial: Timer | undefined
  private absentSince: number | undefined
  private quietTicks = 0
  private expectsReply = false

  constructor(peer: string) {
    this.peer = peer
  }

  /** Exchanges are open, so the line is watched, and redialled if it breaks. */
  protected abstract get isBusy(): boolean
  protected abstract openExchanges(): Hello['open']
  protected abstract receive(frame: Frame | Garbled): void
  /** The provider has shut down, having answered all that it started in this session. */
  protected abstract onLeft(session: string | undefined): void
  /** The provider's process has ended, and has not come back in time. */
  protected abstract onGone(): void
  protected abstract onWireDropped(): void
  protected abstract onAvailabilityChanged(): void

  /** The provider's, once it has welcomed this link. */
  get incarnation(): string | undefined {
    return this.session && this.lastIncarnation
  }

  get isUnused(): boolean {
    return this.unusedTicks > UNUSED_AFTER_TICKS
  }

  private get isFailureStale(): boolean {
    const isLeftAlone = !this.wire && !this.isDialling && !this.isBusy
    return isLeftAlone && this.host.node.clock.now() - this.redialAt > FAILURE_COUNTS_FOR_MS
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
    if (this.isBusy) this.want()
  }

  /** Sends a frame whose loss does no harm. With `expectsReply`, silence counts against the link. */
  tell(frame: Frame, { expectsReply = false } = {}): void {
    this.expectsReply ||= expectsReply
    this.wire?.send(frame)
  }

  tick(): void {
    this.unusedTicks = this.isBusy ? 0 : this.unusedTicks + 1
    if (this.state === 'down' && this.isFailureStale) this.setState('idle')
    if (!this.wire || (this.state === 'up' && !this.isBusy && !this.expectsReply)) return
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

  /** As after a broken connection. */
  reconnect(): void {
    if (this.wire) this.onClosed()
  }

  /** Call once no call waits on the link. */
  close(): void {
    this.redial?.cancel()
    this.wire?.send({ kind: 'bye' })
    this.dropWire('close')
    this.setState('idle')
  }

  protected shun(): void {
    this.dropWire('close')
    this.failure = 'shunned'
    this.setState('down')
  }

  protected onWelcome(session: string): void {
    this.session = session
    this.lastIncarnation = session.split('.')[0]
    this.failure = this.absentSince = undefined
    this.failedDials = 0
    this.setState('up')
  }

  protected onBye(): void {
    const { session } = this
    this.dropWire('close')
    this.setState('connecting')
    this.onLeft(session)
    this.onDialFailed('absent')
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
    this.wire = this.host.federation.wire('calling', channel, {
      frame: (frame) => this.receive(frame),
      heard: () => {
        this.quietTicks = 0
        this.expectsReply = false
        if (this.state === 'silent' && this.session !== undefined) this.setState('up')
      },
      closed: () => this.onClosed(),
      flushing: this.onFlushing
    })
    const { incarnation } = this.host.node
    this.wire.send({ kind: 'hello', incarnation, link: this.host.nextLinkNumber(), open: this.openExchanges() })
  }

  private onClosed(): void {
    const wasWelcomed = this.session !== undefined
    this.dropWire('close')
    if (!wasWelcomed) return this.onDialFailed('absent')
    this.redialAt = -Infinity
    this.setState(this.isBusy || this.isDialling ? 'connecting' : 'idle')
    if (this.isBusy) this.want()
  }

  private onDialFailed(reason: DialFailure): void {
    const { chores, node } = this.host
    const now = node.clock.now()
    const pauseMs = backoffMs(node.random, REDIAL, ++this.failedDials)
    this.failure = reason
    this.redialAt = now + pauseMs
    // Silence settles nothing: only an address that answers, without the peer, shows that its process is gone.
    this.absentSince = isInconclusive(reason) ? undefined : (this.absentSince ?? now)
    this.host.onDialFailed(this)
    if (this.wire) return
    this.setState('down')
    if (now - (this.absentSince ?? now) >= RESTART_GRACE_MS) this.onGone()
    this.redial?.cancel()
    if (this.isBusy) this.redial = chores.after(pauseMs, () => this.isBusy && !this.wire && void this.dial())
  }

  private dropWire(how: 'close' | 'sever'): void {
    this.wire?.[how]()
    this.wire = this.session = undefined
    this.onWireDropped()
  }

  private setState(state: LinkState): void {
    const before = this.state
    if (state === before) return
    this.state = state
    this.host.onState(this, before)
    if (state === 'up' || before === 'up') this.onAvailabilityChanged()
  }
}
