/**
 * MCP over HTTP. Each call has one of the SDK's transports to itself, within the one session. That tells whose
 * question or log message comes down a stream, and when a stream has ended with no answer.
 */
import {
  isJSONRPCRequest,
  StreamableHTTPClientTransport,
  type FetchLike,
  type JSONRPCMessage,
  type Transport,
  type TransportSendOptions
} from '@modelcontextprotocol/client'
import { Fetcher, isStream } from './fetch.ts'

/** In `_meta`: the `relatedRequestId` of the call on whose stream the message came. */
export const STREAM_KEY = 'agent-reach/stream'

const GOODBYE_MS = 1000

export class UrlTransport implements Transport {
  readonly hasPerRequestStream = true
  onclose?: () => void
  onmessage?: (message: JSONRPCMessage) => void
  /** Hears of what is not MCP on the stream of the call with this `relatedRequestId`. */
  onJunk: ((text: string, call: string) => void) | undefined
  private readonly fetcher: Fetcher
  private readonly main: StreamableHTTPClientTransport
  private readonly streams = new Map<unknown, () => void>()

  constructor(url: string, headers: Record<string, string> = {}) {
    this.fetcher = new Fetcher(url, headers)
    this.main = this.transportOver((target, init) => this.fetchMcp(target, init))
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
    await this.fetcher.close()
  }

  /** For a login page or another API, the SDK's own error would not show what came. */
  private async fetchMcp(target: string | URL, init?: RequestInit): Promise<Response> {
    const response = await this.fetcher.fetch(target, init)
    const isRequest = typeof init?.body === 'string' && isJSONRPCRequest(JSON.parse(init.body))
    if (!isRequest || response.status !== 200 || isStream(response)) return response
    const text = await response.text()
    if (text.includes('"jsonrpc"')) return new Response(text, response)
    throw new Error(`it answered with what is not MCP: "${this.fetcher.excerptOf(text)}"`)
  }

  private transportOver(fetch: FetchLike, session: object = {}): StreamableHTTPClientTransport {
    const { url, headers } = this.fetcher
    return new StreamableHTTPClientTransport(url, { fetch, requestInit: { headers }, ...session })
  }

  /** Settles with the stream, and rejects if that brought no answer. */
  private async sendCall(call: JSONRPCMessage & { id: unknown }, options: TransportSendOptions = {}): Promise<void> {
    const { sessionId, protocolVersion } = this.main
    /** Of a response that is no stream, after which no answer can come. */
    let whole: { status: number; text: string } | undefined
    const fetch: FetchLike = async (target, init) => {
      const response = await this.fetcher.fetch(target, init)
      if (!response.ok || (isStream(response) && response.status !== 202)) return response
      whole = { status: response.status, text: await response.text() }
      return new Response(whole.text || null, response)
    }
    const stream = this.transportOver(fetch, { sessionId, protocolVersion })
    const { requestSignal, ...rest } = options
    await stream.start()
    await new Promise<void>((resolve, reject) => {
      let junk = ''
      const takeJunk = (text: string) =>
        this.onJunk?.((junk = this.fetcher.excerptOf(text)), String(options.relatedRequestId))
      stream.onerror = (error) => {
        // After any other error the stream ends, or is resumed.
        if (['SyntaxError', 'ZodError'].includes(error.name)) takeJunk(error.message)
        else junk = this.fetcher.excerptOf(error.message)
      }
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
        // The SDK would give a response with another id to another call.
        const isAnswer = !('method' in message)
        if (isAnswer && String(message.id) !== String(call.id)) return takeJunk(JSON.stringify(message))
        this.onmessage?.(message)
        if (isAnswer) resolve()
      }
      const onRequestStreamEnd = () =>
        reject(new Error(`its stream ended with no answer${junk && `, after "${junk}"`}`))
      const rejectWhole = () =>
        whole && reject(new Error(`it gave no answer, but ${whole.status} and "${this.fetcher.excerptOf(whole.text)}"`))
      stream
        .send(call, { ...rest, onRequestStreamEnd })
        .finally(rejectWhole)
        .catch(reject)
    }).finally(() => this.streams.delete(call.id))
  }
}
