/** This node's tasks from `send` to their end: taking each on, and storing how it ended. */
import { Chores, until } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { endingOf, toError, type Failure } from '../../protocol/failure.ts'
import { SECOND } from '../../protocol/limits.ts'
import type { Caller } from '../calling/caller.ts'
import { isTaskKey } from '../keys.ts'
import { storeFailure, type Retained } from '../retained.ts'
import { canceledUnsent, endedRecord, withEarlierDoubt, type Ending } from './ending.ts'
import { HeldTasks } from './held-tasks.ts'
import { persist } from './persist.ts'
import { Scheduler, type SchedulerHost } from './scheduler.ts'
import { childrenOf, StoredTask } from './stored-task.ts'
import { TaskCall, type TaskCallHost } from './task-call.ts'
import type { TaskRecord } from './task-record.ts'
import { TaskUpdates, type UpdatesHost } from './task-updates.ts'
import { Ties, type Tie } from './ties.ts'
import { Watchers } from './watchers.ts'
import { Span } from '../../observe/traces/span.ts'

/** How long a closing node tries to get its tasks onto providers' disks. */
const HANDOVER_MS = 2 * SECOND
const CHILDREN_PAGE = 32

export class Outbox implements SchedulerHost, TaskCallHost, UpdatesHost {
  readonly caller: Caller
  readonly node: NodeContext
  readonly retained: Retained
  readonly chores: Chores
  readonly held: HeldTasks
  readonly watchers = new Watchers()
  readonly ties = new Ties((id) => void this.held.use(id, (task) => task && this.cancel(task)).catch(() => {}))
  isDraining = false
  /** Why nothing more can be done or awaited, once that is so. */
  stoppedBecause: Failure | undefined
  private readonly scheduler: Scheduler
  private writesUnderWay = 0
  private isFillingWindows = false
  private handoverEnds = 0

  constructor(caller: Caller) {
    this.caller = caller
    this.node = caller.node
    this.retained = caller.retained
    this.chores = new Chores(caller.node.clock)
    this.held = new HeldTasks(this.retained, (task) =>
      mayHaveUpdates(task.record) ? this.updatesOf(task).load() : undefined
    )
    this.scheduler = new Scheduler(this)
  }

  load(): Promise<void> {
    return this.scheduler.load()
  }

  /** Whether a closing node has nothing more to wait for. */
  get isQuiet(): boolean {
    if (this.node.clock.now() >= this.handoverEnds) return true
    if (this.writesUnderWay > 0 || this.isFillingWindows) return false
    for (const { call } of this.held.values()) if (call?.isPlaceable) return false
    return true
  }

  beginDrain(): void {
    this.isDraining = true
    this.handoverEnds = this.node.clock.now() + HANDOVER_MS
    for (const { call } of this.held.values()) call?.hurry()
    this.isFillingWindows = true
    void this.scheduler.fillWindows().then(() => (this.isFillingWindows = false))
  }

  async stop(why: Failure): Promise<void> {
    this.isDraining = true
    this.stoppedBecause = why
    this.chores.stop()
    // As CLOSED, whatever the reason, so that providers carry on with what they have.
    for (const { call } of this.held.values()) call?.fail({ ...why, code: 'CLOSED' })
    await until(this.node.clock, SECOND, () => this.writesUnderWay === 0)
    this.watchers.wakeAll()
  }

  /** Stores a new task, or with `replacing` an ended one anew, and resolves once it is synced. */
  async add(id: string, record: TaskRecord, tie: Tie | undefined, replacing?: StoredTask): Promise<void> {
    // A replay takes no more room, and may be the only way to free some.
    const isReplay = record.replays !== undefined
    const refused =
      this.stoppedBecause ?? (isReplay ? undefined : this.retained.refusalIfFull()) ?? this.scheduler.refusalOf(record)
    if (refused) throw toError(refused, record.traceId ?? id)
    const task = replacing ?? new StoredTask(this.retained, id, record)
    const earlierUpdates = task.updates
    task.record = record
    task.updates = undefined
    this.held.hold(task)
    if (tie) this.tie(id, tie)
    this.caller.budget.earn()
    this.writesUnderWay++
    try {
      await this.scheduler.add(task)
    } catch (error) {
      task.updates = earlierUpdates
      this.ties.remove(id)
      throw toError(storeFailure(error, 'this node'), record.traceId ?? id)
    } finally {
      this.writesUnderWay--
      this.held.unloadIfIdle(task)
    }
    // What is missed expires by itself.
    earlierUpdates?.clear().catch(() => {})
    // Until it has a call, its trace would know nothing of it.
    if (record.traceId !== undefined && !task.call) this.mention(task)
    this.node.events.emitWork?.({ type: isReplay ? 'task.replayed' : 'task.stored', ...task.about() })
  }

  tie(id: string, tie: Tie): void {
    this.ties.add(id, tie)
    const task = this.held.peek(id)
    if (tie.isEager && task?.call) task.call.hurry()
    else if (tie.isEager && task) this.scheduler.hurry(task)
    if (tie.onAsk) task?.updates?.putQuestions()
  }

  /** Ends a task that is waiting, wherever it is. Resolves once that has been written, or has failed to be. */
  async cancel(task: StoredTask): Promise<void> {
    if (task.record.state !== 'waiting') return task.settled()
    if (task.call) task.call.cancel()
    else this.onEnded(task, canceledUnsent(task.record))
    await task.settled()
  }

  /** Cancels the unfinished tasks that were sent by the work under this key record, in any run of this node. */
  async cancelChildren(keyRecord: string): Promise<void> {
    for (let after: string | undefined = ''; after !== undefined && !this.stoppedBecause;) {
      const ids: string[] = (await this.retained.entries(childrenOf(keyRecord), after, CHILDREN_PAGE)).map(([id]) => id)
      await this.held.useAll(ids, (tasks) => Promise.all(tasks.map((task) => this.cancel(task))))
      after = ids.at(-1)
    }
  }

  /** Also for a task whose deadline has passed deep in a backlog, since its call is what ends it. */
  start(task: StoredTask): void {
    if (this.stoppedBecause) return
    task.call = new TaskCall(this, task)
    task.call.begin()
  }

  isEager(id: string): boolean {
    return this.isDraining || this.ties.of(id)?.isEager === true
  }

  updatesOf(task: StoredTask): TaskUpdates {
    return (task.updates ??= new TaskUpdates(this, task))
  }

  onPlaced(task: StoredTask): void {
    this.scheduler.onPlaced(task)
  }

  onEnded(task: StoredTask, given: Ending): void {
    if (this.stoppedBecause) return
    const ending = withEarlierDoubt(task.record, given)
    const isFirstEnd = task.record.state === 'waiting'
    const record = (task.record = endedRecord(task.record, ending))
    // The write that would have made it a task has failed.
    const isUndone = () => task.record !== record || !task.saved
    this.writesUnderWay++
    const afterwards = () => {
      this.writesUnderWay--
      task.ending = undefined
      if (!isUndone()) this.afterEnd(task, ending, isFirstEnd)
      this.held.unloadIfIdle(task)
    }
    task.ending = persist(this.chores, () => task.change(), { isOver: isUndone, afterwards })
  }

  private mention(task: StoredTask): void {
    const { clock, incarnation, tracer } = this.node
    tracer.mention(task.describeIn(new Span('task', task.record.capability, incarnation, 0, clock.now())))
  }

  private afterEnd(task: StoredTask, { answer, at }: Ending, isFirstEnd: boolean): void {
    const { id, record } = task
    if (at?.key !== undefined && isTaskKey(at.key)) at.link.release(at.key)
    task.progress = undefined
    this.ties.remove(id)
    if (record.state === 'dead' && task.call) this.node.tracer.deadLettered(task.call.span)
    this.scheduler.release(task)
    // Its provider has yet to confirm that it has been canceled.
    if (record.queued !== undefined) this.start(task)
    if (!isFirstEnd) return
    const emit = record.state === 'dead' ? this.node.events.emit : this.node.events.emitWork
    emit?.({ type: 'task.ended', ...task.about(), state: record.state as 'done', ...endingOf(answer) })
    this.watchers.wake(id, record)
  }
}

/** Saves a read for each task of a backlog. */
function mayHaveUpdates({ holder, state, wasHeld }: TaskRecord): boolean {
  return holder !== undefined || wasHeld === true || state !== 'waiting'
}
