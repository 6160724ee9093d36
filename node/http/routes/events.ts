/** Publishing, subscribing and declaring events. */
import type { EventHandle, EventHandler } from 'agent-reach'
import { z } from 'zod'
import type { HttpApi } from '../api.ts'
import { resumeMs, type LiveStreams } from '../live-streams.ts'
import { checked, nameOf, readQuery } from '../requests.ts'
import { LAST_EVENT_ID, lastEventOf, SSE_TYPE } from '../sse.ts'
import { anyValue, done } from './shared.ts'

const jsonSchema = z.record(z.string(), z.unknown()).optional()
const subscribeQuery = z.strictObject({
  group: z.string().optional().describe('Each event goes to one of the instances that subscribe with this group.'),
  schema: jsonSchema.describe('A JSON Schema. An event that does not fit is dropped.'),
  resumeMs
})
const declaration = z
  .strictObject({
    description: z.string().optional(),
    schema: jsonSchema.describe('A JSON Schema, which what this node publishes must fit.')
  })
  .default({})
const noQuery = z.strictObject({})

export function eventRoutes({ node, route }: HttpApi, streams: LiveStreams): void {
  const shared = { path: '/v1/events/{event}', tag: 'events' }
  const declared = new Map<string, { handle: EventHandle; options: z.output<typeof declaration> }>()

  route({
    ...shared,
    method: 'POST',
    operationId: 'publish',
    summary: 'Publish an event to the subscribers that are online',
    body: anyValue,
    responses: done,
    handle(request, reply) {
      readQuery(noQuery, request)
      node.publish(nameOf(request), request.body)
      reply.code(204)
    }
  })

  const events = '`start`, then an `event` for each. `gap` comes first if a stream could not be resumed.'
  route({
    ...shared,
    method: 'GET',
    operationId: 'subscribe',
    summary: 'Subscribe to an event',
    query: subscribeQuery,
    headers: LAST_EVENT_ID,
    responses: { 200: { description: 'The events.', media: { [SSE_TYPE]: events } } },
    handle(request, reply) {
      const { resumeMs, ...options } = readQuery(subscribeQuery, request)
      const last = lastEventOf(request)
      if (last && streams.resume(reply, last)) return
      // A subscription that its client has fallen too far behind would go on taking a group's events.
      if (last) streams.find(last.stream)?.abandon()
      const stream = streams.begin(resumeMs)
      const onEvent: EventHandler = (value, { event, caller: { agent, id, team, roles } }) =>
        stream.push('event', { event, value: value ?? null, caller: { agent, id, team, roles } })
      try {
        const { unsubscribe } = node.subscribe(nameOf(request), options, onEvent)
        stream.abandoned.signal.addEventListener('abort', unsubscribe)
      } catch (error) {
        stream.abandon()
        throw error
      }
      if (last) void stream.push('gap', {})
      void stream.push('start', { id: stream.id })
      stream.attach(reply)
    }
  })

  route({
    ...shared,
    method: 'PUT',
    operationId: 'declareEvent',
    summary: 'Tell the team that this node publishes an event',
    body: declaration,
    responses: done,
    handle(request, reply) {
      const name = nameOf(request)
      const declare = (options: z.output<typeof declaration>) =>
        declared.set(name, { handle: node.declareEvent(name, options), options })
      const options = checked(declaration, request.body)
      const earlier = declared.get(name)
      earlier?.handle.withdraw()
      try {
        declare(options)
      } catch (error) {
        if (earlier) declare(earlier.options)
        throw error
      }
      reply.code(204)
    }
  })

  route({
    ...shared,
    method: 'DELETE',
    operationId: 'withdrawEvent',
    summary: "Withdraw an event's declaration",
    responses: done,
    handle(request, reply) {
      declared.get(nameOf(request))?.handle.withdraw()
      declared.delete(nameOf(request))
      reply.code(204)
    }
  })
}
