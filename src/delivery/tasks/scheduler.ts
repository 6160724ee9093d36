/** Decides when each stored task is started: at once, from its lane's backlog, or after its delay. */
import type { Chores } from '../../protocol/chores.ts'
import { refusal, type Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import type { Retained } from '../retained.ts'
import { Delays, type Due } from './delays.ts'
import type { HeldTasks } from './held-tasks.ts'
import { isHurried, isSerial, Lanes, queueKey, ticketIn, type Lane } from './lanes.ts'
import { persist } from './persist.ts'
import type { StoredTask } from './stored-task.ts'
import type { TaskRecord } from './task-record.ts'

const TAKEN_BACK = refusal('STORE_FAILED', 'The task could not be stored.')

export interface SchedulerHost {
  retained: Retained
  chores: Chores
  held: HeldTasks
  isDraining: boolean
  isEager(id: string): boolean
  start(task: StoredTask): void
}

export class Scheduler {
  private readonly host: SchedulerHost
  private readonly lanes: Lanes
  private readonly delays: Delays

  constructor(host: SchedulerHost) {
    this.host = host
    this.lanes = new Lanes(host.retained)
    this.delays = new Delays(host.chores, host.retained, (due) => this.onDue(due))
  }

  async load(): Promise<void> {
    await Promise.all((await this.lanes.load()).flatMap((lane) => this.fill(lane, true) ?? []))
    this.delays.check()
  }

  refusalOf(record: TaskRecord): Failure | undefined {
    if (this.lanes.size < limits.taskLanes || this.lanes.get(this.lanes.nameFor(record))) return undefined
    const limit = `${limits.taskLanes} capabilities and affinity keys`
    return refusal('BUSY', `This node's unfinished tasks are at the limit of ${limit}. Let some finish.`)
  }

  /** Resolves once the task is synced. If it rejects, the task is as it was before. */
  add(task: StoredTask): Promise<void> {
    const { affinity, dueAt } = task.record.work!
    // Work with an affinity key keeps its place in line through its delay.
    if (dueAt <= this.host.retained.ageMs() || affinity !== undefined) return this.enqueue(task)
    return task.propose(this.delays.keyFor(dueAt), this.takeBack).then(() => this.delays.expect(dueAt))
  }

  /** The task's call is over. Its affinity key's turn passes on once the next in its lane is in line for it. */
  release(task: StoredTask): void {
    const { call, lane } = task
    this.uncount(task)
    task.call = task.lane = undefined
    if (lane) {
      lane.count--
      lane.bytes -= task.laneBytes
    }
    if (lane) void this.fill(lane)
    if (lane && isSerial(lane.name)) this.passTurn(lane, () => call?.leaveTurn())
    else call?.leaveTurn()
  }

  /** The next task may still be on its way to the disk or back, and a later call must not overtake it. */
  private passTurn(lane: Lane, pass: () => void): void {
    const coming = lane.filling ?? (lane.count === 0 && lane.arriving > 0 ? lane.lastArrival : undefined)
    const lookAgain = () => this.passTurn(lane, pass)
    if (coming) coming.then(lookAgain, lookAgain)
    else pass()
  }

  /** Brings the task into memory as soon as its lane's window reaches it. */
  hurry({ record }: StoredTask): void {
    const lane = record.state === 'waiting' ? this.lanes.get(this.lanes.nameFor(record)) : undefined
    if (lane && record.queued !== undefined) void this.hurryTo(lane, ticketIn(record.queued))
  }

  /** A closing node fills each window once more, to have that much to hand over. */
  async fillWindows(): Promise<void> {
    await Promise.all(this.lanes.all().flatMap((lane) => this.hurryTo(lane, lane.end) ?? []))
  }

  private hurryTo(lane: Lane, ticket: string): Promise<void> | undefined {
    if (ticket > lane.hurriedTo) lane.hurriedTo = ticket
    return this.fill(lane)
  }

  onPlaced(task: StoredTask): void {
    if (this.uncount(task)) void this.fill(task.lane!)
  }

  private uncount(task: StoredTask): boolean {
    if (!task.isUnplaced) return false
    task.isUnplaced = false
    task.lane!.unplaced--
    return true
  }

  private readonly takeBack = (task: StoredTask): void => {
    const { call } = task
    this.release(task)
    call?.fail(TAKEN_BACK)
  }

  private onDue(due: Due[]): Promise<void> {
    const entries = new Set(due.map(({ queued }) => queued))
    const isDue = ({ call, record, saved }: StoredTask) => !call && record === saved && entries.has(record.queued!)
    return this.host.held.useAll(
      due.map(({ id }) => id),
      async (tasks) => {
        // An entry can be read before its writer has heard that it is there.
        await Promise.all(tasks.map((task) => task.settled()))
        await Promise.all(tasks.filter(isDue).map((task) => this.enqueue(task)))
      }
    )
  }

  /** With no backlog before it, a task is routed at once, so that one sync holds both it and its holder. */
  private enqueue(task: StoredTask): Promise<void> {
    const lane = this.lanes.open(this.lanes.nameFor(task.record))
    const ticket = this.host.retained.nextTicket()
    const written = task.propose(queueKey(lane, ticket), this.takeBack)
    if (this.lanes.hasBacklog(lane) || lane.filling || this.lanes.roomIn(lane) <= 0) {
      if (this.host.isEager(task.id)) lane.hurriedTo = ticket
      return (lane.lastArrival = this.joinBacklog(lane, ticket, written))
    }
    lane.cursor = lane.end = ticket
    this.enter(task, lane)
    return written
  }

  private async joinBacklog(lane: Lane, ticket: string, written: Promise<void>): Promise<void> {
    lane.arriving++
    try {
      await written
      if (ticket > lane.end) lane.end = ticket
    } finally {
      lane.arriving--
      void this.fill(lane)
    }
  }

  private enter(task: StoredTask, lane: Lane): void {
    task.lane = lane
    task.laneBytes = task.weight
    lane.count++
    lane.bytes += task.laneBytes
    // One with a past or a key may be waiting for a certain provider, and must not keep the rest from the others.
    task.isUnplaced = task.record.attempts === 0 && task.record.work!.key === undefined
    if (task.isUnplaced) lane.unplaced++
    this.host.start(task)
  }

  /** Returns the reading under way, if there is one. At the start a failure is reported, and later it is waited out. */
  private fill(lane: Lane, isStarting = false): Promise<void> | undefined {
    if (lane.filling) return lane.filling
    // A closing node still makes its calls, which must not overtake the tasks of their affinity key.
    const isPaused = isSerial(lane.name) ? this.host.chores.stopped : this.host.isDraining && !isHurried(lane)
    if (isPaused || !this.lanes.needsFilling(lane)) {
      this.lanes.closeIfEmpty(lane)
      return undefined
    }
    const afterwards = () => {
      lane.filling = undefined
      return this.fill(lane)
    }
    const read = () => this.readInto(lane)
    return (lane.filling = isStarting ? read().then(afterwards) : persist(this.host.chores, read, { afterwards }))
  }

  private async readInto(lane: Lane): Promise<void> {
    const reading = this.lanes.read(lane)
    if (this.host.isDraining) lane.hurriedTo = ''
    const { ids, cursor } = await reading
    await this.host.held.useAll(ids, (tasks) => {
      for (const task of tasks) {
        if (task.call || task.ending || task.record.queued === undefined) continue
        // A canceled task has only its provider to tell, and takes no room.
        if (task.record.state === 'waiting') this.enter(task, lane)
        else this.host.start(task)
      }
    })
    lane.cursor = cursor
  }
}
