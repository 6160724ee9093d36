/** Dead letters. */
import { deadLetterSchema } from 'agent-reach'
import { z } from 'zod'
import type { HttpApi } from '../api.ts'
import { callbackOption, type Callbacks } from '../callbacks.ts'
import { readQuery } from '../requests.ts'
import { done } from './shared.ts'
import { answerPending, listQuery, listTasks, pending, taskList } from './tasks.ts'

const deadQuery = listQuery.omit({ state: true })
const replayQuery = z.strictObject({
  force: z.boolean().default(false).describe('Needed if the outcome is `unknown`, as the work may then run twice.'),
  callback: callbackOption
})

export function deadLetterRoutes(api: HttpApi, callbacks: Callbacks): void {
  const { node, route } = api
  const tag = 'dead letters'

  route({
    method: 'GET',
    path: '/v1/dead',
    operationId: 'listDeadLetters',
    tag,
    summary: "List a node's dead letters",
    query: deadQuery,
    responses: taskList,
    handle: (request) => listTasks(api, { ...readQuery(deadQuery, request), state: 'dead' })
  })

  route({
    method: 'GET',
    path: '/v1/dead/{id}',
    operationId: 'inspectDeadLetter',
    tag,
    summary: 'A dead letter, with its input',
    responses: { 200: { description: 'The dead letter.', schema: deadLetterSchema.partial({ input: true }) } },
    handle: ({ params }) => node.deadLetters.inspect(params.id!)
  })

  route({
    method: 'POST',
    path: '/v1/dead/{id}/replay',
    operationId: 'replayDeadLetter',
    tag,
    summary: 'Send a dead letter again, under the same id',
    query: replayQuery,
    responses: pending,
    async handle(request, reply) {
      const { force, callback } = readQuery(replayQuery, request)
      const replay = () => node.deadLetters.replay(request.params.id!, { force })
      return answerPending(await callbacks.attach(callback, replay, { isReplay: true }), reply)
    }
  })

  route({
    method: 'DELETE',
    path: '/v1/dead/{id}',
    operationId: 'discardDeadLetter',
    tag,
    summary: 'Delete a dead letter',
    responses: done,
    async handle({ params }, reply) {
      await node.deadLetters.discard(params.id!)
      reply.code(204)
    }
  })
}
