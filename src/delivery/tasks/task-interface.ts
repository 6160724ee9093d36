/** `send`, task handles and dead letters, as users see them. */
import { z } from 'zod'
import type {
  DeadLetters,
  SendOptions,
  Task,
  TaskListOptions,
  TaskStatus,
  TaskStreamEvent,
  WaitOptions
} from '../../api.ts'
import { checkOptions, optionalFunction } from '../../protocol/check-options.ts'
import { digestOf } from '../../protocol/codec.ts'
import { libraryError, quote } from '../../protocol/errors.ts'
import { toError } from '../../protocol/failure.ts'
import { defaults } from '../../protocol/limits.ts'
import { checkCalledName, isOperatorCapability } from '../../protocol/names.ts'
import { sendSettings, type Parent } from '../calling/call-options.ts'
import { lineageOf, type Order } from '../calling/order.ts'
import { detached } from '../chain.ts'
import { agentKey, derivedKey, keyConflict, keyPath } from '../keys.ts'
import { LocalDesk } from './local-desk.ts'
import type { Outbox } from './outbox.ts'
import { bookmarkAfter, EVENT_ID, type Bookmark, type TaskDesk } from './task-desk.ts'
import { idPrefixOf, TASK_ID, type TaskRecord, type Work } from './task-record.ts'
import type { Tie } from './ties.ts'

const deadListSchema = z.strictObject({
  capability: z.string().optional(),
  limit: z.int().min(1).max(10_000).optional(),
  after: z.string().regex(TASK_ID, 'expected the id of a task').optional()
})
export const listSchema = deadListSchema.extend({
  state: z.enum(['waiting', 'accepted', 'running', 'done', 'dead', 'canceled']).optional()
})
const replaySchema = z.strictObject({ force: z.boolean().default(false) })
const eventId = z.string().regex(EVENT_ID, "expected the id of one of the task's events").optional()
const waitSchema = z.strictObject({ signal: z.instanceof(AbortSignal).optional() })
const eventsSchema = waitSchema.extend({ after: eventId })
const answerSchema = z.strictObject({ question: eventId })
const updatesSchema = z.strictObject({
  onRestart: optionalFunction<() => unknown>()
})

export class TaskInterface {
  readonly local: LocalDesk
  /** Answers for the tasks of other nodes. */
  remote: TaskDesk
  private readonly outbox: Outbox
  private readonly idPrefix: string

  constructor(outbox: Outbox) {
    this.outbox = outbox
    this.remote = this.local = new LocalDesk(outbox)
    this.idPrefix = idPrefixOf(outbox.node.self.principal.id)
  }

  readonly deadLetters: DeadLetters = {
    list: async (options = {}) =>
      this.local.list({ ...checkOptions('deadLetters.list', deadListSchema, options), state: 'dead' }),
    inspect: async (id) => this.deskFor(id).inspect(id),
    replay: async (id, options = {}) => {
      await this.deskFor(id).replay(id, checkOptions('deadLetters.replay', replaySchema, options).force)
      return this.handle(id)
    },
    discard: async (id) => this.deskFor(id).discard(id)
  }

  async send(capability: string, input: unknown, options: SendOptions | undefined, parent?: Parent): Promise<Task> {
    const { caller, node, retained } = this.outbox
    checkCalledName(capability)
    if (isOperatorCapability(capability))
      throw libraryError('INVALID_OPTION', `"${capability}" is an operator action. Use \`call\`.`)
    const order = caller.draft(capability, input, sendSettings(options), false, parent)
    const record = this.recordFor(order)
    const { onAsk } = order.settings
    const tie = (onAsk ?? order.parent) ? { onAsk, parentSignal: order.parent?.signal } : undefined
    const { affinity, key } = record.work!
    // The incarnation keeps ids apart even if the data folder is rolled back.
    const unique =
      key === undefined
        ? retained.nextTicket() + node.incarnation.slice(0, 6)
        : digestOf(keyPath(node.self.principal, key))
    const id = this.idPrefix + unique.slice(0, 24)
    const store = () => (key === undefined ? this.outbox.add(id, record, tie) : this.addOnce(id, record, tie))
    // A keyed send reads the disk before it takes its ticket.
    await caller.affinities.inOrder(affinity, key !== undefined, store)
    return new TaskHandle(id, this.local)
  }

  handle(id: string): Task {
    return new TaskHandle(id, this.deskFor(id))
  }

  async list(options: TaskListOptions = {}): Promise<TaskStatus[]> {
    return this.local.list(checkOptions('tasks', listSchema, options))
  }

  private deskFor(id: string): TaskDesk {
    if (typeof id === 'string' && TASK_ID.test(id)) return id.startsWith(this.idPrefix) ? this.local : this.remote
    throw libraryError('INVALID_OPTION', `${quote(id)} is not a task's id, which is 32 hex digits.`)
  }

  /** A repeated key gives the same task, unless that one certainly did not run. */
  private addOnce(id: string, record: TaskRecord, tie: Tie | undefined): Promise<void> {
    return this.local.guarded(id, () =>
      this.outbox.held.useAlone(id, async (task) => {
        const earlier = task?.saved
        if (!earlier || earlier.failure?.outcome === 'not-run') {
          return this.outbox.add(id, { ...record, edition: this.outbox.retained.nextTicket() }, tie, earlier && task)
        }
        if (earlier.fingerprint !== record.fingerprint)
          throw toError(keyConflict(record.capability), record.traceId ?? id)
        if (tie && earlier.state === 'waiting') this.outbox.tie(id, tie)
      })
    )
  }

  private recordFor(order: Order): TaskRecord {
    const { body, capability, fingerprint, parent, settings } = order
    const { node, retained } = this.outbox
    const { affinity, attempts, backoff, delayMs = 0, priority, timeoutMs = defaults.taskTimeoutMs, to } = settings
    const now = retained.ageMs()
    const deadline = now + Math.min(delayMs + timeoutMs, (parent?.deadline ?? Infinity) - node.clock.now())
    const work: Work = { body, timeoutMs, dueAt: Math.min(now + delayMs, deadline), deadline }
    // It has the fields that its usual changes set, since a copy that keeps its shape is several times quicker.
    const record: TaskRecord = {
      capability,
      state: 'waiting',
      sentAt: node.clock.date(),
      attempts: 0,
      holder: undefined,
      result: undefined,
      work,
      queued: undefined,
      ran: undefined
    }
    if (to !== undefined) work.to = to
    if (settings.criteria) work.routing = settings.criteria.options
    if (priority !== undefined) work.priority = priority
    if (affinity !== undefined) work.affinity = affinity
    if (attempts !== defaults.attempts) work.attempts = attempts
    if (backoff.initialMs !== defaults.backoff.initialMs || backoff.maxMs !== defaults.backoff.maxMs)
      work.backoff = backoff
    const { traceId, parentSpan } =
      settings.traceId === undefined ? (node.tracer.telemetry?.rootFor(capability) ?? settings) : settings
    if (traceId !== undefined) record.traceId = traceId
    if (parentSpan !== undefined) work.parentSpan = parentSpan
    if (parent) {
      record.traceId = parent.traceId
      work.cause = parent.id
      work.path = detached(parent.path)
      if (parent.keyRecord !== undefined) work.parent = parent.keyRecord
    }
    // No provider need be known yet, so inside idempotent work a task always gets a key.
    const lineage = settings.key === undefined ? lineageOf(order) : undefined
    if (settings.key !== undefined) work.key = agentKey(capability, settings.key)
    else if (lineage !== undefined) Object.assign(work, { key: derivedKey(lineage), lineage })
    if (work.key !== undefined) record.fingerprint = fingerprint
    return record
  }
}

class TaskHandle implements Task {
  readonly id: string
  readonly #desk: TaskDesk

  constructor(id: string, desk: TaskDesk) {
    this.id = id
    this.#desk = desk
  }

  async accepted(options: WaitOptions = {}): Promise<void> {
    return this.#desk.accepted(this.id, checkOptions('accepted', waitSchema, options).signal)
  }

  result(options?: WaitOptions): Promise<any> {
    if (options === undefined) return this.#desk.result(this.id)
    return Promise.resolve().then(() => this.#desk.result(this.id, checkOptions('result', waitSchema, options).signal))
  }

  status(): Promise<TaskStatus> {
    return this.#desk.status(this.id)
  }

  async *updates(options = {}): AsyncIterable<any> {
    const { onRestart } = checkOptions('updates', updatesSchema, options)
    for await (const page of this.#pages({ position: 0 }, undefined)) {
      for (const event of page) {
        if (event.type === 'progress') yield event.update
        else if (event.type === 'restart') await onRestart?.()
      }
    }
  }

  async *events(options = {}): AsyncIterable<TaskStreamEvent> {
    const { after = '0', signal } = checkOptions('events', eventsSchema, options)
    for await (const page of this.#pages(bookmarkAfter(after), signal)) yield* page
  }

  async *#pages(from: Bookmark, signal: AbortSignal | undefined): AsyncIterable<TaskStreamEvent[]> {
    for (let bookmark = from; ;) {
      const { items, next, edition, isOver } = await this.#desk.updates(this.id, bookmark, signal)
      yield items
      if (isOver) return
      bookmark = { position: next, edition }
    }
  }

  async answer(value: unknown, options = {}): Promise<void> {
    return this.#desk.answer(this.id, value, checkOptions('answer', answerSchema, options).question)
  }

  cancel(): Promise<TaskStatus> {
    return this.#desk.cancel(this.id)
  }
}
