/** The OpenAPI document, made from the routes as they were added. */
import { z } from 'zod'
import { VERSION } from '../common/package.ts'
import type { RouteDescription, RouteResponse } from './api.ts'
import { PROBLEM_TYPE, problemSchema } from './problems.ts'

type JsonSchema = Record<string, any>

const ABOUT = `The local API of one node. Integers of any size pass unchanged, and bytes are written {"$bytes": "<base64>"}.`

/** Collects the schemas that have an id, to which the others then refer. */
class Components {
  readonly schemas: Record<string, JsonSchema> = {}

  convert(schema: z.ZodType, io: 'input' | 'output'): JsonSchema {
    // Wrapped, so that a schema with an id becomes a reference even at the top.
    const whole = z.toJSONSchema(z.object({ schema }), { io, unrepresentable: 'any' })
    const { properties, $defs } = JSON.parse(JSON.stringify(whole).replaceAll('"#/$defs/', '"#/components/schemas/'))
    Object.assign(this.schemas, $defs)
    return properties.schema
  }
}

function parametersOf({ path, query, headers = {} }: RouteDescription, components: Components): object[] {
  const text = { type: 'string' }
  const { properties = {}, required = [] } = query ? components.convert(query, 'input') : {}
  return [
    ...Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => ({ name, in: 'path', required: true, schema: text })),
    ...Object.entries<JsonSchema>(properties).map(([name, { description, ...schema }]) => ({
      name,
      in: 'query',
      description,
      required: required.includes(name),
      ...(schema.type === 'object' ? { content: { 'application/json': { schema } } } : { schema })
    })),
    ...Object.entries(headers).map(([name, description]) => ({ name, in: 'header', description, schema: text }))
  ]
}

function responseOf({ description, schema, media = {} }: RouteResponse, components: Components): object {
  const content: Record<string, object> = {}
  if (schema) content['application/json'] = { schema: components.convert(schema, 'output') }
  for (const [type, about] of Object.entries(media)) content[type] = { schema: { type: 'string', description: about } }
  return Object.keys(content).length > 0 ? { description, content } : { description }
}

function operationOf(route: RouteDescription, components: Components): object {
  const { operationId, tag, summary, description, body, responses, access } = route
  const described = Object.entries(responses).map(([status, response]) => [status, responseOf(response, components)])
  return {
    operationId,
    tags: [tag],
    summary,
    description,
    security: access && [],
    parameters: parametersOf(route, components),
    requestBody: body && { content: { 'application/json': { schema: components.convert(body, 'input') } } },
    responses: { ...Object.fromEntries(described), default: { $ref: '#/components/responses/Problem' } }
  }
}

export function openApiDocument(routes: readonly RouteDescription[]): object {
  const components = new Components()
  const paths: Record<string, Record<string, object>> = {}
  for (const route of routes) (paths[route.path] ??= {})[route.method.toLowerCase()] = operationOf(route, components)
  const problem = { [PROBLEM_TYPE]: { schema: components.convert(problemSchema, 'output') } }
  return {
    openapi: '3.1.0',
    info: { title: 'Agent-Reach', version: VERSION, description: ABOUT },
    servers: [{ url: '/' }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      responses: { Problem: { description: 'An RFC 9457 problem.', content: problem } },
      schemas: components.schemas
    }
  }
}
