/** `send`, and what can be asked of a task. */
import { callOptionsSchemas, taskListOptionsSchema, type Task, type TaskStatus } from 'agent-reach'
import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import { withTimeLimit } from '../../common/time-limit.ts'
import { endingOf, hasEnded, type Ending } from '../../tasks/ending.ts'
import type { HttpApi, Request } from '../api.ts'
import { callbackOption, type Callbacks } from '../callbacks.ts'
import { connectionClosed, headerOf, readQuery, wrongOption } from '../requests.ts'
import { LAST_EVENT_ID, lastEventOf, wantsStream } from '../sse.ts'
import { documentOf, listedTaskSchema, streamTask, taskDocumentSchema, urlOf, withUrl } from '../task-views.ts'
import { WorkOptions } from '../work-options.ts'
import { answerQuery, anyValue, done, workRoutes, WORK_EVENTS } from './shared.ts'

const MAX_WAIT_MS = 300_000

const waitMs = z.number().min(0).max(MAX_WAIT_MS).optional().describe('How long to wait for the task to end.')
const until = z
  .enum(['accepted', 'result'])
  .default('result')
  .describe('`accepted` waits only until a provider has it.')
const waitQuery = z.strictObject({ waitMs, until })
const PREFER = { Prefer: '`wait=5` waits up to 5 s, as `waitMs=5000` does.' }

export const listQuery = taskListOptionsSchema.extend({
  to: z.string().optional().describe('Lists the tasks of this agent or peer ID, in place of this node.')
})
export const taskList = { 200: { description: 'By id.', schema: z.array(listedTaskSchema) } }
export const pending = {
  202: { description: 'The task is stored, and has yet to end.', schema: z.object({ id: z.string(), url: z.string() }) }
}

export async function listTasks({ node }: HttpApi, { to, ...options }: z.output<typeof listQuery>): Promise<unknown> {
  const listed = to === undefined ? node.tasks(options) : node.call<TaskStatus[]>('reach.tasks.list', options, { to })
  return (await listed).map(withUrl)
}

export function answerPending(task: Task, reply: FastifyReply): unknown {
  reply.code(202).header('location', urlOf(task))
  return { id: task.id, url: urlOf(task) }
}

function answerWith(ending: Ending | undefined, task: Task, reply: FastifyReply): unknown {
  if (!ending) return answerPending(task, reply)
  reply.header('location', urlOf(task))
  if ('error' in ending) throw ending.error
  return ending.result
}

function preferredWaitMs(request: Request): number {
  const [, seconds = 0] = /(?:^|,)\s*wait\s*=\s*"?(\d+)/i.exec(headerOf(request, 'prefer') ?? '') ?? []
  return Math.min(Number(seconds) * 1000, MAX_WAIT_MS)
}

/** Waits as the request asks. Gives the ending, if that was awaited and came in time. */
async function wait(task: Task, request: Request, asked: z.output<typeof waitQuery>): Promise<Ending | undefined> {
  const ms = asked.waitMs ?? preferredWaitMs(request)
  if (ms === 0) return undefined
  return withTimeLimit(ms, connectionClosed(request), (signal) => {
    const ending = () => endingOf(task, signal)
    return asked.until === 'result' ? ending() : task.accepted({ signal }).then(() => undefined, ending)
  })
}

export function taskRoutes(api: HttpApi, callbacks: Callbacks): void {
  const { node, route } = api
  const tag = 'tasks'
  const taskOf = ({ params }: Request) => node.task(params.id!)
  const output = { description: 'The output.', schema: anyValue }

  async function follow(task: Task, reply: FastifyReply, after: string | undefined): Promise<void> {
    await task.status()
    await streamTask(task, reply, after)
  }

  const send = new WorkOptions(callOptionsSchemas.send, { waitMs, until, callback: callbackOption })
  workRoutes(api, send, {
    path: '/v1/send',
    operationId: 'send',
    tag,
    summary: 'Make a task',
    headers: { ...PREFER, ...LAST_EVENT_ID },
    responses: { 200: { ...output, media: WORK_EVENTS }, ...pending },
    async handle(request, reply) {
      const { target, options, own } = send.read(request)
      const last = lastEventOf(request)
      // Some clients resume by sending the whole request again, which must not make a second task.
      if (last) return follow(node.task(last.stream), reply, last.place)
      const task = await callbacks.attach(own.callback, () => node.send(target, request.body, options))
      if (wantsStream(request)) return streamTask(task, reply)
      // The task is safe on the disk, whatever becomes of the wait.
      return answerWith(await wait(task, request, own).catch(() => undefined), task, reply)
    }
  })

  route({
    method: 'GET',
    path: '/v1/tasks',
    operationId: 'listTasks',
    tag,
    summary: "List a node's tasks",
    query: listQuery,
    responses: taskList,
    handle: (request) => listTasks(api, readQuery(listQuery, request))
  })

  route({
    method: 'GET',
    path: '/v1/tasks/{id}',
    operationId: 'getTask',
    tag,
    summary: "A task's state, with its result once it has ended",
    query: waitQuery,
    headers: PREFER,
    responses: { 200: { description: 'The task.', schema: taskDocumentSchema } },
    async handle(request) {
      const task = taskOf(request)
      await wait(task, request, readQuery(waitQuery, request))
      return documentOf(task, connectionClosed(request))
    }
  })

  const resultQuery = waitQuery.pick({ waitMs: true })
  route({
    method: 'GET',
    path: '/v1/tasks/{id}/result',
    operationId: 'getTaskResult',
    tag,
    summary: "A task's output, or its failure as a problem",
    query: resultQuery,
    headers: PREFER,
    responses: { 200: output, ...pending },
    async handle(request, reply) {
      const task = taskOf(request)
      const asked = { ...readQuery(resultQuery, request), until: 'result' as const }
      const isOver = hasEnded(await task.status())
      return answerWith(
        await (isOver ? endingOf(task, connectionClosed(request)) : wait(task, request, asked)),
        task,
        reply
      )
    }
  })

  route({
    method: 'GET',
    path: '/v1/tasks/{id}/events',
    operationId: 'followTask',
    tag,
    summary: "A task's progress, questions and ending, from the first",
    headers: LAST_EVENT_ID,
    responses: { 200: { description: 'The events.', media: WORK_EVENTS }, 204: { description: 'There are no more.' } },
    handle(request, reply) {
      const last = lastEventOf(request)
      if (last && last.stream !== request.params.id) throw wrongOption("The Last-Event-ID is not one of this task's.")
      return follow(taskOf(request), reply, last?.place)
    }
  })

  route({
    method: 'POST',
    path: '/v1/tasks/{id}/answer',
    operationId: 'answerTask',
    tag,
    summary: "Answer a task's question",
    query: answerQuery,
    body: anyValue,
    responses: done,
    async handle(request, reply) {
      await taskOf(request).answer(request.body, readQuery(answerQuery, request))
      reply.code(204)
    }
  })

  route({
    method: 'POST',
    path: '/v1/tasks/{id}/cancel',
    operationId: 'cancelTask',
    tag,
    summary: 'Cancel a task, unless it has ended',
    responses: { 200: { description: 'The task as it then is.', schema: listedTaskSchema } },
    handle: async (request) => withUrl(await taskOf(request).cancel())
  })
}
