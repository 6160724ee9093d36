/** One of the node's tasks, as A2A shows it. The node stays the authority on its state. */
import { EventEmitter } from 'node:events'
import type { Task, TaskStatus, TaskStreamEvent } from 'agent-reach'
import { problemOf } from '../http/problems.ts'
import { endingOf } from '../tasks/ending.ts'
import type { Entry, Register } from './register.ts'
import {
  Artifacts,
  isInterrupted,
  isTerminal,
  partsOf,
  saidSchema,
  STATES,
  type Artifact,
  type Message,
  type Said,
  type Status
} from './wire.ts'

export interface View {
  status: Status
  artifacts: Artifact[]
  metadata?: Record<string, unknown> | undefined
  /** The id of the question that the status shows. */
  question?: string
  /** The id of the last event that it takes in. */
  after: string | undefined
}

type Standing = Pick<TaskStatus, 'state' | 'asks' | 'error'>

export type Update = Pick<Said, 'statusUpdate' | 'artifactUpdate'>

const RESTARTED = 'The work has started again. The updates so far belong to a run that will not finish.'

export class TrackedTask {
  readonly entry: Entry
  readonly task: Task
  /** The write of its latest state. No client waits for it. */
  saved: Promise<void> | undefined
  private readonly register: Register
  private readonly news = new EventEmitter().setMaxListeners(0)
  private following: Promise<void> | undefined
  /** Kept as it arrives, since the node would read an ended task from its disk for each look. */
  private done: { result: unknown } | undefined
  private artifacts = new Artifacts()
  private lastWords: Message | undefined
  private after: string | undefined

  constructor(entry: Entry, task: Task, register: Register) {
    this.entry = entry
    this.task = task
    this.register = register
  }

  /** Keeps up with the task until it ends, so that its times are right even if no client is looking. */
  follow(): Promise<void> {
    return (this.following ??= this.readEvents().finally(() => (this.following = undefined)))
  }

  async state(): Promise<string> {
    return this.note(await this.standing())
  }

  async view(): Promise<View> {
    // Before the status, so that a stream which goes on from here misses nothing.
    const soFar = { artifacts: this.artifacts.all, after: this.after }
    const status = await this.standing()
    const state = this.note(status)
    const timestamp = new Date(this.entry.updatedAt).toISOString()
    const statusWith = (message: Message | undefined) => ({ state, message, timestamp })
    if (status.asks) {
      const { id, question } = status.asks
      const { task } = this.saidIn(question)
      const message = task ? task.status.message : { parts: partsOf(question) }
      const artifacts = task?.artifacts ?? soFar.artifacts
      return { ...soFar, artifacts, question: id, status: statusWith(this.own(message, id)) }
    }
    const ending = this.done ?? (isTerminal(state) ? await endingOf(this.task) : undefined)
    if (!ending || !isTerminal(state)) return { ...soFar, status: statusWith(this.lastWords) }
    if ('error' in ending) {
      const { detail, code, outcome, traceId, details } = problemOf(ending.error)
      const { task } = this.saidIn(details)
      const message = this.own(task?.status.message ?? { parts: partsOf(detail) }, 'end')
      const metadata = { ...task?.metadata, reach: { code, outcome, traceId, details: task ? undefined : details } }
      return { ...soFar, artifacts: task?.artifacts ?? [], metadata, status: statusWith(message) }
    }
    const { task, message } = this.saidIn(ending.result)
    const parts = message?.parts ?? partsOf(ending.result)
    const artifacts = task?.artifacts ?? (parts.length > 0 ? [{ artifactId: 'result', parts }] : [])
    const { metadata } = task ?? message ?? {}
    return { ...soFar, artifacts, metadata, status: statusWith(this.own(task?.status.message, 'end')) }
  }

  /** What happens after a view, up to the next question or the end. */
  async *updatesAfter(from: View, signal: AbortSignal): AsyncGenerator<Update> {
    const shown = new Artifacts()
    shown.catchUp(from.artifacts)
    let view: View | undefined
    for await (const event of this.task.events({ after: from.after, signal })) {
      if (event.type === 'ask') {
        // Only the oldest open question is ever shown, since that is the one that a follow-up answers.
        const now = await this.view()
        if (now.question === undefined || now.question === from.question) continue
        view = now
        break
      }
      const update = this.updateFor(event)
      if (update.artifactUpdate) shown.add(update.artifactUpdate)
      yield update
    }
    const { artifacts, status, metadata } = view ?? (await this.view())
    const lastChunk = isTerminal(status.state)
    for (const update of shown.catchUp(artifacts)) yield { artifactUpdate: { ...update, lastChunk } }
    yield { statusUpdate: { status, metadata } }
  }

  /** Resolves once the task has a question or has ended. */
  async settled(signal: AbortSignal): Promise<void> {
    let wake!: () => void
    const onNews = () => wake()
    this.news.on('news', onNews)
    signal.addEventListener('abort', onNews)
    try {
      for (;;) {
        const woken = new Promise<void>((resolve) => (wake = resolve))
        signal.throwIfAborted()
        const state = await this.state()
        if (isTerminal(state) || isInterrupted(state)) return
        await Promise.race([woken, this.follow()])
      }
    } finally {
      this.news.off('news', onNews)
    }
  }

  private async readEvents(): Promise<void> {
    const keep = (result: unknown) => {
      this.done = { result }
      this.news.emit('news')
    }
    // Any other ending is read below.
    const ended = this.task.result().then(keep, () => {})
    for await (const event of this.task.events({ after: this.after })) {
      const { statusUpdate, artifactUpdate } = this.updateFor(event)
      if (event.type === 'restart') this.artifacts = new Artifacts()
      if (artifactUpdate) this.artifacts.add(artifactUpdate)
      if (statusUpdate) this.lastWords = statusUpdate.status.message
      if (event.type === 'ask') this.lastWords = undefined
      this.after = event.id
      if (event.type === 'ask') {
        await this.state()
        this.news.emit('news')
      } else if (statusUpdate && !isTerminal(this.entry.state)) this.entry.updatedAt = Date.now()
    }
    await ended
    await this.state()
  }

  private async standing(): Promise<Standing> {
    const status = this.done ? undefined : await this.task.status()
    return status && !this.done ? status : { state: 'done' }
  }

  private updateFor(event: TaskStreamEvent): Update {
    if (event.type === 'ask') return {}
    const value = event.type === 'progress' ? event.update : RESTARTED
    const { artifactUpdate, statusUpdate } = this.saidIn(value)
    if (artifactUpdate) return { artifactUpdate }
    const message = this.own(statusUpdate ? statusUpdate.status.message : { parts: partsOf(value) }, event.id)
    // With no time, since an event has none and every stream must get the same.
    const status = { state: STATES.working, message }
    return { statusUpdate: { status, metadata: statusUpdate?.metadata } }
  }

  /** Empty, unless a bridged agent has spoken in A2A's own objects. */
  private saidIn(value: unknown): Said {
    return (this.entry.isBridged && saidSchema.safeParse(value).data) || {}
  }

  /** Gives a message this task's ids, in place of any that a bridged agent gave it. */
  private own(message: Message | undefined, place: string): Message | undefined {
    if (!message?.parts.length) return undefined
    const { id, contextId } = this.entry
    const messageId = message.messageId ?? `${id}.${place}`
    return { ...message, messageId, taskId: id, contextId, role: 'ROLE_AGENT', referenceTaskIds: undefined }
  }

  private stateOf({ state, asks, error }: Standing): string {
    if (state === 'done') return STATES.completed
    if (state === 'canceled') return STATES.canceled
    if (error) return error.outcome === 'not-run' || error.code === 'REJECTED' ? STATES.rejected : STATES.failed
    if (asks)
      return this.saidIn(asks.question).task?.status.state === STATES.authRequired
        ? STATES.authRequired
        : STATES.inputRequired
    // After this node's restart a task is `waiting` until its provider speaks, and A2A's states do not go back.
    return state === 'running' || this.after || this.entry.state !== STATES.submitted
      ? STATES.working
      : STATES.submitted
  }

  private note(status: Standing): string {
    const { entry } = this
    const state = this.stateOf(status)
    if (state === entry.state) return state
    // No event marks the start, which is seen only when someone looks. That must not reorder a list.
    if (entry.state !== STATES.submitted || state !== STATES.working) entry.updatedAt = Date.now()
    entry.state = state
    this.saved = this.register.update(entry)
    this.saved.catch(() => {})
    return state
  }
}
