/** The SDK's handler keeps no sessions, which older clients need to cancel and to hear of changes. */
import { randomUUID } from 'node:crypto'
import {
  isInitializeRequest,
  WebStandardStreamableHTTPServerTransport as SessionTransport,
  type RequestId
} from '@modelcontextprotocol/server'
import type { Gateway } from './gateway.ts'

const refusal = (status: number, code: number, message: string) =>
  Response.json({ jsonrpc: '2.0', id: null, error: { code, message } }, { status })

export class Sessions {
  private readonly gateway: Gateway
  private readonly limit: number
  /** The one that was used last comes last. */
  private readonly all = new Map<string, { transport: SessionTransport; requests: number }>()

  constructor(gateway: Gateway, limit: number) {
    this.limit = limit
    this.gateway = gateway
  }

  async serve(request: Request, parsedBody: unknown, send: (response: Response) => Promise<void>): Promise<void> {
    if (isInitializeRequest(parsedBody)) return send(await this.open(request, parsedBody))
    const id = request.headers.get('mcp-session-id')
    if (id === null) return send(refusal(400, -32000, 'The Mcp-Session-Id header is missing. Send initialize first.'))
    const session = this.all.get(id)
    if (!session) return send(refusal(404, -32001, 'Session not found'))
    this.all.delete(id)
    this.all.set(id, session)
    session.requests++
    await send(await session.transport.handleRequest(request, { parsedBody })).finally(() => session.requests--)
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.all.values(), ({ transport }) => transport.close()))
  }

  /** Many clients never say goodbye, and many never recover from an expired session. So one goes only to make room. */
  private makeRoom(): boolean {
    if (this.all.size < this.limit) return true
    const idle = [...this.all.values()].find(({ requests }) => requests === 0)
    void idle?.transport.close()
    return idle !== undefined
  }

  private async open(request: Request, parsedBody: unknown): Promise<Response> {
    const id = randomUUID()
    const transport = new SessionTransport({ sessionIdGenerator: () => id })
    // A canceled request gets no response, so its stream would stay open.
    transport.onmessage = (message) => {
      if ('method' in message && message.method === 'notifications/cancelled')
        transport.closeSSEStream(message.params?.requestId as RequestId)
    }
    await this.gateway.lastingServerFor('legacy', () => this.all.delete(id)).connect(transport)
    const response = await transport.handleRequest(request, { parsedBody })
    // A handshake that is refused must not cost another client its session.
    if (response.ok && this.makeRoom()) {
      this.all.set(id, { transport, requests: 0 })
      return response
    }
    await transport.close()
    return response.ok ? refusal(503, -32000, `There are already ${this.limit} sessions in use.`) : response
  }
}
