// server-everything over HTTP on loopback, since its own command listens on every interface. It prints its URL.
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { createServer as createEverything } from '@modelcontextprotocol/server-everything/dist/server/index.js'

const sessions = new Map()

async function openSession() {
  const onsessioninitialized = (id) => sessions.set(id, transport)
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized })
  await createEverything().server.connect(transport)
  return transport
}

const server = createServer(async (request, response) => {
  const transport = sessions.get(request.headers['mcp-session-id']) ?? (await openSession())
  await transport.handleRequest(request, response)
}).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/mcp`))
