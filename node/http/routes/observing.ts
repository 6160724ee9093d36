/** Metrics and traces. */
import { traceListingSchema, traceSchema, traceSearchSchema, traceSummarySchema, type ReachNode } from 'agent-reach'
import { z } from 'zod'
import type { HttpApi } from '../api.ts'
import { connectionClosed, decodeQuery } from '../requests.ts'

export type Scrape = () => Promise<{ type: string; text: string }>

/** prom-client is loaded by the first scrape. */
export function scraperOf(node: ReachNode): Scrape {
  const open = async () => {
    const [{ Registry }, { registerMetrics }] = await Promise.all([
      import('prom-client'),
      import('agent-reach/prometheus')
    ])
    const registry = new Registry()
    registerMetrics(node, registry)
    return registry
  }
  let opening: ReturnType<typeof open> | undefined
  return async () => {
    const registry = await (opening ??= open())
    return { type: registry.contentType, text: await registry.metrics() }
  }
}

export function observingRoutes({ node, route }: HttpApi, scrape: Scrape): void {
  const search = traceSearchSchema.omit({ id: true })
  route({
    method: 'GET',
    path: '/metrics',
    operationId: 'metrics',
    tag: 'server',
    summary: "This node's metrics, for Prometheus",
    responses: {
      200: { description: 'The metrics named `reach_*`.', media: { 'text/plain': "Prometheus's text format" } }
    },
    async handle(_request, reply) {
      const { type, text } = await scrape()
      return reply.header('content-type', type).send(text)
    }
  })
  route({
    method: 'GET',
    path: '/v1/traces',
    operationId: 'listTraces',
    tag: 'operator',
    summary: "This node's latest calls, tasks and jobs",
    query: traceListingSchema,
    responses: { 200: { description: 'Newest first.', schema: z.array(traceSummarySchema) } },
    handle: (request) => node.call('reach.traces', decodeQuery(traceListingSchema, request))
  })
  route({
    method: 'GET',
    path: '/v1/traces/{id}',
    operationId: 'trace',
    tag: 'operator',
    summary: "A trace, by its id or a task's",
    description: "Other agents' parts need a node with the operator role.",
    query: search,
    responses: { 200: { description: 'Its spans and steps, ordered by cause.', schema: traceSchema } },
    handle: (request) =>
      node.call(
        'reach.trace',
        { ...decodeQuery(search, request), id: request.params.id },
        { signal: connectionClosed(request) }
      )
  })
}
