/** One job as one task at one agent. Its questions and their answers are that task's follow-up messages. */
import { randomUUID } from 'node:crypto'
import { setTimeout as delay } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { SendMessageRequest, StreamResponse, taskStateToJSON, type Message, type Task } from '@a2a-js/sdk'
import type { Client } from '@a2a-js/sdk/client'
import { A2AError } from '@a2a-js/sdk/errors'
import { ReachError } from 'agent-reach'
import { Artifacts, isInterrupted, isTerminal, saidSchema, STATES, type Said, type Status } from '../../a2a/wire.ts'
import { parseWith } from '../../common/shapes.ts'
import { excerptOf } from '../../common/words.ts'
import { isReachError, messageOf } from '../../failure.ts'
import { meaningOf } from '../../http/statuses.ts'
import { formatJson } from '../../json.ts'
import type { Job } from '../../provide/job.ts'
import { MAX_MESSAGE_BYTES, OVER_THE_LIMIT } from '../../provide/messages.ts'
import type { Agent } from './agent.ts'
import { Broken, NotA2a, Oversized } from './fetch.ts'
import { isWhole, outgoingFor, plainOf, type Outgoing } from './values.ts'

const POLL_MS = { first: 5, most: 1000 }
/** The SDK's error has no class or code of its own, and its clients take no other limit. */
const EVENT_TOO_LONG = /^SSE .* exceeded the maximum allowed size/
const REATTACH = { tries: 4, everyMs: 250 }
/** For a request that starts no work. */
const PATIENCE_MS = 10_000
/** The errors with which an agent turns a message away before it starts on it. */
const REFUSALS = [
  'INVALID_PARAMS',
  'CONTENT_TYPE_NOT_SUPPORTED',
  'UNSUPPORTED_OPERATION',
  'VERSION_NOT_SUPPORTED',
  'EXTENSION_SUPPORT_REQUIRED'
]

const asEvent = (value: Message | Task): StreamResponse =>
  'messageId' in value ? { payload: { $case: 'message', value } } : { payload: { $case: 'task', value } }

export class Run {
  private readonly job: Job
  private readonly agent: Agent
  private readonly skillId: string | undefined
  private readonly isWhole: boolean
  private readonly artifacts = new Artifacts()
  private readonly ending = new AbortController()
  private readonly options = { signal: this.ending.signal }
  private client!: Client
  private task: Omit<NonNullable<Said['task']>, 'artifacts'> | undefined
  private reply: Said['message']
  /** The status that has been answered. An agent may show it again before it moves on. */
  private answered: Status | undefined
  private appendedLength = 0

  constructor(job: Job, agent: Agent, skillId: string | undefined) {
    this.job = job
    this.agent = agent
    this.skillId = skillId
    this.isWhole = isWhole(job.input)
  }

  async start(): Promise<void> {
    const { job } = this
    job.onCancel = () => void this.cancel()
    // The end of a stream follows its last event, and only then can the connection serve again.
    job.onEnd = () => setTimeout(() => this.ending.abort(), this.isSettled ? 1000 : 0).unref()
    try {
      const first = outgoingFor(job.input)
      this.client = await this.agent.client(() => (job.isEnded ? this.ending.abort() : job.reached()))
      await this.converse(first)
    } catch (error) {
      this.failWith(error)
    }
  }

  private get isSettled(): boolean {
    if (this.reply || !this.task) return this.reply !== undefined
    const { status } = this.task
    return isTerminal(status.state) || (isInterrupted(status.state) && !isDeepStrictEqual(status, this.answered))
  }

  private get said(): Said {
    return this.reply ? { message: this.reply } : { task: { ...this.task!, artifacts: this.artifacts.all } }
  }

  private async converse(first: Outgoing): Promise<void> {
    for (let outgoing = first; !this.job.isEnded;) {
      await this.send(outgoing).catch(async (error: unknown) => {
        // The task may have ended while its question was open, and its end is then the outcome.
        if (!this.task || error instanceof Oversized || !(await this.hasEnded())) throw error
      })
      await this.reattach()
      if (this.reply || isTerminal(this.task!.status.state)) return this.conclude()
      const { status } = this.task!
      const answer = await this.ask()
      if (!answer) return this.conclude()
      outgoing = answer
      // A status with nothing of its own cannot be told from the next question's.
      this.answered = (status.message ?? status.timestamp) ? status : undefined
    }
  }

  /** Gives nothing if the task ends first, as one does whose credentials reach the agent some other way. */
  private async ask(): Promise<Outgoing | undefined> {
    const answer = this.job.ask(this.isWhole ? this.said : plainOf(this.said, true)).then(outgoingFor)
    if (this.task!.status.state !== STATES.authRequired) return answer
    const asking = new AbortController()
    const watch = async () => {
      do await delay(POLL_MS.most, undefined, { signal: asking.signal })
      while (!(await this.hasEnded()))
      return undefined
    }
    return Promise.race([answer, watch()]).finally(() => asking.abort())
  }

  private async hasEnded(): Promise<boolean> {
    const request = { tenant: '', id: this.task!.id, historyLength: 0 }
    const task = await this.client.getTask(request, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {})
    if (!task?.status || !isTerminal(taskStateToJSON(task.status.state))) return false
    await this.take(asEvent(task))
    return true
  }

  private async send({ message, metadata, configuration }: Outgoing): Promise<void> {
    const { id: taskId, contextId = message.contextId } = this.task ?? {}
    const request = SendMessageRequest.fromJSON({
      message: { ...message, messageId: randomUUID(), role: 'ROLE_USER', taskId, contextId },
      metadata: this.skillId === undefined ? metadata : { ...metadata, skillId: this.skillId },
      // An agent that cannot stream must still name its task at once, or the task could not be canceled.
      configuration: { ...configuration, historyLength: 0, returnImmediately: !this.canStream && !this.task }
    })
    if (!this.canStream) return this.take(asEvent(await this.client.sendMessage(request, this.options)))
    const before = this.task
    try {
      await this.read(this.client.sendMessageStream(request, this.options))
    } catch (error) {
      // Once the agent has shown that it has the message, the task can be asked after.
      if (this.task === before || error instanceof Oversized) throw error
    }
    if (!this.task && !this.reply) throw new Broken('ended its stream with no task and no message')
  }

  private get canStream(): boolean {
    return this.agent.card.capabilities?.streaming === true
  }

  private async read(stream: AsyncGenerator<StreamResponse, void>): Promise<void> {
    try {
      for (let next; !this.isSettled && !(next = await stream.next()).done;) await this.take(next.value)
    } finally {
      void (async () => {
        for await (const _ of stream);
      })().catch(() => {})
    }
  }

  /** Follows a task whose stream has broken, or whose agent has none. */
  private async reattach(): Promise<void> {
    for (let round = 0, failures = 0; !this.isSettled; round++) {
      const request = { tenant: '', id: this.task!.id }
      const pause = Math.min(POLL_MS.first * 2 ** round, POLL_MS.most)
      await delay(failures > 0 ? REATTACH.everyMs : pause, undefined, this.options)
      try {
        await this.take(asEvent(await this.client.getTask({ ...request, historyLength: 0 }, this.options)))
        failures = 0
      } catch (error) {
        if (++failures === REATTACH.tries || !(error instanceof Broken || error instanceof NotA2a)) throw error
        continue
      }
      if (this.isSettled || !this.canStream) continue
      await this.read(this.client.resubscribeTask(request, this.options)).catch((error: unknown) => {
        if (error instanceof Oversized) throw error
      })
    }
  }

  private async take(event: StreamResponse): Promise<void> {
    const { message, task, statusUpdate, artifactUpdate } = parseWith(saidSchema, StreamResponse.toJSON(event))
    const earlier = this.task
    if (message) return void (this.reply = message)
    if (task) {
      const { artifacts, ...rest } = task
      this.task = rest
      if (!earlier && this.job.cancel) void this.cancel()
      const news = this.artifacts.catchUp(artifacts)
      if (!this.isSettled) for (const update of news) await this.report({ artifactUpdate: update })
    } else if (!earlier) {
      throw new SyntaxError('a stream must begin with a task or a message')
    } else if (statusUpdate) {
      this.task = { ...earlier, status: statusUpdate.status }
      this.answered = undefined
    } else if (artifactUpdate) {
      this.appendedLength += formatJson(artifactUpdate, 0).length
      if (this.appendedLength > MAX_MESSAGE_BYTES) throw new Oversized(`artifacts that are ${OVER_THE_LIMIT}`)
      this.artifacts.add(artifactUpdate)
      this.task = { ...earlier }
      return this.report({ artifactUpdate })
    }
    const { status } = this.task!
    const isNews = statusUpdate ?? (status.message && !isDeepStrictEqual(status, earlier?.status))
    if (isNews && !isTerminal(status.state) && !isInterrupted(status.state))
      await this.report({ statusUpdate: statusUpdate ?? { status } })
  }

  private async report(update: Said): Promise<void> {
    const value = this.isWhole ? update : plainOf(update)
    if (value !== undefined) await this.job.progress(value)
  }

  private conclude(): void {
    const { job, said } = this
    const state = said.task?.status.state ?? STATES.completed
    if (state === STATES.completed) return job.succeed(this.isWhole ? said : plainOf(said))
    if (job.cancel) return job.lose('was canceled')
    const ending = state.slice('TASK_STATE_'.length)
    const words = plainOf(said, true)
    const message = `The agent behind "${job.capability}" ended the task as ${ending.toLowerCase()}`
    const because = words === null ? '.' : `: ${excerptOf(typeof words === 'string' ? words : formatJson(words, 0))}`
    const code = state === STATES.failed ? 'HANDLER_FAILED' : ending
    job.fail(new ReachError(code, message + because, { final: state !== STATES.failed, details: said }))
  }

  /** Before the agent has named its task there is nothing to cancel, and `take` comes back here. */
  private async cancel(): Promise<void> {
    if (!this.task) return
    const request = { tenant: '', id: this.task.id, metadata: undefined }
    try {
      await this.client.cancelTask(request, { signal: AbortSignal.timeout(PATIENCE_MS) })
      this.job.lose('was canceled')
    } catch {
      // It goes on, and keeps its slot until it ends or its grace does.
    }
  }

  private failWith(error: unknown): void {
    const { job } = this
    if (job.isEnded) return
    const agent = `The agent behind "${job.capability}"`
    if (isReachError(error)) {
      if (!this.task) return job.fail(error)
      // A question that got no answer. The task must not wait at the agent for ever.
      const asked = excerptOf(formatJson(plainOf(this.said, true), 0))
      if (!job.cancel) void this.cancel()
      return job.fail(new ReachError(error.code, `${agent} asked ${asked}. ${error.message}`, { final: true }))
    }
    if (error instanceof Broken) return job.lose(error.message)
    if (error instanceof Oversized) return job.garbled(error.message, 'TOO_LARGE')
    if (EVENT_TOO_LONG.test(messageOf(error)))
      return job.garbled('an event that is over the limit of 4 MiB. It can send more in a task', 'TOO_LARGE')
    if (error instanceof NotA2a) {
      const message = `${agent} ${error.message}`
      const { statusCode: status = 0 } = error.response
      if (this.task) return job.lose(error.message)
      if (status < 300) return job.garbled(`what is not A2A, and ${error.message}`)
      const isKeptOut = status < 400 || [401, 403, 404, 405, 413].includes(status)
      const [code, options] = isKeptOut ? ['DENIED', { outcome: 'not-run' } as const] : meaningOf(error.response)
      return job.fail(new ReachError(code, message, { ...options, details: { status } }))
    }
    const refusal = [error, (error as Error | undefined)?.cause].find((one) => one instanceof A2AError)
    if (!refusal) return job.garbled(`what is not A2A: ${excerptOf(messageOf(error))}`)
    const message = `${agent} answered with an error: ${excerptOf(refusal.message)}`
    const details = { reason: refusal.reason }
    if (this.task) void this.cancel()
    job.fail(
      !this.task && REFUSALS.includes(refusal.reason)
        ? new ReachError('INVALID_INPUT', message, { final: true, details })
        : new ReachError('HANDLER_FAILED', message, { outcome: this.task ? 'unknown' : 'failed', details })
    )
  }
}
