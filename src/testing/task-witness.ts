/** Records the tasks that one process sends, and all that it says of them. */
import type { DeadLetters, ReachNode, SendOptions, Task, TaskStatus } from '../api.ts'
import { isLibraryError, type ReachError } from '../protocol/errors.ts'
import type { ReachEvent } from '../protocol/events.ts'
import { defaults } from '../protocol/limits.ts'
import { fingerprint } from './fingerprint.ts'
import { gateDeadLetters, gateTask, type Gate } from './gated-tasks.ts'
import type { Recorder } from './recorder.ts'
import { beginReading, noteUpdate, watchAnswers, watchRestarts } from './stream-witness.ts'
import type { AnswerRecord, SendRecord, TaskReport } from './task-history.ts'
import type { Request, Who } from './witness.ts'

export const hasEnded = (state: TaskReport['state']) => state === 'done' || state === 'dead' || state === 'canceled'

export class TaskWitness {
  private readonly recorder: Recorder
  private readonly who: Who
  private readonly gate: Gate
  private readonly open = new Set<SendRecord>()
  private readonly keysByTask = new Map<string, string | undefined>()

  constructor(recorder: Recorder, who: Who, gate: Gate) {
    this.recorder = recorder
    this.who = who
    this.gate = gate
  }

  observe(event: ReachEvent): void {
    const { history, settings, namesById, now: at } = this.recorder
    if (!settings.calls) return
    if (event.type === 'call.started' && event.task) this.keysByTask.set(event.task, event.key)
    else if (event.type === 'call.sent' && this.keysByTask.has(event.call)) {
      const { call: task, peer, attempt } = event
      history.dispatches.push({ task, at, to: namesById.get(peer) ?? peer, attempt, key: this.keysByTask.get(task) })
    } else if (event.type === 'task.ended') {
      const failure = event.ok ? {} : { code: event.code, outcome: event.outcome }
      this.report({ task: event.task, askedAt: at, state: event.state, ...failure })
    }
  }

  async send(request: Request<SendOptions>, send: ReachNode['send']): Promise<Task> {
    const { capability, input, options } = request
    const record = {
      ...this.recorder.sending(this.who, request),
      timeoutMs: options?.timeoutMs ?? defaults.taskTimeoutMs
    }
    const sending = () => send(capability, input, watchAnswers(this.recorder, options))
    return this.handle(await this.gate(() => this.store(record, sending)))
  }

  handle(task: Task): Task {
    const { id } = task
    const watched: Task = {
      id,
      accepted: (options) => task.accepted(options),
      result: async (options) => {
        const askedAt = this.recorder.now
        const result = await task.result(options)
        this.report({ task: id, askedAt, state: 'done', result: fingerprint(result) })
        return result
      },
      status: () => this.hear(task.status()),
      cancel: () => this.hear(task.cancel()),
      answer: (value, options) => this.answer(task, value, options),
      events: (options) => task.events(options),
      updates: (options) => this.read(task, options)
    }
    return gateTask(id, () => watched, this.gate)
  }

  list(listing: () => Promise<TaskStatus[]>): Promise<TaskStatus[]> {
    return this.gate(() => this.hear(listing()))
  }

  deadLetters(letters: DeadLetters): DeadLetters {
    const watched: DeadLetters = {
      list: (options) => this.hear(letters.list(options)),
      inspect: (id) => this.hear(letters.inspect(id)),
      replay: (id, options) => {
        const { history, now: startedAt } = this.recorder
        const first = history.tasks.find((send) => send.id === id)
        const { node, agent } = first ?? this.who
        const fresh = this.recorder.sending({ node, agent }, { capability: '', input: undefined, options: undefined })
        const anew = { startedAt, serial: fresh.serial, delayMs: undefined, endedAt: undefined, isStored: undefined }
        const record = { ...fresh, timeoutMs: defaults.taskTimeoutMs, ...first, ...anew, id, refusal: undefined }
        return this.store({ ...record, replay: { force: options?.force === true } }, () => letters.replay(id, options))
      },
      discard: (id) => {
        this.report({ task: id, askedAt: this.recorder.now, state: 'discarded' })
        return letters.discard(id)
      }
    }
    return gateDeadLetters(
      () => watched,
      this.gate,
      (task) => this.handle(task)
    )
  }

  /** For a verdict: records how the task stands, whatever that is. */
  async audit(task: Task): Promise<void> {
    const askedAt = this.recorder.now
    try {
      const status = await task.status()
      const result = status.state === 'done' ? fingerprint(await task.result()) : undefined
      this.report({ ...reportOf(status, askedAt), result })
    } catch (error) {
      const code = isLibraryError(error) ? error.code : undefined
      if (code !== 'CLOSED') this.report({ task: task.id, askedAt, state: 'missing', code })
    }
  }

  die(): void {
    for (const record of this.open) record.endedAt = this.recorder.now
    this.open.clear()
  }

  private async store(record: SendRecord, storing: () => Promise<Task>): Promise<Task> {
    if (this.recorder.settings.calls) this.recorder.history.tasks.push(record)
    const end = (how: Partial<SendRecord>) =>
      this.open.delete(record) && Object.assign(record, how, { endedAt: this.recorder.now })
    this.open.add(record)
    try {
      const task = await storing()
      end({ id: task.id, isStored: true })
      return task
    } catch (error) {
      end({ refusal: (error as ReachError).code })
      throw error
    }
  }

  private async hear<Told extends TaskStatus | TaskStatus[]>(telling: Promise<Told>): Promise<Told> {
    const askedAt = this.recorder.now
    const told = await telling
    for (const status of [told].flat() as TaskStatus[])
      if (hasEnded(status.state)) this.report(reportOf(status, askedAt))
    return told
  }

  private async answer(task: Task, value: unknown, options: Parameters<Task['answer']>[1]): Promise<void> {
    const { history, settings, now: at } = this.recorder
    const given: AnswerRecord = { at, task: task.id, answer: fingerprint(value) }
    if (settings.calls) history.answers.push(given)
    await task.answer(value, options)
    given.storedAt = this.recorder.now
  }

  private async *read(task: Task, options: Parameters<Task['updates']>[0]): AsyncIterable<unknown> {
    const reading = beginReading(this.recorder, task.id)
    for await (const update of task.updates({ ...options, onRestart: watchRestarts(reading, options?.onRestart) })) {
      noteUpdate(this.recorder, reading, update)
      yield update
    }
    reading.endedAt = this.recorder.now
  }

  private report(report: Omit<TaskReport, 'at'>): void {
    const { history, settings, now: at } = this.recorder
    if (settings.calls) history.reports.push({ ...report, at })
  }
}

function reportOf({ id, state, error }: TaskStatus, askedAt: number): Omit<TaskReport, 'at'> {
  return { task: id, askedAt, state, code: error?.code, outcome: error?.outcome }
}
