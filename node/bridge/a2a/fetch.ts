/**
 * The SDK's `fetch`, over `Endpoint`. Node's own cannot say whether a failed request had left, and gives up on an
 * agent that is silent for five minutes.
 */
import type { IncomingMessage } from 'node:http'
import { Readable } from 'node:stream'
import { excerptOf } from '../../common/words.ts'
import { codeOf } from '../../failure.ts'
import { type Endpoint } from '../../http/endpoint.ts'
import { SSE_TYPE } from '../../http/sse.ts'
import { MAX_MESSAGE_BYTES, OVER_THE_LIMIT } from '../../provide/messages.ts'

/** The connection failed. Its message completes "The agent …". */
export class Broken extends Error {}
export class Oversized extends Error {}

/** An answer from something other than the A2A handler, such as a proxy or a check of credentials. */
export class NotA2a extends Error {
  readonly response: IncomingMessage

  constructor(response: IncomingMessage, text: string) {
    super(`answered with status ${response.statusCode}: ${excerptOf(text)}`)
    this.response = response
  }
}

async function* chunksOf(response: IncomingMessage, limit: number): AsyncGenerator<Buffer> {
  let bytes = 0
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > limit) break
      yield chunk
    }
  } catch (error) {
    throw new Broken(`broke off its response (${codeOf(error)})`)
  }
  if (bytes > limit) throw new Oversized(`a response that is ${OVER_THE_LIMIT}`)
}

async function responseFrom(response: IncomingMessage): Promise<Response> {
  const { statusCode: status = 0 } = response
  const headers = { 'content-type': response.headers['content-type'] ?? '' }
  // The SDK limits each event.
  if (status === 200 && headers['content-type'].startsWith(SSE_TYPE))
    return new Response(Readable.toWeb(Readable.from(chunksOf(response, Infinity))) as ReadableStream, { headers })
  const chunks: Buffer[] = []
  for await (const chunk of chunksOf(response, MAX_MESSAGE_BYTES)) chunks.push(chunk)
  const text = Buffer.concat(chunks).toString()
  const isTurnedAway = [401, 403, 429].includes(status) || status > 501 || (status >= 300 && status < 400)
  const isA2a = text.trimStart().startsWith('{') && !isTurnedAway && (status < 300 || /"error"\s*:\s*\{/.test(text))
  if (!isA2a) throw new NotA2a(response, text)
  return new Response(text, { status, headers })
}

/** `onConnected` is called before the first byte of each request can leave. */
export function fetchOver(endpoint: Endpoint, onConnected?: () => void): typeof fetch {
  return async (target, { method = 'GET', headers, body = '', signal } = {}) => {
    const { pathname, search } = new URL(target as string | URL)
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      let isConnected = false
      const request = endpoint.send(
        { method, path: pathname + search, headers: Object.fromEntries(new Headers(headers)) },
        {
          body: body as string,
          signal: signal ?? undefined,
          onConnected() {
            isConnected = true
            onConnected?.()
          },
          onResponse: resolve,
          onError(error) {
            if (request.reusedSocket && !signal?.aborted) endpoint.distrustIdleConnections()
            reject(new Broken(`${isConnected ? 'dropped the connection' : 'cannot be reached'} (${codeOf(error)})`))
          }
        }
      )
    })
    return responseFrom(response)
  }
}
