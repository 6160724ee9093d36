/** Fastify, set up so that every request is checked, every body is JSON and every error is a problem. */
import type { Socket } from 'node:net'
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify'
import { isReachError, messageOf } from '../failure.ts'
import type { Request, Route } from './api.ts'
import { MAX_BODY_MIB, parseBody, sendJson } from './body.ts'
import type { Guard } from './guard.ts'
import { headersOfProblem, HttpProblem, PROBLEM_TYPE, problemOf } from './problems.ts'

declare module 'fastify' {
  interface FastifyContextConfig {
    access?: Route['access']
  }
}

const METHODS = ['GET', 'POST', 'PUT', 'DELETE'] as const
/** For the whole of a request to arrive. Its response may take any time. */
const REQUEST_TIMEOUT_MS = 300_000
/** Room for the `Reach-Parent` of the longest chain. */
const MAX_HEADER_KIB = 64
/** A name of 128 letters, each of which may be escaped. */
const MAX_PARAM_LENGTH = 128 * 12

/** Fastify's own refusals, in this API's words. */
function translated(error: unknown): unknown {
  const { code, statusCode = 500 } = (error ?? {}) as { code?: unknown; statusCode?: number }
  if (code === 'FST_ERR_CTP_BODY_TOO_LARGE') {
    const detail = `The body is over the limit of ${MAX_BODY_MIB} MiB. Send it in parts, or by reference.`
    return new HttpProblem(413, 'TOO_LARGE', detail)
  }
  if (code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE')
    return new HttpProblem(415, 'BAD_REQUEST', 'The Content-Type is malformed. Send application/json, or none.')
  return statusCode < 500 ? new HttpProblem(statusCode, 'BAD_REQUEST', `${messageOf(error)}.`) : error
}

function sendProblem(reply: FastifyReply, error: unknown): void {
  const problem = problemOf(error)
  sendJson(reply.code(problem.status).headers(headersOfProblem(error)), problem, PROBLEM_TYPE)
}

/** For what never became a request. */
function refuseConnection({ code, message }: NodeJS.ErrnoException, socket: Socket): void {
  // Anything written during an earlier response would pass for a part of it.
  if (!socket.writable || socket.bytesWritten > 0) return void socket.destroy()
  const problem = problemOf(
    code === 'HPE_HEADER_OVERFLOW'
      ? new HttpProblem(431, 'TOO_LARGE', `The URL and headers are over the limit of ${MAX_HEADER_KIB} KiB.`)
      : new HttpProblem(code === 'ERR_HTTP_REQUEST_TIMEOUT' ? 408 : 400, 'BAD_REQUEST', `${message}.`)
  )
  const head = `HTTP/1.1 ${problem.status} ${problem.title}\r\ncontent-type: ${PROBLEM_TYPE}\r\nconnection: close`
  socket.write(`${head}\r\n\r\n${JSON.stringify(problem)}`)
  socket.destroySoon()
}

function noSuchRoute(app: FastifyInstance, { method, url }: FastifyRequest): HttpProblem {
  const path = url.split('?', 1)[0]!
  const allow = METHODS.filter((other) => app.findRoute({ method: other, url: path })).join(', ')
  if (allow) return new HttpProblem(405, 'METHOD_NOT_ALLOWED', `${path} takes ${allow}, not ${method}.`, { allow })
  return new HttpProblem(404, 'NOT_FOUND', `There is nothing at ${path}. /openapi.json lists the routes.`)
}

/** Lets a page from an accepted origin read the response. Returns true if that was all that the browser asked. */
function allowOrigin({ method, headers }: FastifyRequest, { raw }: FastifyReply): boolean {
  raw.setHeader('access-control-allow-origin', headers.origin!)
  raw.setHeader('access-control-expose-headers', '*')
  raw.setHeader('vary', 'origin')
  if (method !== 'OPTIONS') return false
  raw.setHeader('access-control-allow-methods', METHODS.join(', '))
  raw.setHeader('access-control-allow-headers', 'authorization, *')
  return true
}

export function createApp(guard: () => Guard, warn: (message: string) => void): FastifyInstance {
  const app = Fastify({
    bodyLimit: MAX_BODY_MIB * 2 ** 20,
    requestTimeout: REQUEST_TIMEOUT_MS,
    http: { maxHeaderSize: MAX_HEADER_KIB * 1024 },
    clientErrorHandler: refuseConnection,
    exposeHeadRoutes: false,
    routerOptions: { maxParamLength: MAX_PARAM_LENGTH },
    frameworkErrors: (error, _request, reply) => sendProblem(reply, translated(error))
  })

  app.addHook('onRequest', (request, reply, done) => {
    const { headers } = request
    const { access } = request.routeOptions.config
    if (access === 'probe') return done()
    const refused = guard().checkSource(headers)
    if (refused) return done(refused)
    if (headers.origin !== undefined && allowOrigin(request, reply)) return void reply.code(204).send()
    if (access === 'public' || guard().hasToken(headers)) return done()
    guard()
      .checkToken(headers)
      .then(() => done(), done)
  })

  app.removeAllContentTypeParsers()
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes: Buffer, done) => {
    let value: unknown
    try {
      value = parseBody(bytes)
    } catch (error) {
      return done(error as Error)
    }
    done(null, value)
  })

  app.setNotFoundHandler((request, reply) => sendProblem(reply, noSuchRoute(app, request)))
  app.setErrorHandler((thrown, { method, routeOptions }, reply) => {
    const error = translated(thrown)
    if (!(error instanceof HttpProblem) && !isReachError(error) && !reply.raw.destroyed)
      warn(`${method} ${routeOptions.url} failed: ${messageOf(error)}`)
    sendProblem(reply, error)
  })
  return app
}

export function addRoute(app: FastifyInstance, { method, path, access, handle }: Route): void {
  app.route({
    method,
    url: path.replace(/\{(capability|event)\}$/, '*').replaceAll(/\{(\w+)\}/g, ':$1'),
    config: { access },
    // Some checkers ask with HEAD, as `wget --spider` does.
    exposeHeadRoute: access === 'probe',
    async handler(request, reply) {
      const value = await handle(request as Request, reply)
      if (reply.sent) return
      if (reply.statusCode === 204) void reply.send()
      else sendJson(reply, value)
    }
  })
}
