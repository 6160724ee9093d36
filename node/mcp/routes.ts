/** Serves MCP at /mcp. */
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { createMcpHandler, isLegacyRequest } from '@modelcontextprotocol/server'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { HttpApi, HttpModule } from '../http/api.ts'
import { clientGone } from '../http/requests.ts'
import { SSE_TYPE } from '../http/sse.ts'
import type { Gateway } from './gateway.ts'
import { Sessions } from './sessions.ts'

const MAX_SESSIONS = 1024

async function sendResponse(reply: FastifyReply, { status, headers, body }: Response): Promise<void> {
  const { raw } = reply.hijack()
  raw.writeHead(status, Object.fromEntries(headers))
  if (!body) return void raw.end()
  if (headers.get('content-type')?.startsWith(SSE_TYPE)) raw.flushHeaders()
  // It fails only if the client has gone.
  await pipeline(Readable.fromWeb(body), raw).catch(() => {})
}

export function mcpRoutes(gateway: Gateway, maxSessions = MAX_SESSIONS): HttpModule {
  return ({ app, describe, onClose }: HttpApi) => {
    const sessions = new Sessions(gateway, maxSessions)
    const stateless = createMcpHandler(() => gateway.serverFor('modern'), { legacy: 'reject' })
    gateway.tools.onChange(() => stateless.notify.toolsChanged())
    onClose(async () => {
      // The node has just failed the calls under way, and their clients should hear why.
      await nextTurn()
      await Promise.all([sessions.close(), stateless.close()])
    })

    async function handler({ method, headers, body: parsedBody }: FastifyRequest, reply: FastifyReply) {
      const init = { method, headers: headers as Record<string, string>, signal: clientGone(reply) }
      const request = new Request('http://localhost/mcp', init)
      const send = (response: Response) => sendResponse(reply, response)
      if (await isLegacyRequest(request, parsedBody)) await sessions.serve(request, parsedBody, send)
      else await send(await stateless.fetch(request, { parsedBody }))
    }
    app.route({ method: ['GET', 'POST', 'DELETE'], url: '/mcp', handler })
    describe({
      method: 'POST',
      path: '/mcp',
      operationId: 'mcp',
      tag: 'server',
      summary: 'The team as an MCP server, over Streamable HTTP',
      responses: { 200: { description: 'JSON-RPC.', media: { [SSE_TYPE]: 'JSON-RPC messages.' } } }
    })
  }
}
