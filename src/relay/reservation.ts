/** Keeps this node reserved at one relay, through the relay's restarts. */
import { backoffMs } from '../protocol/chance.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { SECOND } from '../protocol/limits.ts'
import { reasonOf, type DialFailure, type PeerHint, type Target } from '../protocol/ports.ts'
import { Line } from './line.ts'

const REDIAL = { initialMs: 250, maxMs: 2 * SECOND }

/** A failed dial, or the limit of reservations that the relay says it is at. */
export type Setback = DialFailure | { limit: number }

export interface ReservationListener {
  /** With each of the relay's answers. `guests` are the teammates that have been there longest. */
  held(guests: string[], isFirst: boolean): void
  failed(setback: Setback): void
}

export class Reservation {
  /** Resolves when the first attempt has ended, either way. */
  readonly tried: Promise<void>
  /** It outlasts the reservation: peers that redial then have the right address as soon as the relay is back. */
  relay: PeerHint | undefined
  isHeld = false
  failures = 0
  private readonly node: NodeContext
  private readonly target: () => Target
  private readonly listener: ReservationListener
  private readonly chores: Chores
  private line: Line | undefined
  private onTried!: () => void

  constructor(node: NodeContext, target: () => Target, listener: ReservationListener) {
    this.node = node
    this.target = target
    this.listener = listener
    this.chores = new Chores(node.clock)
    this.tried = new Promise((resolve) => (this.onTried = resolve))
    void this.reserve()
  }

  stop(): void {
    this.chores.stop()
    this.line?.end()
    this.onTried()
  }

  private async reserve(): Promise<void> {
    const target = this.target()
    const channel = await this.node.network.open(target, 'relay').catch(reasonOf)
    if (typeof channel === 'string') return this.retry(channel)
    if (this.chores.stopped) return channel.close()
    const { id, team, limits } = channel.peer
    const isMember = team === this.node.self.principal.team && !limits?.relayOnly
    let setback: Setback = 'absent'
    const line: Line = new Line(this.node, channel, {
      tick: (isPingDue) => isPingDue && line.send({ kind: 'ping' }),
      message: (message) => {
        if (message.kind === 'full') setback = { limit: message.limit }
        if (message.kind !== 'reserved') return
        const isFirst = !this.relay
        // Teammates dial these unchecked, so a partner's relay, or a relay-only one, has no say in them.
        const addresses = target.id === undefined ? [...target.addresses] : []
        this.relay = { id, addresses: isMember ? [...addresses, ...message.addresses] : addresses }
        this.isHeld = true
        this.failures = 0
        this.listener.held(message.guests, isFirst)
        this.onTried()
      },
      ended: () => this.retry(setback)
    })
    this.line = line
    line.send({ kind: 'ping' })
  }

  private retry(setback: Setback): void {
    if (this.chores.stopped) return
    this.isHeld = false
    this.chores.after(backoffMs(this.node.random, REDIAL, ++this.failures), () => void this.reserve())
    this.listener.failed(setback)
    this.onTried()
  }
}
