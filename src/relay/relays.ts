/**
 * Chooses the relays that this node reserves at. A node cannot tell who is able to dial it, so it reserves whenever its
 * team has a relay. With none, nothing here runs.
 */
import type { Entry } from '../discovery/catalog.ts'
import { DIAL_EXPLANATIONS } from '../discovery/dial-failures.ts'
import type { Discovery } from '../discovery/discovery.ts'
import { sample } from '../protocol/chance.ts'
import { within } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { libraryError } from '../protocol/errors.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import type { DialFailure, PeerHint, Target } from '../protocol/ports.ts'
import { Reservation } from './reservation.ts'

/** In the manifest of a member that relays. */
export const RELAY_TAG = 'reach.relay'

/** So that the loss of one leaves the node reachable. */
const WANTED = 2
/** After this many in a row, another relay is taken as well, if there is one. */
const FAILURES_BEFORE_ANOTHER = 3
const FIRST_TRY_MS = 2 * SECOND

export class Relays {
  private readonly node: NodeContext
  private readonly discovery: Discovery
  /** By address: seeds that relay, and `via`. Others expect to meet this node there, so they are never given up. */
  private readonly given = new Map<string, Reservation>()
  /** By peer ID, from the catalog. */
  private readonly chosen = new Map<string, Reservation>()
  private readonly offered = new Map<string, Entry>()
  private isStopped = false

  constructor(node: NodeContext, discovery: Discovery) {
    this.node = node
    this.discovery = discovery
    discovery.catalog.onChange((entry) => {
      const isOffered = entry.listed && RELAY_TAG in entry.manifest.body.tags && entry.id !== node.self.principal.id
      if (isOffered) this.offered.set(entry.id, entry)
      if (isOffered || this.offered.delete(entry.id)) this.review()
    })
  }

  /** Resolves once the node's manifest names the relay, or that has failed or is slow. */
  async reserveAt(address: string, { isSeed }: { isSeed: boolean }): Promise<void> {
    if (this.isStopped) return
    const reservation = this.given.get(address) ?? this.reserve(() => ({ addresses: [address] }), isSeed)
    this.given.set(address, reservation)
    await within(this.node.clock, FIRST_TRY_MS, reservation.tried)
  }

  stop(): void {
    this.isStopped = true
    for (const reservation of this.all()) reservation.stop()
  }

  private all(): Reservation[] {
    return [...this.given.values(), ...this.chosen.values()]
  }

  private reserve(target: () => Target, isSeed: boolean): Reservation {
    let reported: DialFailure | 'full' | undefined
    const reservation: Reservation = new Reservation(this.node, target, {
      held: (guests, isFirst) => {
        reported = undefined
        this.advertise()
        // The dial of the seed is about to meet one.
        if (!(isFirst && isSeed)) this.meet(reservation.relay!, guests)
      },
      failed: (setback) => {
        const { id, addresses } = target()
        const isFull = typeof setback !== 'string'
        const reason = isFull ? 'full' : setback
        // Discovery reports on seeds and members. Nothing else would tell of a wrong `via`, or of a full relay.
        const isWrongVia = id === undefined && !isSeed && reservation.failures >= FAILURES_BEFORE_ANOTHER
        if ((isFull || isWrongVia) && reason !== reported) {
          reported = reason
          const fault = isFull ? explainFull(setback.limit) : EXPLANATIONS[setback]
          const message = `The relay at ${addresses[0]} ${fault}. It will be tried again.`
          this.node.events.problem(libraryError(isFull ? 'BUSY' : 'UNREACHABLE', message))
        }
        this.review()
      }
    })
    return reservation
  }

  private review(): void {
    if (this.isStopped) return
    for (const [id, reservation] of this.chosen) {
      // A relay that is merely lost is kept while there is no other, since it may be this node's only way back.
      const hasLeft = this.discovery.catalog.get(id)?.manifest.body.left ?? true
      const isSpare = hasLeft || this.all().filter(({ isHeld }) => isHeld).length >= WANTED
      if (reservation.failures < FAILURES_BEFORE_ANOTHER || !isSpare) continue
      reservation.stop()
      this.chosen.delete(id)
      this.advertise()
    }
    const all = this.all()
    const sound = all.filter(({ failures }) => failures < FAILURES_BEFORE_ANOTHER)
    const room = Math.min(WANTED - sound.length, limits.relay.perNode - all.length)
    const others = [...this.offered.values()].filter(
      ({ id }) => !this.chosen.has(id) && !all.some(({ relay }) => relay?.id === id)
    )
    for (const entry of room > 0 ? sample(this.node.random, others, room) : []) {
      const { id } = entry
      const target = () => ({ id, addresses: (this.offered.get(id) ?? entry).manifest.body.addresses })
      this.chosen.set(id, this.reserve(target, false))
    }
  }

  private advertise(): void {
    const relays = this.all().flatMap(({ relay }) => relay ?? [])
    if (!this.node.network.useRelays?.(relays)) return
    this.discovery.presence.changed()
    this.discovery.presence.flush()
  }

  /** It joins again a team that the relay's absence had split. */
  private meet({ id: relay, addresses }: PeerHint, guests: string[]): void {
    const through = addresses.map((address) => `${address.replace(/\/p2p\/\w+$/, '')}/p2p/${relay}/p2p-circuit`)
    this.discovery.neighbours.meet(guests.slice(0, 1).map((id) => ({ id, addresses: through })))
  }
}

const explainFull = (limit: number) =>
  `is at its limit of ${limit} reservations for this team, so this node cannot be dialled through it. Add a relay`

const EXPLANATIONS: Record<DialFailure, string> = {
  ...DIAL_EXPLANATIONS,
  absent: 'has no node listening, or one that was started without `--relay`',
  'other-team': 'belongs neither to this team nor to a partner, or has not added this team'
}
