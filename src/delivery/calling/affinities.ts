/** For each affinity key: whose turn it is, and which instance it leads to. */
import type { Clock } from '../../protocol/ports.ts'
import { rankForKey } from '../../routing/rendezvous.ts'
import type { Route } from '../../routing/route.ts'
import { Fifo, type Place } from '../fifo.ts'
import type { Retained } from '../retained.ts'
import { Serial } from '../serial.ts'

const PLACES_KEPT = 100_000

export interface Turn {
  readonly key: string
  /** Empty until it is in line. */
  ticket: string
  readonly begin: () => void
  place: Place<Turn> | undefined
  isWaiting: boolean
}

/** Tasks come back from disk one at a time, after calls that were made later, so the two wait apart. */
interface Line {
  current: Turn | undefined
  readonly calls: Fifo<Turn>
  readonly tasks: Fifo<Turn>
}

export class Affinities {
  private readonly clock: Clock
  private readonly retained: Retained
  private readonly lines = new Map<string, Line>()
  /** Work that has been sent and is not yet in line. */
  private readonly arriving = new Serial()
  private places = new Map<string, string>()
  private olderPlaces = new Map<string, string>()

  constructor(clock: Clock, retained: Retained) {
    this.clock = clock
    this.retained = retained
  }

  /** A task brings the ticket that it got when it was sent. `begin` is never called before this returns. */
  await(key: string, ticket: string | undefined, begin: () => void): Turn {
    const turn: Turn = { key, ticket: '', begin, place: undefined, isWaiting: true }
    if (ticket !== undefined) this.enter(turn, ticket, 'tasks')
    else void this.inOrder(key, false, async () => this.enter(turn, this.retained.nextTicket(), 'calls'))
    return turn
  }

  /** Runs `arrive`, which takes a ticket, in the order sent. One that `isSlow` to take it holds up those that follow. */
  inOrder<T>(key: string | undefined, isSlow: boolean, arrive: () => Promise<T>): Promise<T> {
    return key !== undefined && (isSlow || this.arriving.isBusy(key)) ? this.arriving.run(key, arrive) : arrive()
  }

  leave(turn: Turn): void {
    turn.isWaiting = false
    const line = this.lines.get(turn.key)
    turn.place?.queue.remove(turn.place)
    turn.place = undefined
    if (line?.current !== turn) return
    line.current = undefined
    this.advanceSoon(turn.key, line)
  }

  /**
   * A key stays where it is while that instance takes work, even if a newcomer would rank above it. Its capabilities
   * share an instance where they can, and one that is provided elsewhere does not draw the others there.
   */
  place(key: string, listed: readonly Route[]): Route {
    const available = listed.filter(({ offer }) => !offer.unavailable)
    const routes = available.length > 0 ? available : listed
    const ofCapability = `${key} ${routes[0]!.offer.name}`
    const known = (name: string) => {
      const peer = this.places.get(name) ?? this.olderPlaces.get(name)
      return routes.find((route) => route.peer === peer)
    }
    const route = known(ofCapability) ?? known(key) ?? rankForKey(routes, key)[0]!
    for (const name of [key, ofCapability]) this.remember(name, route.peer)
    return route
  }

  /** Its place first, and then where it is likeliest to have been, here or at another replica. */
  rank(key: string | undefined, routes: readonly Route[]): Route[] | undefined {
    if (key === undefined) return undefined
    const first = this.place(key, routes)
    return [first, ...rankForKey(routes, key).filter((route) => route !== first)]
  }

  remember(key: string, peer: string): void {
    if (this.places.size >= PLACES_KEPT) [this.olderPlaces, this.places] = [this.places, new Map()]
    this.places.set(key, peer)
  }

  private enter(turn: Turn, ticket: string, queue: 'calls' | 'tasks'): void {
    if (!turn.isWaiting) return
    const line = this.lines.get(turn.key) ?? { current: undefined, calls: new Fifo<Turn>(), tasks: new Fifo<Turn>() }
    this.lines.set(turn.key, line)
    turn.ticket = ticket
    turn.place = line[queue].add(turn)
    if (!line.current) this.advanceSoon(turn.key, line)
  }

  private advanceSoon(key: string, line: Line): void {
    this.clock.soon(() => {
      if (line.current || this.lines.get(key) !== line) return
      const [call, task] = [line.calls.first, line.tasks.first]
      const next = call && (!task || call.ticket < task.ticket) ? call : task
      if (!next) return void this.lines.delete(key)
      this.leave(next)
      line.current = next
      next.begin()
    })
  }
}
