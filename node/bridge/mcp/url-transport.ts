/**
 * MCP over HTTP. Each call has one of the SDK's transports to itself, within the one session. That tells whose
 * question or log message comes down a stream, and when a stream has ended with no answer.
 */
import {
  StreamableHTTPClientTransport,
  type FetchLike,
  type JSONRPCMessage,
  type Transport,
  type TransportSendOptions
} from '@modelcontextprotocol/client'
import { Agent, fetch } from 'undici'

/** In `_meta`: the `relatedRequestId` of the call on whose stream the message came. */
export const STREAM_KEY = 'agent-reach/stream'

const GOODBYE_MS = 1000

export class UrlTransport implements Transport {
  readonly hasPerRequestStream = true
  onclose?: () => void
  onmessage?: (message: JSONRPCMessage) => void
  private readonly url: URL
  /** The default agent gives up on an answer after five minutes. */
  private readonly dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 })
  private readonly options: { fetch: FetchLike; requestInit: RequestInit }
  private readonly main: StreamableHTTPClientTransport
  private readonly streams = new Map<unknown, () => void>()

  constructor(url: string, headers: Record<string, string> = {}) {
    const { dispatcher } = this
    const through = (target: URL, init: object) => fetch(target, { ...init, dispatcher })
    this.url = new URL(url)
    this.options = { fetch: through as unknown as FetchLike, requestInit: { headers } }
    this.main = new StreamableHTTPClientTransport(this.url, this.options)
    this.main.onmessage = (message) => this.onmessage?.(message)
  }

  start(): Promise<void> {
    return this.main.start()
  }

  setProtocolVersion(version: string): void {
    this.main.setProtocolVersion(version)
  }

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (!('method' in message)) return this.main.send(message, options)
    if ('id' in message && message.method === 'tools/call') return this.sendCall(message, options)
    try {
      await this.main.send(message, options)
    } finally {
      if (message.method === 'notifications/cancelled') this.streams.get(message.params?.requestId)?.()
    }
  }

  async close(): Promise<void> {
    this.onclose?.()
    for (const end of this.streams.values()) end()
    const late = setTimeout(() => void this.main.close(), GOODBYE_MS)
    await this.main.terminateSession().catch(() => {})
    clearTimeout(late)
    await this.main.close()
    await this.dispatcher.destroy()
  }

  /** Settles with the stream, and rejects if that brought no answer. */
  private async sendCall(call: JSONRPCMessage & { id: unknown }, options: TransportSendOptions = {}): Promise<void> {
    const { sessionId, protocolVersion } = this.main
    const stream = new StreamableHTTPClientTransport(this.url, { ...this.options, sessionId, protocolVersion })
    const { requestSignal, ...rest } = options
    await stream.start()
    await new Promise<void>((resolve, reject) => {
      const end = () => {
        void stream.close()
        resolve()
      }
      if (requestSignal?.aborted) return end()
      requestSignal?.addEventListener('abort', end)
      this.streams.set(call.id, end)
      stream.onmessage = (message) => {
        if ('method' in message && ('id' in message || message.method === 'notifications/message')) {
          const meta = { ...message.params?._meta, [STREAM_KEY]: options.relatedRequestId }
          return this.onmessage?.({ ...message, params: { ...message.params, _meta: meta } })
        }
        this.onmessage?.(message)
        if ('id' in message && message.id === call.id) resolve()
      }
      const onRequestStreamEnd = () => reject(new Error('its stream ended with no answer'))
      stream.send(call, { ...rest, onRequestStreamEnd }).catch(reject)
    }).finally(() => this.streams.delete(call.id))
  }
}
