/** Answers for this node's own tasks. It tells only what is on the disk. */
import type { DeadLetter, TaskListOptions, TaskStatus } from '../../api.ts'
import { libraryError, NO_TRACE, ReachError } from '../../protocol/errors.ts'
import { refusal, toError } from '../../protocol/failure.ts'
import { decodeValue } from '../../protocol/values.ts'
import { encodeOrRefuse } from '../calling/encode-input.ts'
import { storeFailure } from '../retained.ts'
import { isWithheld, PROGRESS, RESTART, UpdateLog } from '../update-log.ts'
import { liveStatus, type Saved } from './live-status.ts'
import type { Outbox } from './outbox.ts'
import { eventIdAt, type Bookmark, type TaskDesk, type UpdatePage } from './task-desk.ts'
import { listTasks } from './task-listing.ts'
import { statusOf, type TaskRecord } from './task-record.ts'
import { logNameOf, noQuestion } from './task-updates.ts'
import { limits } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'

export class LocalDesk implements TaskDesk {
  private readonly outbox: Outbox

  constructor(outbox: Outbox) {
    this.outbox = outbox
  }

  status(id: string): Promise<TaskStatus> {
    return this.withTask(id, liveStatus)
  }

  async accepted(id: string, signal?: AbortSignal): Promise<void> {
    const ended = await this.waitFor(id, signal, ({ saved, progress }) => {
      if (saved.state !== 'waiting') return saved
      if (!progress && !this.outbox.isEager(id)) this.outbox.tie(id, { isEager: true })
      return progress && saved
    })
    if (ended.failure && (ended.failure.outcome === 'not-run' || ended.state === 'canceled')) throw errorOf(id, ended)
  }

  async result(id: string, signal?: AbortSignal): Promise<unknown> {
    const ended = await this.waitFor(id, signal, ({ saved }) => (saved.state === 'waiting' ? undefined : saved))
    if (ended.result) return decodeValue(ended.result)
    throw errorOf(id, ended)
  }

  async updates(id: string, bookmark: Bookmark, signal?: AbortSignal): Promise<UpdatePage> {
    const { position } = bookmark
    const isRenewed = ({ edition = '' }: TaskRecord) => position > 0 && edition !== (bookmark.edition ?? edition)
    let open: string[] = []
    // A task that has never had an update, as most have not, is spared the range, which holds up the store's writes.
    let task: Saved | undefined
    const record = await this.waitFor(id, signal, (seen) => {
      const { saved, updates } = (task = seen)
      if (saved.state !== 'waiting' || isRenewed(saved)) return saved
      if (!updates?.reading || updates.reading.logged <= position) return undefined
      open = updates.openQuestions.map((question) => question.id)
      return saved
    })
    const { edition = '' } = record
    if (isRenewed(record))
      return { items: [{ id: eventIdAt(0, edition), type: 'restart' }], next: 0, edition, isOver: false }
    if (task?.saved === record && (task.updates?.isEmpty ?? true))
      return { items: [], next: position, edition, isOver: true }
    const log = new UpdateLog(this.outbox.retained, logNameOf(id, record))
    const { entries, next } = await this.guarded(id, () => log.read(position))
    // A replay clears the log, and may have done so under this read.
    if ((this.outbox.held.peek(id)?.saved ?? record).edition !== record.edition)
      return this.updates(id, bookmark, signal)
    const items = entries.flatMap(([kind, body], at): UpdatePage['items'] => {
      const eventId = eventIdAt(next - entries.length + at + 1, edition)
      if (isWithheld(kind, body)) return []
      if (kind === PROGRESS) return [{ id: eventId, type: 'progress', update: decodeValue(body) }]
      if (kind === RESTART) return [{ id: eventId, type: 'restart' }]
      return open.includes(eventId) ? [{ id: eventId, type: 'ask', question: decodeValue(body) }] : []
    })
    return { items, next, edition, isOver: entries.length === 0 }
  }

  async answer(id: string, value: unknown, question?: string): Promise<void> {
    const body = encodeOrRefuse(value, 'answer')
    if (!(body instanceof Uint8Array)) throw toError(body, id)
    await this.withTask(id, async ({ record, updates }) => {
      const isAnswered =
        record.state === 'waiting' && (await updates?.answer(body, (open) => open.id === (question ?? open.id)))
      if (!isAnswered) throw noQuestion(id, question)
    })
  }

  cancel(id: string): Promise<TaskStatus> {
    return this.withTask(id, async (task) => {
      await this.outbox.cancel(task)
      // The write is tried again by itself, but until it succeeds a restart would undo the cancellation.
      if (task.saved.state === 'waiting') throw new Error('the cancellation could not be stored yet')
      return liveStatus(task)
    })
  }

  list(options: TaskListOptions): Promise<TaskStatus[]> {
    return this.guarded(undefined, () => listTasks(this.outbox, options))
  }

  inspect(id: string): Promise<DeadLetter> {
    return this.withDead(id, ({ saved }) => ({ ...statusOf(id, saved), input: decodeValue(saved.work!.body) }))
  }

  replay(id: string, force: boolean): Promise<void> {
    return this.withDead(id, (task) => {
      const { capability, failure, fingerprint, replays = 0, sentAt, traceId, work } = task.saved
      if (failure?.outcome === 'unknown' && !force) {
        const advice = 'Find out whether it took effect. To run it again all the same, replay it with `force`.'
        throw libraryError('INVALID_OPTION', `The task ${id} may have run. ${advice}`, { traceId: traceId ?? id })
      }
      const now = this.outbox.retained.ageMs()
      // A key that has an outcome would only give it again.
      const key = failure?.outcome === 'not-run' ? work!.key : undefined
      const fresh = { ...work!, key, parent: undefined, dueAt: now, deadline: now + work!.timeoutMs }
      const record: TaskRecord = {
        capability,
        state: 'waiting',
        sentAt,
        attempts: 0,
        traceId,
        fingerprint,
        replays: replays + 1,
        wasInDoubt: failure?.outcome === 'unknown' || task.saved.wasInDoubt,
        edition: this.outbox.retained.nextTicket(),
        work: fresh
      }
      return this.outbox.add(id, record, undefined, task)
    })
  }

  discard(id: string): Promise<void> {
    return this.withDead(id, async (task) => {
      await task.discard()
      this.outbox.node.events.emit?.({ type: 'task.discarded', ...task.about() })
      await this.outbox.updatesOf(task).clear()
    })
  }

  /** Waits until `look` gives anything but `undefined`, or the task ends. */
  private async waitFor(
    id: string,
    signal: AbortSignal | undefined,
    look: (task: Saved) => TaskRecord | undefined
  ): Promise<TaskRecord> {
    const { node, retained, watchers } = this.outbox
    for (;;) {
      signal?.throwIfAborted()
      const watch = watchers.watch(id)
      const wake = () => watchers.wake(id, undefined)
      let expiry: Timer | undefined
      const check = (task: Saved) => {
        const seen = look(task)
        if (seen !== undefined || task.call || task.record.state !== 'waiting') return seen
        // Deep in a backlog, nothing else would notice its deadline.
        const timeLeftMs = task.saved.work!.deadline - retained.ageMs()
        if (timeLeftMs > 0) expiry = node.clock.after(Math.min(timeLeftMs, limits.timeoutMs), wake)
        else this.outbox.start(task)
        return undefined
      }
      signal?.addEventListener('abort', wake)
      try {
        const held = this.outbox.held.peek(id)
        const seen = held?.saved && !this.outbox.stoppedBecause ? check(held as Saved) : await this.withTask(id, check)
        if (seen !== undefined) return seen
        const ended = await watch.changed
        if (ended) return ended
      } finally {
        watchers.stop(id, watch)
        expiry?.cancel()
        signal?.removeEventListener('abort', wake)
      }
    }
  }

  private withDead<T>(id: string, work: (task: Saved) => T | Promise<T>): Promise<T> {
    return this.guarded(id, () =>
      this.outbox.held.useAlone(id, (task) => {
        if (!task?.saved) throw noSuchTask(id)
        if (task.saved.state === 'dead') return work(task as Saved)
        throw libraryError('NO_SUCH_TASK', `The task ${id} is ${task.saved.state}, and not a dead letter.`)
      })
    )
  }

  private withTask<T>(id: string, work: (task: Saved) => T | Promise<T>): Promise<T> {
    return this.guarded(id, () =>
      this.outbox.held.use(id, async (task) => {
        if (task && !task.saved) await task.settled()
        if (task?.saved) return work(task as Saved)
        throw noSuchTask(id)
      })
    )
  }

  async guarded<T>(id: string | undefined, work: () => Promise<T>): Promise<T> {
    const stopped = this.outbox.stoppedBecause
    if (stopped) {
      const message = `${stopped.message} Unfinished tasks go on when its data folder is opened again.`
      throw toError({ ...refusal(stopped.code, message), outcome: 'unknown' }, id ?? NO_TRACE)
    }
    try {
      return await work()
    } catch (error) {
      throw error instanceof ReachError
        ? error
        : toError({ ...storeFailure(error, 'this node'), outcome: 'unknown' }, id ?? NO_TRACE)
    }
  }
}

function errorOf(id: string, { failure, traceId = id }: TaskRecord): ReachError {
  return toError(failure!, traceId)
}

export function noSuchTask(id: string): ReachError {
  const advice =
    'A result is kept for 24 hours, and a dead letter until it is discarded, by the node that sent the task.'
  return libraryError('NO_SUCH_TASK', `There is no task ${id} here. ${advice}`, { outcome: 'unknown' })
}
