/** What a module of routes gets from the server. */
import type { IncomingHttpHeaders } from 'node:http'
import type { ReachNode } from 'agent-reach'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import type { z } from 'zod'
import type { Secrets } from './endpoint.ts'
import type { HttpSettings } from './settings.ts'

export interface RouteResponse {
  description: string
  /** Of the JSON. Give a schema `.meta({ id })` to have it listed under that name. */
  schema?: z.ZodType
  /** Media types besides JSON, each with a description of its content. */
  media?: Record<string, string>
}

/** The OpenAPI document is made from these. Every route may also answer with a problem. */
export interface RouteDescription {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE'
  /** As in OpenAPI: `/v1/tasks/{id}`. A `{capability}` or `{event}` at the end may hold a slash; read it with `nameOf`. */
  path: string
  operationId: string
  tag: string
  summary: string
  description?: string
  /** Describes the query. The handler reads it, with `readQuery`. */
  query?: z.ZodObject
  /** Request headers, and what each means. */
  headers?: Record<string, string>
  /** Describes the JSON body. The handler checks it, with `checked`. */
  body?: z.ZodType
  responses: Record<number, RouteResponse>
  /** By default a request needs the token. `public` skips that, and `probe` skips the `Host` and `Origin` checks too. */
  access?: 'public' | 'probe'
}

export type Request = FastifyRequest<{ Params: Record<string, string>; Querystring: Record<string, string | string[]> }>

export interface Route extends RouteDescription {
  /**
   * What it returns is sent as JSON, unless it has set the status 204, or has sent or hijacked the reply. What it throws
   * is sent as a problem: throw a `ReachError` or an `HttpProblem`.
   */
  handle(this: void, request: Request, reply: FastifyReply): unknown
}

export interface HttpApi {
  readonly node: ReachNode
  /** For what `route` cannot do. A route added here needs the token, and is not in the OpenAPI document. */
  readonly app: FastifyInstance
  /** As last loaded. */
  readonly settings: HttpSettings
  /** Those that sign posts. */
  readonly secrets: Secrets
  /** Why there is no secret to sign with. */
  readonly signingFault: string | undefined
  /** Aborts when the drain begins. Requests are still served, so that agents can finish their jobs. */
  readonly draining: AbortSignal
  /** Aborts when the server closes, after the node has. End every open response then. */
  readonly closing: AbortSignal
  route(this: void, route: Route): void
  /** Lists in the OpenAPI document what is served some other way, such as an upgrade. */
  describe(this: void, route: RouteDescription): void
  /** The checks that each request passes, for an upgrade. Rejects with an `HttpProblem`. */
  admit(this: void, headers: IncomingHttpHeaders): Promise<void>
  /** `/readyz` answers 503 while any such check gives false. */
  readyWhen(this: void, isReady: () => boolean): void
  /** `close` waits for it. */
  onClose(this: void, action: () => unknown): void
  warn(this: void, message: string): void
}

export type HttpModule = (api: HttpApi) => unknown
