/** What this node is, and what the team offers. */
import { callOptionsSchemas } from 'agent-reach'
import { z } from 'zod'
import type { HttpApi } from '../api.ts'
import { readQuery } from '../requests.ts'
import { WorkOptions } from '../work-options.ts'
import { workRoutes } from './shared.ts'

const searchQuery = z.strictObject({
  q: z.string().optional().describe('Words to search for. Without any, all are listed.')
})
const capabilityQuery = searchQuery.extend({
  limit: z.int().positive().optional().describe('The most to give. With `q` it defaults to 100.')
})
const instance = z.looseObject({ agent: z.string(), id: z.string() })
const named = z.looseObject({ name: z.string(), description: z.string() })
const capabilitySchema = named
  .extend({ input: z.unknown().optional(), output: z.unknown().optional(), providers: z.array(instance) })
  .meta({ id: 'Capability' })
const eventSchema = named
  .extend({ schema: z.unknown().optional(), publishers: z.array(instance), subscribers: z.array(instance) })
  .meta({ id: 'Event' })
const explanationSchema = z
  .looseObject({
    capability: z.string(),
    candidates: z.array(instance.extend({ score: z.number(), share: z.number() })),
    leftOut: z.array(instance.extend({ constraint: z.string(), reason: z.string() })),
    notes: z.array(z.string())
  })
  .meta({ id: 'Explanation' })
const nodeSchema = z.object({
  id: z.string(),
  name: z.string(),
  team: z.object({ id: z.string(), name: z.string() }),
  addresses: z.array(z.string())
})

export function findingRoutes(api: HttpApi): void {
  const { node, route } = api
  const shared = { method: 'GET', tag: 'finding' } as const

  route({
    ...shared,
    path: '/v1/node',
    operationId: 'getNode',
    summary: "This node's identity",
    responses: { 200: { description: 'The node.', schema: nodeSchema } },
    handle: () => nodeSchema.parse(node)
  })

  route({
    ...shared,
    path: '/v1/capabilities',
    operationId: 'find',
    summary: 'Search the capabilities',
    query: capabilityQuery,
    responses: { 200: { description: 'Each with its schemas and providers.', schema: z.array(capabilitySchema) } },
    handle(request) {
      const { q, limit } = readQuery(capabilityQuery, request)
      return node.find(q, { limit })
    }
  })

  const explain = new WorkOptions(callOptionsSchemas.explain, {})
  workRoutes(api, explain, {
    ...shared,
    path: '/v1/explain',
    operationId: 'explain',
    summary: 'Where a call would go, and why',
    body: undefined,
    responses: { 200: { description: 'The candidates, and those left out.', schema: explanationSchema } },
    handle(request) {
      const { target, options } = explain.read(request)
      return node.explain(target, options)
    }
  })

  route({
    ...shared,
    path: '/v1/events',
    operationId: 'findEvents',
    summary: 'Search the events that are declared or subscribed to',
    query: searchQuery,
    responses: { 200: { description: 'Each with its publishers and subscribers.', schema: z.array(eventSchema) } },
    handle: (request) => node.findEvents(readQuery(searchQuery, request).q)
  })
}
