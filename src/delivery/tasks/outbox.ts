/** This node's tasks from `send` to their end: which are in memory, when each is sent, and what is stored of how it ended. */
import { Chores, until } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { isLibraryError } from '../../protocol/errors.ts'
import { endingOf, refusal, toError, type Answer, type Failure } from '../../protocol/failure.ts'
import { limits, SECOND } from '../../protocol/limits.ts'
import { AbortWatch } from '../calling/abort-watch.ts'
import type { Caller } from '../calling/caller.ts'
import type { Leg } from '../calling/link.ts'
import { isTaskKey } from '../keys.ts'
import { storeFailure, type Retained } from '../retained.ts'
import { Delays } from './delays.ts'
import { Lanes, queueKey, type Lane } from './lanes.ts'
import { StoredTask, TASKS, type Ties } from './stored-task.ts'
import { TaskCall, type TaskCallHost } from './task-call.ts'
import { recordSchema, type TaskRecord } from './task-record.ts'
import { TaskUpdates, type UpdatesHost } from './task-updates.ts'
import { Watchers } from './watchers.ts'

/** How long a closing node tries to get its tasks onto providers' disks. */
const HANDOVER_MS = 2 * SECOND
const CANCELED = refusal('CANCELED', 'The task was canceled.')

export class Outbox implements TaskCallHost, UpdatesHost {
  readonly caller: Caller
  readonly node: NodeContext
  readonly retained: Retained
  readonly watchers = new Watchers()
  /** Why nothing more can be done or awaited, once that is so. */
  stoppedBecause: Failure | undefined
  private readonly chores: Chores
  private readonly lanes: Lanes
  private readonly delays: Delays
  /** The tasks in memory. There is never a second copy of one, so its changes need no other lock. */
  private readonly held = new Map<string, StoredTask>()
  /** How many pieces of work are using each, besides its own call. */
  private readonly uses = new Map<string, { count: number; loaded: Promise<unknown> }>()
  private readonly ties = new Map<string, Ties>()
  private readonly parents = new AbortWatch<string>((id, reason) => this.onParentAborted(id, reason))
  private readonly canceling = new WeakSet<StoredTask>()
  private writesUnderWay = 0
  private handoverEnds: number | undefined

  constructor(caller: Caller) {
    this.caller = caller
    this.node = caller.node
    this.retained = caller.retained
    this.chores = new Chores(caller.node.clock)
    this.lanes = new Lanes(caller.retained)
    this.delays = new Delays(this.chores, caller.retained, (id, queued) => this.onDue(id, queued))
  }

  async load(): Promise<void> {
    await Promise.all((await this.lanes.load()).flatMap((lane) => this.fill(lane) ?? []))
    this.delays.check()
  }

  /** Whether a closing node has nothing more to wait for. */
  get isQuiet(): boolean {
    if (this.node.clock.now() >= this.handoverEnds!) return true
    if (this.writesUnderWay > 0) return false
    for (const { call } of this.held.values()) if (call?.isPlaceable) return false
    return true
  }

  beginDrain(): void {
    this.handoverEnds = this.node.clock.now() + HANDOVER_MS
    for (const { call } of this.held.values()) call?.hurry()
  }

  async stop(why: Failure): Promise<void> {
    this.stoppedBecause = why
    this.chores.stop()
    // As CLOSED, whatever the reason, so that providers carry on with what they have.
    for (const { call } of this.held.values()) call?.fail({ ...why, code: 'CLOSED' })
    await until(this.node.clock, SECOND, () => this.writesUnderWay === 0)
    this.watchers.wakeAll()
  }

  /** The task as it is in memory, if it is there. */
  peek(id: string): StoredTask | undefined {
    return this.held.get(id)
  }

  /** Runs `work` with the task in memory, or with nothing if there is no such task. */
  async use<T>(id: string, work: (task: StoredTask | undefined) => T | Promise<T>): Promise<T> {
    const use = this.uses.get(id) ?? { count: 0, loaded: this.held.has(id) ? Promise.resolve() : this.read(id) }
    this.uses.set(id, use)
    use.count++
    try {
      await use.loaded
      return await work(this.held.get(id))
    } finally {
      if (--use.count === 0) this.uses.delete(id)
      this.unloadIfIdle(this.held.get(id))
    }
  }

  /** Stores a new task, or with `replacing` an ended one anew, and resolves once it is synced. */
  async add(id: string, record: TaskRecord, ties: Ties | undefined, replacing?: StoredTask): Promise<void> {
    const { affinity, dueAt } = record.work!
    const name = this.lanes.nameFor(record)
    const refused = this.stoppedBecause ?? this.retained.refusalIfFull() ?? this.refusalOfLane(name)
    if (refused) throw toError(refused, record.traceId ?? id)
    const task = replacing ?? new StoredTask(this.retained, id, record)
    task.record = record
    this.held.set(id, task)
    if (ties) this.tie(id, ties)
    this.caller.budget.earn()
    try {
      // Work with an affinity key keeps its place in line through its delay.
      await (dueAt > this.retained.ageMs() && affinity === undefined ? this.delay(task) : this.enqueue(task, name))
    } catch (error) {
      task.isVoid = !task.saved
      this.takeBack(task)
      this.untie(id)
      throw toError(storeFailure(error, 'this node'), record.traceId ?? id)
    } finally {
      this.unloadIfIdle(task)
    }
    this.node.events.emit?.({ type: replacing ? 'task.replayed' : 'task.stored', ...about(task) })
  }

  tie(id: string, ties: Ties): void {
    this.ties.set(id, { ...this.ties.get(id), ...ties })
    this.parents.add(ties.parentSignal, id)
    if (ties.parentSignal?.aborted) this.onParentAborted(id, ties.parentSignal.reason)
    if (ties.isEager) this.held.get(id)?.call?.hurry()
  }

  /** Ends a task that is waiting, wherever it is. */
  async end(task: StoredTask, why: 'cancel' | 'expire'): Promise<void> {
    if (task.record.state !== 'waiting') return
    if (why === 'cancel') this.canceling.add(task)
    if (why === 'cancel' && task.call) task.call.fail(CANCELED)
    else if (why === 'cancel')
      this.onEnded(
        task,
        { ...CANCELED, outcome: task.record.holder ? 'unknown' : (task.record.ran ?? 'not-run') },
        task.record.attempts,
        undefined
      )
    else if (!task.call) this.start(task)
    await task.settled()
  }

  tiesOf(id: string): Ties | undefined {
    return this.ties.get(id)
  }

  isEager(id: string): boolean {
    return this.handoverEnds !== undefined || this.ties.get(id)?.isEager === true
  }

  updatesOf(task: StoredTask): TaskUpdates {
    return (task.updates ??= new TaskUpdates(this, task))
  }

  announce(id: string): void {
    this.watchers.wake(id, undefined)
  }

  onProgress({ id }: StoredTask): void {
    this.announce(id)
  }

  onEnded(task: StoredTask, answer: Answer, attempts: number, at: Leg | undefined): void {
    if (this.stoppedBecause || task.isVoid || task.isTakenBack) return
    const { record } = task
    const wasWaiting = record.state === 'waiting'
    task.record = {
      ...record,
      ...(wasWaiting ? ending(record, answer, this.canceling.delete(task)) : { queued: undefined, work: undefined })
    }
    if (wasWaiting) task.record.attempts = attempts
    if (wasWaiting && at)
      task.record.holder = { id: at.link.peer, agent: at.route.agent, incarnation: '', idempotent: false }
    this.writesUnderWay++
    void this.persist(
      () => task.change(),
      () => false
    )
      .then(() => this.afterEnd(task, wasWaiting ? answer : undefined, at))
      .finally(() => this.writesUnderWay--)
  }

  async persist(write: () => Promise<unknown>, isOver: () => boolean): Promise<void> {
    while (!(await write().then(() => true, isOver)))
      await new Promise<void>((resolve) => this.chores.after(SECOND, resolve))
  }

  private async afterEnd(task: StoredTask, answer: Answer | undefined, at: Leg | undefined): Promise<void> {
    const { call, id, lane, record } = task
    if (at?.key !== undefined && isTaskKey(at.key)) at.link.release(at.key)
    task.call = task.progress = undefined
    this.untie(id)
    if (answer) {
      this.node.events.emit?.({
        type: 'task.ended',
        ...about(task),
        state: record.state as 'done',
        ...endingOf(answer)
      })
      this.watchers.wake(id, record)
    }
    this.leaveLane(task)
    // Its provider has yet to confirm that it has been canceled.
    if (record.state === 'canceled' && record.queued !== undefined) this.start(task)
    this.unloadIfIdle(task)
    const filling = lane && this.fill(lane)
    if (filling) await filling
    call?.leaveTurn()
  }

  private refusalOfLane(name: string): Failure | undefined {
    if (this.lanes.size < limits.taskLanes || this.lanes.has(name)) return undefined
    return refusal(
      'BUSY',
      `This node's unfinished tasks are at the limit of ${limits.taskLanes} capabilities and affinity keys. Let some finish.`
    )
  }

  private async delay(task: StoredTask): Promise<void> {
    await this.write(task, this.delays.keyFor(task.record.work!.dueAt))
    this.delays.expect(task.record.work!.dueAt)
  }

  private onDue(id: string, queued: string): Promise<void> {
    return this.use(id, async (task) => {
      if (task?.record.queued !== queued || task.call) return
      await this.enqueue(task, this.lanes.nameFor(task.record)).catch((error: unknown) => {
        this.takeBack(task)
        throw error
      })
    })
  }

  /** With no backlog before it, a task is routed at once, so that one sync holds both it and its holder. */
  private async enqueue(task: StoredTask, laneName: string): Promise<void> {
    const lane = this.lanes.open(laneName)
    const ticket = this.retained.nextTicket()
    const written = this.write(task, queueKey(lane, ticket))
    if (!this.lanes.hasBacklog(lane) && !lane.filling && this.lanes.roomIn(lane) > 0) {
      lane.cursor = lane.end = ticket
      this.enter(task, lane)
      return written
    }
    lane.arriving++
    try {
      await written
      lane.end = ticket
    } finally {
      lane.arriving--
      void this.fill(lane)
    }
  }

  private async write(task: StoredTask, queued: string): Promise<void> {
    this.writesUnderWay++
    task.writers++
    try {
      await task.change({ queued })
    } finally {
      this.writesUnderWay--
      task.writers--
    }
  }

  /** Undoes in memory what could not be written. */
  private takeBack(task: StoredTask): void {
    const { call, lane } = task
    task.isTakenBack = true
    call?.fail(CANCELED)
    call?.leaveTurn()
    task.isTakenBack = false
    task.call = undefined
    task.record = task.saved ?? task.record
    this.leaveLane(task)
    if (lane) void this.fill(lane)
  }

  private enter(task: StoredTask, lane: Lane): void {
    task.lane = lane
    task.laneBytes = task.weight
    lane.count++
    lane.bytes += task.laneBytes
    this.start(task)
  }

  private leaveLane(task: StoredTask): void {
    if (!task.lane) return
    task.lane.count--
    task.lane.bytes -= task.laneBytes
    task.lane = undefined
  }

  private start(task: StoredTask): void {
    if (this.stoppedBecause) return
    task.call = new TaskCall(this, task)
    task.call.begin()
  }

  /** Returns the reading under way, if there is one. */
  private fill(lane: Lane): Promise<void> | undefined {
    if (lane.filling) return lane.filling
    if (this.handoverEnds !== undefined || !this.lanes.needsFilling(lane)) {
      this.lanes.closeIfEmpty(lane)
      return undefined
    }
    const readAll = async () => {
      while (!this.stoppedBecause && this.lanes.needsFilling(lane)) await this.readInto(lane)
    }
    return (lane.filling = this.persist(readAll, () => false).then(() => {
      lane.filling = undefined
      return this.stoppedBecause ? undefined : this.fill(lane)
    }))
  }

  private async readInto(lane: Lane): Promise<void> {
    const { ids, cursor } = await this.lanes.read(lane)
    // All are read at once, and each starts after the one before it.
    let previous: Promise<unknown> = Promise.resolve()
    const entering = ids.map((id) => {
      const earlier = previous
      return (previous = this.use(id, async (task) => {
        await earlier
        if (!task || task.call || task.record.queued === undefined || task.record.state !== task.saved?.state) return
        if (task.record.state === 'waiting') this.enter(task, lane)
        else this.start(task)
      }))
    })
    await Promise.all(entering)
    lane.cursor = cursor
  }

  private async read(id: string): Promise<void> {
    const stored = await this.retained.get(TASKS + id, recordSchema)
    if (!stored) return
    const task = new StoredTask(this.retained, id, stored.value, stored)
    // Only a task that has been sent, now or before a replay, can have updates.
    if (stored.value.attempts > 0 || stored.value.replays) await this.updatesOf(task).load()
    this.held.set(id, task)
  }

  private unloadIfIdle(task: StoredTask | undefined): void {
    if (!task || task.call || task.writers > 0 || this.uses.has(task.id)) return
    if ((task.record === task.saved || !task.saved) && this.held.get(task.id) === task) this.held.delete(task.id)
  }

  private untie(id: string): void {
    if (this.ties.size === 0) return
    this.parents.remove(this.ties.get(id)?.parentSignal, id)
    this.ties.delete(id)
  }

  /** A parent's deadline is the task's own already, and a task outlives its node's shutdown. */
  private onParentAborted(id: string, reason: unknown): void {
    if (isLibraryError(reason) && reason.code === 'CANCELED')
      this.use(id, (task) => task && this.end(task, 'cancel')).catch(() => {})
  }
}

function about({ id, record }: StoredTask) {
  return { task: id, traceId: record.traceId ?? id, capability: record.capability }
}

function ending({ holder, queued, work }: TaskRecord, answer: Answer, isCanceled: boolean): Partial<TaskRecord> {
  if (answer instanceof Uint8Array) return { state: 'done', result: answer, work: undefined, queued: undefined }
  if (!isCanceled) return { state: 'dead', failure: answer, queued: undefined }
  const mustTellHolder = holder !== undefined && answer.outcome === 'unknown'
  return {
    state: 'canceled',
    failure: answer,
    work: mustTellHolder ? work : undefined,
    queued: mustTellHolder ? queued : undefined
  }
}
