/** `call`, `callAll` and `notify`, and the streams of calls. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import { callOptionsSchemas, type AgentOutcome } from 'agent-reach'
import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import type { HttpApi, Request } from '../api.ts'
import { resumeMs, type LiveStream, type LiveStreams } from '../live-streams.ts'
import { HttpProblem, problemOf, problemSchema } from '../problems.ts'
import { connectionClosed, readQuery } from '../requests.ts'
import { LAST_EVENT_ID, lastEventOf, SSE_TYPE, wantsStream } from '../sse.ts'
import { WorkOptions } from '../work-options.ts'
import { answerQuery, anyValue, done, workRoutes, WORK_EVENTS } from './shared.ts'

type Start = (target: any, input: unknown, options: Record<string, any>) => Promise<unknown>

const streamOptions = {
  resumeMs,
  ask: z.boolean().default(true).describe("With false, a stream's client answers no questions.")
}
const outcomeSchema = z
  .discriminatedUnion('ok', [
    z.object({ agent: z.string(), ok: z.literal(true), result: z.unknown() }),
    z.object({ agent: z.string(), ok: z.literal(false), error: problemSchema })
  ])
  .meta({ id: 'AgentOutcome' })

const rendered = (outcome: AgentOutcome) =>
  outcome.ok ? { ...outcome, result: outcome.result ?? null } : { ...outcome, error: problemOf(outcome.error) }

function streamGone(): HttpProblem {
  const detail =
    'That stream, or the part of it that was missed, is no longer kept. Use a task for work that must be followed across long breaks.'
  return Object.assign(new HttpProblem(410, 'STREAM_GONE', detail), { outcome: 'unknown' })
}

/** `callAll` names the agent that speaks, and a call has none to name. */
function listenersFor(stream: LiveStream, takesQuestions: boolean) {
  let asked = 0
  const onAsk = (question: unknown, agent?: string) =>
    new Promise((resolve) => {
      const id = String(++asked)
      stream.questions.set(id, { agent, answer: resolve })
      void stream.push('ask', {
        id,
        question: question ?? null,
        url: `/v1/calls/${stream.id}/answer?question=${id}`,
        agent
      })
    })
  return {
    onProgress: (update: unknown, agent?: string) =>
      stream.push('progress', agent ? { agent, update: update ?? null } : update),
    onRestart(agent?: string) {
      for (const [id, open] of stream.questions) if (open.agent === agent) stream.questions.delete(id)
      return stream.push('restart', { agent })
    },
    onAsk: takesQuestions ? onAsk : undefined
  }
}

export function callRoutes(api: HttpApi, streams: LiveStreams): void {
  const { node, route } = api

  async function streamed(
    begin: (options: object) => Promise<unknown>,
    stream: LiveStream,
    reply: FastifyReply,
    ask: boolean
  ) {
    void stream.push('start', { id: stream.id, url: `/v1/calls/${stream.id}` })
    const call = begin({ ...listenersFor(stream, ask), signal: stream.canceled.signal })
    try {
      // What is refused at once gets a status of its own.
      await Promise.race([call, nextTurn()])
    } catch (error) {
      stream.abandon()
      throw error
    }
    stream.attach(reply)
    call.then(
      (result) => stream.end('result', result),
      (error: unknown) => stream.end('error', problemOf(error))
    )
  }

  const handler =
    (reader: WorkOptions<typeof streamOptions>, start: Start) => (request: Request, reply: FastifyReply) => {
      const { target, options, own } = reader.read(request)
      // Whoever gives a key means to come back for the result, so such work outlasts its client.
      const isKeyed = options.key !== undefined
      const last = lastEventOf(request)
      // Some clients resume by sending the whole request again, which must not run the work twice.
      if (last && streams.resume(reply, last)) return undefined
      if (last && !isKeyed) throw streamGone()
      if (!wantsStream(request)) {
        if (!isKeyed) options.signal = connectionClosed(request)
        return start(target, request.body, options)
      }
      const stream = streams.begin(own.resumeMs)
      const { signal } = stream.abandoned
      if (!isKeyed) signal.addEventListener('abort', () => stream.canceled.abort(signal.reason))
      return streamed((listeners) => start(target, request.body, { ...options, ...listeners }), stream, reply, own.ask)
    }

  const call = new WorkOptions(callOptionsSchemas.call, streamOptions)
  workRoutes(api, call, {
    path: '/v1/call',
    operationId: 'call',
    tag: 'calls',
    summary: 'Call a capability, and wait for its output',
    headers: LAST_EVENT_ID,
    responses: { 200: { description: 'The output.', schema: anyValue, media: WORK_EVENTS } },
    handle: handler(call, node.call)
  })

  const callAll = new WorkOptions(callOptionsSchemas.callAll, streamOptions, { takesIntent: false })
  workRoutes(api, callAll, {
    path: '/v1/call-all',
    operationId: 'callAll',
    tag: 'calls',
    summary: 'Call one instance of each agent that provides a capability',
    headers: LAST_EVENT_ID,
    responses: { 200: { description: 'By agent.', schema: z.array(outcomeSchema), media: WORK_EVENTS } },
    handle: handler(callAll, async (...order) => (await node.callAll(...order)).map(rendered))
  })

  const notify = new WorkOptions(callOptionsSchemas.notify, {}, { takesIntent: false })
  workRoutes(api, notify, {
    path: '/v1/notify',
    operationId: 'notify',
    tag: 'calls',
    summary: 'Send at most once, and wait for nothing',
    responses: done,
    handle(request, reply) {
      const { target, options } = notify.read(request)
      node.notify(target, request.body, options)
      reply.code(204)
    }
  })

  function streamOf({ params }: Request): LiveStream {
    const stream = streams.find(params.id!)
    if (!stream) throw streamGone()
    return stream
  }

  route({
    method: 'GET',
    path: '/v1/calls/{id}',
    operationId: 'resumeCall',
    tag: 'calls',
    summary: "Resume a call's stream",
    headers: LAST_EVENT_ID,
    responses: {
      200: { description: 'The events.', media: { [SSE_TYPE]: WORK_EVENTS[SSE_TYPE] } },
      204: { description: 'There are no more.' }
    },
    handle(request, reply) {
      const { stream = request.params.id!, place = '0' } = lastEventOf(request) ?? {}
      if (stream !== request.params.id || !streams.resume(reply, { stream, place })) throw streamGone()
    }
  })

  route({
    method: 'POST',
    path: '/v1/calls/{id}/answer',
    operationId: 'answerCall',
    tag: 'calls',
    summary: "Answer a question in a call's stream",
    query: answerQuery,
    body: anyValue,
    responses: done,
    handle(request, reply) {
      const { questions } = streamOf(request)
      const { question = questions.keys().next().value ?? '' } = readQuery(answerQuery, request)
      const open = questions.get(question)
      if (!open)
        throw new HttpProblem(409, 'NO_QUESTION', 'The call has no such open question. It may have been answered.')
      questions.delete(question)
      open.answer(request.body)
      reply.code(204)
    }
  })

  route({
    method: 'POST',
    path: '/v1/calls/{id}/cancel',
    operationId: 'cancelCall',
    tag: 'calls',
    summary: 'Cancel a call that has a stream',
    responses: done,
    handle(request, reply) {
      streamOf(request).canceled.abort(new Error('its HTTP client asked for that.'))
      reply.code(204)
    }
  })
}
