import { HIGH_PRIORITY, LOW_PRIORITY } from '../../protocol/envelopes.ts'
import { Fifo, type Place } from '../fifo.ts'
import { PriorityQueue } from '../priority-queue.ts'

const PRIORITIES = [HIGH_PRIORITY, 0, LOW_PRIORITY]

/** One caller's work of one priority. It is in the rota for as long as it holds any. */
interface Lane<T> {
  readonly caller: string
  readonly priority: number
  readonly items: Fifo<T>
  turn: Place<Lane<T>> | undefined
}

export interface FairPlace<T> {
  readonly queue: FairQueue<T>
  readonly lane: Lane<T>
  readonly place: Place<T>
}

/** By priority, and within each the callers take turns, so that one caller's backlog does not hold up the others. */
export class FairQueue<T> {
  size = 0
  private readonly rota = new PriorityQueue<Lane<T>>()
  private readonly lanes = new Map<string, Lane<T>>()

  get first(): T | undefined {
    return this.rota.first?.items.first
  }

  countOf(caller: string): number {
    return PRIORITIES.reduce((sum, priority) => sum + (this.lanes.get(`${priority} ${caller}`)?.items.size ?? 0), 0)
  }

  /** `flags` are a request's. */
  add(item: T, caller: string, flags: number): FairPlace<T> {
    const priority = flags & HIGH_PRIORITY || flags & LOW_PRIORITY
    const name = `${priority} ${caller}`
    const lane = this.lanes.get(name) ?? { caller, priority, items: new Fifo<T>(), turn: undefined }
    this.lanes.set(name, lane)
    lane.turn ??= this.rota.add(lane, priority)
    this.size++
    return { queue: this, lane, place: lane.items.add(item) }
  }

  /** Call when `first` is served, before it leaves its place. */
  countTurn(): void {
    const lane = this.rota.first!
    this.rota.countTurn()
    lane.turn!.queue.remove(lane.turn!)
    lane.turn = this.rota.add(lane, lane.priority)
  }

  /** At most once for each place. */
  remove({ lane, place }: FairPlace<T>): void {
    this.size--
    lane.items.remove(place)
    if (lane.items.size > 0) return
    lane.turn!.queue.remove(lane.turn!)
    this.lanes.delete(`${lane.priority} ${lane.caller}`)
  }

  toArray(): T[] {
    return this.rota.toArray().flatMap(({ items }) => items.toArray())
  }
}
