/** Operator actions. Each is a call of the built-in capability of the same name, which checks the role and the input. */
import { callOptionsSchemas } from 'agent-reach'
import type { HttpApi, Request } from '../api.ts'
import { connectionClosed, decodeQuery } from '../requests.ts'
import { anyValue } from './shared.ts'

const query = callOptionsSchemas.call.pick({ to: true, timeoutMs: true })

export function operatorRoutes({ node, route }: HttpApi): void {
  const shared = {
    tag: 'operator',
    query,
    responses: { 200: { description: "The action's output.", schema: anyValue } }
  }
  const act = (action: string, request: Request) =>
    node.call(`reach.${action}`, request.body, { ...decodeQuery(query, request), signal: connectionClosed(request) })

  for (const [action, summary] of [
    ['status', "A node's capabilities, load and neighbours"],
    ['peers', 'The other nodes that a node lists']
  ] as const) {
    route({
      ...shared,
      method: 'GET',
      path: `/v1/${action}`,
      operationId: action,
      summary,
      handle: (request) => act(action, request)
    })
  }

  route({
    ...shared,
    method: 'POST',
    path: '/v1/operator/{action}',
    operationId: 'operate',
    summary: 'Run the built-in `reach.<action>` on this node, or on the one that `to` names',
    body: anyValue,
    handle: (request) => act(request.params.action!, request)
  })
}
