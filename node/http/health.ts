/** `/healthz` and `/readyz`, which need no token and so say nothing but their status. */
import { createServer, type Server } from 'node:http'
import type { HttpApi, Route } from './api.ts'
import type { Scrape } from './routes/observing.ts'

const TEXT = { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' }
const WORDS = { 200: 'ok\n', 404: 'not found\n', 503: 'not ready\n' }

function statusAt(path: string, isReady: () => boolean): keyof typeof WORDS {
  if (path === '/readyz') return isReady() ? 200 : 503
  return path === '/healthz' ? 200 : 404
}

export function healthRoutes({ route }: HttpApi, isReady: () => boolean): void {
  const ok = { description: 'Yes.', media: { 'text/plain': 'ok' } }
  const notReady = { description: 'It is draining, or its agent is not ready.', media: { 'text/plain': 'not ready' } }
  const probes: Array<Pick<Route, 'path' | 'operationId' | 'summary' | 'responses'>> = [
    { path: '/healthz', operationId: 'health', summary: 'Whether the process answers', responses: { 200: ok } },
    { path: '/readyz', operationId: 'ready', summary: 'Whether it takes work', responses: { 200: ok, 503: notReady } }
  ]
  for (const probe of probes) {
    route({
      ...probe,
      method: 'GET',
      tag: 'server',
      access: 'probe',
      handle(_request, reply) {
        const status = statusAt(probe.path, isReady)
        return reply.code(status).headers(TEXT).send(WORDS[status])
      }
    })
  }
}

export function healthServer(isReady: () => boolean, metrics: () => Scrape | undefined): Server {
  return createServer(({ url = '' }, response) => {
    const path = url.split('?', 1)[0]!
    const scrape = path === '/metrics' ? metrics() : undefined
    if (scrape) {
      return void scrape().then(
        ({ type, text }) => response.writeHead(200, { ...TEXT, 'content-type': type }).end(text),
        () => response.writeHead(503, TEXT).end(WORDS[503])
      )
    }
    const status = statusAt(path, isReady)
    response.writeHead(status, TEXT).end(WORDS[status])
  })
}
