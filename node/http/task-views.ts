/** A task as the API shows it: a document, or a stream of events. */
import { taskStatusSchema, type Task, type TaskStatus } from 'agent-reach'
import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import { endingOf, hasEnded } from '../tasks/ending.ts'
import { problemOf, problemSchema } from './problems.ts'
import { clientGone, wrongOption } from './requests.ts'
import { EventStream, frameOf } from './sse.ts'

const END = 'end'
const PLACE = /^\d{1,15}(-\w{1,64})?$/

export const listedTaskSchema = taskStatusSchema.extend({ url: z.string() })
export const taskDocumentSchema = listedTaskSchema
  .extend({
    result: z.unknown().optional().describe('Present once the task is done.'),
    problem: problemSchema.optional().describe('The whole of `error`, for a task that is dead or canceled.')
  })
  .meta({ id: 'Task' })

export type TaskDocument = z.infer<typeof taskDocumentSchema>

export const urlOf = ({ id }: { id: string }) => `/v1/tasks/${id}`
export const withUrl = <Status extends TaskStatus>(status: Status) => ({ ...status, url: urlOf(status) })

export async function documentOf(task: Task, signal?: AbortSignal): Promise<TaskDocument> {
  const status = withUrl(await task.status())
  const ending = hasEnded(status) ? await endingOf(task, signal) : undefined
  return ending && 'error' in ending ? { ...status, problem: problemOf(ending.error) } : { ...status, ...ending }
}

/** The events come from the disk, so the stream resumes at any place, after a restart too. */
export async function streamTask(task: Task, reply: FastifyReply, after?: string): Promise<void> {
  // 204 tells an EventSource not to come back.
  if (after === END) return void reply.code(204)
  if (after !== undefined && !PLACE.test(after)) throw wrongOption("The Last-Event-ID is not one of this task's.")
  const url = urlOf(task)
  const signal = clientGone(reply)
  const stream = new EventStream(reply, { location: url })
  const write = (type: string, data: unknown, place: string) => stream.write(frameOf(type, data, `${task.id}.${place}`))
  try {
    if (after === undefined) await write('start', { id: task.id, url }, '0')
    for await (const event of task.events({ after, signal })) {
      const { id, type } = event
      if (type === 'ask')
        await write(type, { id, question: event.question ?? null, url: `${url}/answer?question=${id}` }, id)
      else await write(type, type === 'progress' ? event.update : {}, id)
    }
    const ending = await endingOf(task, signal)
    if (ending && 'error' in ending) await write('error', problemOf(ending.error), END)
    else if (ending) await write('result', ending.result, END)
  } catch {
    // The task is out of reach, and has not failed. A client that resumes gets the reason, or the rest.
  }
  stream.end()
}
