/** Turns a message into a new task, or into the answer to a task's question. A repeated `messageId` does neither. */
import { setTimeout as delay } from 'node:timers/promises'
import { RequestMalformedError, TaskNotFoundError, UnsupportedOperationError } from '@a2a-js/sdk/errors'
import { ReachError, type ProviderView } from 'agent-reach'
import { hasCode } from '../failure.ts'
import { inputFor, type Descriptions } from './card.ts'
import { digestOf, type Entry, type Receipt } from './register.ts'
import type { TrackedTask } from './tracked-task.ts'
import type { Tracker } from './tracker.ts'
import { A2A_TAG, isTerminal, saidSchema, STATES, valueOf, type Message } from './wire.ts'

export interface Sent {
  message: Message & { messageId: string }
  metadata?: Record<string, unknown> | undefined
  configuration?: { acceptedOutputModes?: string[] | undefined } | undefined
}

type Provider = ProviderView & { constraint?: string }

/** A task that is tied to an instance left out for one of these might wait for a day. */
const AWAY = ['reachable', 'ready']
/** As long as a call waits for a provider. */
const PROVIDER_WAIT = { ms: 2000, everyMs: 50 }

const fingerprintOf = ({ parts, taskId }: Message) => digestOf([parts, taskId ?? null])

function checkContext({ contextId }: Message, entry: Entry): void {
  if ((contextId ?? entry.contextId) !== entry.contextId)
    throw new RequestMalformedError(
      `This message belongs to the task ${entry.id}, in another context. Give its contextId, or none.`
    )
}

const noSuchTask = (id: string) =>
  new TaskNotFoundError(`This agent has no task ${JSON.stringify(id)}. A result is kept for 24 hours.`)

export class Intake {
  private readonly tracker: Tracker
  private readonly descriptions: Descriptions
  private readonly capability: string

  constructor(tracker: Tracker, descriptions: Descriptions, capability: string) {
    this.tracker = tracker
    this.descriptions = descriptions
    this.capability = capability
  }

  take(sent: Sent): Promise<TrackedTask> {
    const { capability, tracker } = this
    const { messageId, taskId } = sent.message
    return tracker.turns.run(`${capability} ${taskId ?? messageId}`, async () => {
      const receipt = await tracker.register.receipt(capability, messageId)
      if (receipt) return this.repeat(sent, receipt)
      return taskId === undefined ? this.begin(sent) : this.followUp(sent, await this.taskOf(taskId))
    })
  }

  async taskOf(id: string): Promise<TrackedTask> {
    const tracked = await this.tracker.find(this.capability, id)
    if (!tracked) throw noSuchTask(id)
    return tracked
  }

  private async repeat(sent: Sent, { id, fingerprint, question }: Receipt): Promise<TrackedTask> {
    if (fingerprint !== fingerprintOf(sent.message))
      throw new RequestMalformedError('This messageId was used for another message. Give each message its own.')
    const tracked = await this.taskOf(id)
    checkContext(sent.message, tracked.entry)
    // The sidecar may have stopped between the receipt and the answer.
    if (question !== undefined) await this.answer(tracked, sent, question)
    return tracked
  }

  private async begin(sent: Sent): Promise<TrackedTask> {
    const { capability, tracker } = this
    const { message } = sent
    // The same for a repeat that comes after a crash, or to another sidecar.
    const key = digestOf(['a2a', capability, message.messageId])
    const contextId = message.contextId ?? key.slice(0, 32)
    const providers = await this.providers()
    const isBridged = providers.every(({ tags }) => A2A_TAG in tags)
    const input = isBridged
      ? await this.forAgent(sent, contextId)
      : await inputFor(message.parts, () => this.descriptions.of(capability))
    const to = isBridged && message.contextId ? await this.keeperOf(contextId, providers) : undefined
    const tracked = await tracker.admit(async () => {
      const { id } = await tracker.node.send(capability, input, { key, to })
      return { id, capability, contextId, isBridged, state: STATES.submitted, updatedAt: Date.now() }
    })
    const { entry } = tracked
    const receipt = { id: entry.id, fingerprint: fingerprintOf(message) }
    await tracker.register.noteMessage(entry, message.messageId, receipt, [{ ...message, taskId: entry.id, contextId }])
    return tracked
  }

  private async followUp(sent: Sent, tracked: TrackedTask): Promise<TrackedTask> {
    const { message } = sent
    const { entry } = tracked
    const { id, contextId } = entry
    checkContext(message, entry)
    const { question, status } = await tracked.view()
    if (question === undefined) {
      const fault = isTerminal(status.state) ? 'has ended' : 'takes a message only while it needs input'
      throw new UnsupportedOperationError(`The task ${id} ${fault}. Leave out taskId to start another.`)
    }
    const { register } = this.tracker
    const turn = status.message ? [status.message] : []
    const history = [...(await register.history(entry)), ...turn, { ...message, contextId }]
    await register.noteMessage(entry, message.messageId, { id, fingerprint: fingerprintOf(message), question }, history)
    await this.answer(tracked, sent, question)
    return tracked
  }

  private async answer(tracked: TrackedTask, sent: Sent, question: string): Promise<void> {
    const { entry, task } = tracked
    const value = entry.isBridged ? await this.forAgent(sent, entry.contextId) : valueOf(sent.message.parts)
    await task.answer(value, { question }).catch((error: unknown) => {
      if (!hasCode(error, 'NO_QUESTION')) throw error
    })
    await tracked.state()
  }

  /** A task for a mistyped name would keep its client waiting for a day. */
  private async providers(): Promise<Provider[]> {
    for (let waited = 0; waited <= PROVIDER_WAIT.ms; waited += PROVIDER_WAIT.everyMs) {
      const { candidates, leftOut } = await this.tracker.node.explain(this.capability)
      if (candidates.length + leftOut.length > 0) return [...candidates, ...leftOut]
      await delay(PROVIDER_WAIT.everyMs)
    }
    const words = `No agent provides "${this.capability}". \`reach ls\` lists what is on offer.`
    throw new ReachError('NO_PROVIDER', words, { outcome: 'not-run' })
  }

  /** The instance that remembers a conversation, unless it has gone. */
  private async keeperOf(contextId: string, providers: Provider[]): Promise<string | undefined> {
    const { node, register } = this.tracker
    const { value: latest } = await register.idsIn(this.capability, contextId).next()
    const status =
      latest === undefined
        ? undefined
        : await node
            .task(latest)
            .status()
            .catch(() => undefined)
    return providers.find(({ id, constraint = '' }) => id === status?.provider?.id && !AWAY.includes(constraint))?.id
  }

  /** The agent knows its tasks by ids of its own. */
  private async forAgent({ message, metadata, configuration }: Sent, contextId: string): Promise<unknown> {
    const referenceTaskIds: string[] = []
    for (const id of message.referenceTaskIds ?? []) {
      const other = await this.tracker.find(this.capability, id)
      if (other?.entry.state !== STATES.completed) continue
      const theirs = saidSchema.safeParse(await other.task.result()).data?.task?.id
      if (theirs !== undefined) referenceTaskIds.push(theirs)
    }
    const { parts, extensions } = message
    const whole = { parts, contextId, referenceTaskIds, extensions, metadata: message.metadata }
    return { message: whole, metadata, configuration: { acceptedOutputModes: configuration?.acceptedOutputModes } }
  }
}
