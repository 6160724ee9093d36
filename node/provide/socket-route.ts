/** Lets an agent open its WebSocket. */
import { ServerResponse, type IncomingMessage, type Server } from 'node:http'
import type { Socket } from 'node:net'
import { WebSocketServer } from 'ws'
import type { HttpApi } from '../http/api.ts'
import { headersOfProblem, HttpProblem, PROBLEM_TYPE, problemOf } from '../http/problems.ts'
import { MAX_MESSAGE_BYTES } from './messages.ts'
import type { Providers } from './providers.ts'
import { SocketAgent } from './socket-agent.ts'

const PATH = '/v1/agent'
const GOING_AWAY = 1001

/** Node hands over every request that offers an upgrade, as Java's client does by default for HTTP/2. */
function serveWithoutUpgrade(server: Server, request: IncomingMessage, stream: Socket, head: Buffer): void {
  const { method, url, httpVersion, headersDistinct } = request
  const headers = Object.entries(headersDistinct).flatMap(([name, values = []]) =>
    name === 'upgrade' ? [] : values.map((value) => `${name}: ${value}\r\n`)
  )
  const start = Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${headers.join('')}\r\n`, 'latin1')
  stream.unshift(Buffer.concat([start, head]))
  server.emit('connection', stream)
}

function refuse(request: IncomingMessage, stream: Socket, error: unknown): void {
  const problem = problemOf(error)
  const response = new ServerResponse(request)
  response.assignSocket(stream)
  response.writeHead(problem.status, { ...headersOfProblem(error), 'content-type': PROBLEM_TYPE, connection: 'close' })
  response.end(JSON.stringify(problem), () => stream.destroySoon())
}

export function socketRoute({ app, admit, route, closing }: HttpApi, providers: Providers): void {
  const sockets = new WebSocketServer({ noServer: true, maxPayload: MAX_MESSAGE_BYTES })

  route({
    method: 'GET',
    path: PATH,
    operationId: 'connectAgent',
    tag: 'providing',
    summary: 'Provide capabilities over a WebSocket',
    responses: { 101: { description: 'From now on, each message is JSON.' } },
    handle() {
      throw new HttpProblem(426, 'UPGRADE_REQUIRED', `Open ${PATH} as a WebSocket.`, { upgrade: 'websocket' })
    }
  })

  app.server.on('upgrade', (request: IncomingMessage, stream: Socket, head: Buffer) => {
    const isAgent = request.url?.split('?', 1)[0] === PATH && request.headers.upgrade?.toLowerCase() === 'websocket'
    if (!isAgent) return serveWithoutUpgrade(app.server, request, stream, head)
    // Only the kernel's probes can tell a host that has vanished from an agent too busy to answer a ping.
    stream.setKeepAlive(true, 5000).on('error', () => stream.destroy())
    admit(request.headers).then(
      () => sockets.handleUpgrade(request, stream, head, (socket) => new SocketAgent(socket, stream, providers)),
      (error: unknown) => refuse(request, stream, error)
    )
  })

  closing.addEventListener('abort', () => {
    for (const socket of sockets.clients) socket.close(GOING_AWAY, 'The node has stopped.')
    sockets.close()
  })
}
