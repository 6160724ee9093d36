/**
 * The order in which tasks come off the disk. Each lane keeps a window of its tasks in memory, so a backlog of any
 * length costs the same, and one capability with no provider holds up no other.
 */
import { z } from 'zod'
import { digestOf, unpack } from '../../protocol/codec.ts'
import type { Retained } from '../retained.ts'
import type { TaskRecord } from './task-record.ts'

const QUEUE = 'queue/'
export const DELAYED = 'delayed/'
/** Shared among the lanes that have no affinity key. */
const WINDOW_TASKS = 16_384
const MOST_PER_LANE = 2048
const LEAST_PER_LANE = 4
const WINDOW_BYTES = 32 * 1024 * 1024
/** Tasks that wait long in memory outlive V8's quick collections, and it lets such garbage grow to four times the heap. */
const READ_AHEAD = 192
const NAMES_KEPT = 1024

const entrySchema = z.compile(z.tuple([z.string(), z.int()]))

export interface Lane {
  readonly name: string
  /** Its tasks in memory, and the size of their inputs. */
  count: number
  bytes: number
  /** Those that have yet to be offered a slot, and would all take the same one. */
  unplaced: number
  /** The last ticket taken into memory, and the last on disk. */
  cursor: string
  end: string
  /** Up to this ticket it fills its whole window, since a task must be in memory to queue at a busy provider. */
  hurriedTo: string
  /** Tasks that will be in its backlog once they are written. */
  arriving: number
  lastArrival?: Promise<void>
  filling: Promise<void> | undefined
}

export const isSerial = (name: string) => name.startsWith('a')

export const isHurried = ({ cursor, hurriedTo }: Lane) => cursor < hurriedTo

export const queueKey = ({ name }: Lane, ticket: string) => `${QUEUE}${name}/${ticket}`
export const ticketIn = (queued: string) => queued.slice(queued.lastIndexOf('/') + 1)

export function idIn(entry: Uint8Array): string {
  return entrySchema.parse(unpack(entry))[0]
}

/** The ids of the tasks that are delayed or in a lane, which every unfinished one is. In that order, as tasks move so. */
export async function idsInLine(retained: Retained, most: number): Promise<Set<string> | undefined> {
  const entries = [...(await retained.entries(DELAYED, '', most)), ...(await retained.entries(QUEUE, '', most))]
  return entries.length < most ? new Set(entries.map(([, entry]) => idIn(entry))) : undefined
}

export class Lanes {
  private readonly retained: Retained
  private readonly lanes = new Map<string, Lane>()
  private readonly names = new Map<string, string>()
  private sharers = 0

  constructor(retained: Retained) {
    this.retained = retained
  }

  get size(): number {
    return this.lanes.size
  }

  /** Finds the lanes on disk, by a jump past each. */
  async load(): Promise<Lane[]> {
    const end = this.retained.nextTicket()
    for (let after = ''; ;) {
      const [first] = await this.retained.entries(QUEUE, after, 1)
      if (!first) return this.all()
      const name = first[0].slice(0, first[0].indexOf('/'))
      // Any task of its first window may be at a provider already.
      Object.assign(this.open(name), { end, hurriedTo: '0' })
      after = `${name}/g`
    }
  }

  nameFor({ capability, work }: TaskRecord): string {
    if (work?.affinity !== undefined) return `a${work.affinity}`
    const kind = `${capability} ${work?.priority ?? 'normal'} ${work?.to ?? ''}${work?.routing ? JSON.stringify(work.routing) : ''}`
    if (this.names.size >= NAMES_KEPT) this.names.clear()
    const name = this.names.get(kind) ?? `c${digestOf(kind).slice(0, 16)}`
    this.names.set(kind, name)
    return name
  }

  get(name: string): Lane | undefined {
    return this.lanes.get(name)
  }

  all(): Lane[] {
    return [...this.lanes.values()]
  }

  open(name: string): Lane {
    let lane = this.lanes.get(name)
    if (!lane) {
      lane = {
        name,
        count: 0,
        bytes: 0,
        unplaced: 0,
        cursor: '',
        end: '',
        hurriedTo: '',
        arriving: 0,
        filling: undefined
      }
      this.lanes.set(name, lane)
      if (!isSerial(name)) this.sharers++
    }
    return lane
  }

  closeIfEmpty(lane: Lane): void {
    if (lane.count > 0 || this.hasBacklog(lane) || lane.filling || this.lanes.get(lane.name) !== lane) return
    this.lanes.delete(lane.name)
    if (!isSerial(lane.name)) this.sharers--
  }

  hasBacklog(lane: Lane): boolean {
    return lane.cursor < lane.end || lane.arriving > 0
  }

  /** Work with an affinity key runs one at a time, so its lane needs no more in memory. */
  roomIn({ name, count, bytes }: Lane): number {
    if (isSerial(name)) return 1 - count
    return count > 0 && bytes >= WINDOW_BYTES ? 0 : this.window() - count
  }

  /** Reading a few at a time would cost a seek for each. */
  needsFilling(lane: Lane): boolean {
    const least = isSerial(lane.name) ? 1 : Math.ceil(this.window() / 4)
    return lane.cursor < lane.end && (isHurried(lane) || lane.unplaced < READ_AHEAD) && this.roomIn(lane) >= least
  }

  /** The next tasks that fit the window, and the cursor after them. */
  async read(lane: Lane): Promise<{ ids: string[]; cursor: string }> {
    const { end } = lane
    const room = Math.min(this.roomIn(lane), isHurried(lane) ? Infinity : READ_AHEAD)
    const entries = await this.retained.entries(`${QUEUE}${lane.name}/`, lane.cursor, room)
    const ids: string[] = []
    let { bytes, cursor } = lane
    for (const [ticket, entry] of entries) {
      // Its write is still under way, and may yet fail.
      if (ticket > end) return { ids, cursor: end }
      if (ids.length > 0 && bytes >= WINDOW_BYTES) return { ids, cursor }
      const [id, weight] = entrySchema.parse(unpack(entry))
      ids.push(id)
      bytes += weight
      cursor = ticket
    }
    return { ids, cursor: entries.length < room && cursor < end ? end : cursor }
  }

  private window(): number {
    return Math.min(MOST_PER_LANE, Math.max(LEAST_PER_LANE, Math.floor(WINDOW_TASKS / this.sharers)))
  }
}
