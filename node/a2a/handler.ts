/** A2A's operations on one capability, for one request. The SDK reads and writes the JSON-RPC round them. */
import * as a2a from '@a2a-js/sdk'
import {
  A2AError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError
} from '@a2a-js/sdk/errors'
import type { A2ARequestHandler } from '@a2a-js/sdk/server'
import { z } from 'zod'
import { parseWith } from '../common/shapes.ts'
import { isReachError, messageOf } from '../failure.ts'
import type { Intake } from './intake.ts'
import { pageOf } from './listing.ts'
import type { TrackedTask, View } from './tracked-task.ts'
import { isForgotten, unlessForgotten, type Tracker } from './tracker.ts'
import { idSchema, isInterrupted, isTerminal, messageSchema, metadataSchema, STATES } from './wire.ts'

const CLIENTS_FAULTS = ['INVALID_INPUT', 'INVALID_OPTION', 'KEY_CONFLICT', 'TOO_LARGE']

const historyLength = z.int().min(0).optional()
const sendSchema = z.object({
  message: messageSchema.extend({ messageId: idSchema, role: z.literal('ROLE_USER') }),
  metadata: metadataSchema,
  configuration: z
    .object({
      acceptedOutputModes: z.array(z.string()).optional(),
      historyLength,
      returnImmediately: z.boolean().optional()
    })
    .optional()
})
const taskSchema = z.object({ id: idSchema, historyLength })
const listSchema = z.object({
  contextId: idSchema.optional(),
  status: z.enum(Object.values(STATES)).optional(),
  pageSize: z.int().min(1).max(100).default(50),
  pageToken: z
    .string()
    .regex(/^\d{15}\.[0-9a-f]{32}$/, 'expected the nextPageToken of an earlier page')
    .optional(),
  historyLength,
  statusTimestampAfter: z.iso.datetime({ offset: true }).optional(),
  includeArtifacts: z.boolean().optional()
})

export function read<Schema extends z.ZodType>(schema: Schema, params: unknown): z.output<Schema> {
  try {
    return parseWith(schema, params)
  } catch (error) {
    throw new RequestMalformedError(`The params are wrong. ${messageOf(error)}.`)
  }
}

/** The node's refusals keep their code and outcome, in the error's metadata. */
export function asA2aError(error: unknown): unknown {
  if (!isReachError(error)) return error
  const { code, message, outcome } = error
  if (isForgotten(error)) return new TaskNotFoundError(message)
  return new (CLIENTS_FAULTS.includes(code) ? RequestMalformedError : A2AError)({
    message,
    metadata: { code, outcome }
  })
}

function rethrow(error: unknown): never {
  throw asA2aError(error)
}

const noPush = () => Promise.reject(new PushNotificationNotSupportedError('This agent sends no push notifications.'))

export interface Surroundings {
  capability: string
  tracker: Tracker
  intake: Intake
  card(this: void): Promise<object>
  /** Aborts when the client has gone. Its task goes on. */
  signal: AbortSignal
}

export class Handler implements A2ARequestHandler {
  private readonly around: Surroundings

  constructor(surroundings: Surroundings) {
    this.around = surroundings
  }

  readonly getAgentCard = async (): Promise<a2a.AgentCard> => a2a.AgentCard.fromJSON(await this.around.card())
  readonly getAuthenticatedExtendedAgentCard = (): Promise<a2a.AgentCard> => this.getAgentCard()
  readonly createTaskPushNotificationConfig = noPush
  readonly getTaskPushNotificationConfig = noPush
  readonly listTaskPushNotificationConfigs = noPush
  readonly deleteTaskPushNotificationConfig = noPush

  readonly sendMessage = (params: a2a.SendMessageRequest): Promise<a2a.Task> => this.send(params).catch(rethrow)
  readonly getTask = (params: a2a.GetTaskRequest): Promise<a2a.Task> => this.get(params).catch(rethrow)
  readonly cancelTask = (params: a2a.CancelTaskRequest): Promise<a2a.Task> => this.cancel(params).catch(rethrow)
  readonly listTasks = (params: a2a.ListTasksRequest): Promise<a2a.ListTasksResponse> =>
    this.list(params).catch(rethrow)

  async *sendMessageStream(params: a2a.SendMessageRequest): AsyncGenerator<a2a.StreamResponse, void, undefined> {
    const { tracked, configuration } = await this.take(params)
    yield* this.stream(tracked, await tracked.view(), { ...configuration, endsIfAsking: true })
  }

  async *resubscribe(params: a2a.SubscribeToTaskRequest): AsyncGenerator<a2a.StreamResponse, void, undefined> {
    const tracked = await this.around.intake.taskOf(read(taskSchema, params).id)
    const view = await tracked.view()
    if (isTerminal(view.status.state))
      throw new UnsupportedOperationError(`The task ${tracked.entry.id} has ended. GetTask gives its outcome.`)
    yield* this.stream(tracked, view, {})
  }

  private async take(params: a2a.SendMessageRequest) {
    if (params.configuration?.taskPushNotificationConfig) await noPush()
    const sent = read(sendSchema, a2a.SendMessageRequest.toJSON(params))
    return { tracked: await this.around.intake.take(sent), configuration: sent.configuration ?? {} }
  }

  private async send(params: a2a.SendMessageRequest): Promise<a2a.Task> {
    const { tracked, configuration } = await this.take(params)
    if (!configuration.returnImmediately) await tracked.settled(this.around.signal)
    return this.show(tracked, await tracked.view(), configuration.historyLength)
  }

  private async get(params: a2a.GetTaskRequest): Promise<a2a.Task> {
    const asked = read(taskSchema, params)
    const tracked = await this.around.intake.taskOf(asked.id)
    return this.show(tracked, await tracked.view(), asked.historyLength)
  }

  private async cancel(params: a2a.CancelTaskRequest): Promise<a2a.Task> {
    const tracked = await this.around.intake.taskOf(read(taskSchema, params).id)
    const { id, state } = await tracked.task.cancel()
    if (state !== 'canceled') throw new TaskNotCancelableError(`The task ${id} has already ended.`)
    return this.show(tracked, await tracked.view())
  }

  private async list(params: a2a.ListTasksRequest): Promise<a2a.ListTasksResponse> {
    const { capability, tracker } = this.around
    const asked = read(listSchema, a2a.ListTasksRequest.toJSON(params))
    const { ids, ...paging } = await pageOf(tracker, capability, asked)
    const tasks: a2a.Task[] = []
    for (const id of ids) {
      const tracked = await tracker.find(capability, id)
      if (!tracked) continue
      const view = await tracked.view().catch(unlessForgotten)
      if (!view) {
        await tracker.register.remove(tracked.entry)
        paging.totalSize--
      } else if ((asked.status ?? view.status.state) === view.status.state) {
        const shown = asked.includeArtifacts ? view : { ...view, artifacts: [] }
        tasks.push(await this.show(tracked, shown, asked.historyLength))
      }
    }
    return { tasks, pageSize: asked.pageSize, ...paging }
  }

  private async *stream(
    tracked: TrackedTask,
    view: View,
    options: { historyLength?: number | undefined; endsIfAsking?: boolean }
  ): AsyncGenerator<a2a.StreamResponse, void, undefined> {
    const { id: taskId, contextId } = tracked.entry
    const { state } = view.status
    yield { payload: { $case: 'task', value: await this.show(tracked, view, options.historyLength) } }
    if (isTerminal(state) || (isInterrupted(state) && options.endsIfAsking)) return
    for await (const update of tracked.updatesAfter(view, this.around.signal)) {
      const withIds = Object.entries(update).map(([kind, event]) => [kind, { ...event, taskId, contextId }])
      yield a2a.StreamResponse.fromJSON(Object.fromEntries(withIds))
    }
  }

  private async show({ entry }: TrackedTask, view: View, length = Infinity): Promise<a2a.Task> {
    const history = length === 0 ? [] : (await this.around.tracker.register.history(entry)).slice(-length)
    return a2a.Task.fromJSON({ ...view, id: entry.id, contextId: entry.contextId, history })
  }
}
