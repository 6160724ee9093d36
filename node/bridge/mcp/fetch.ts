/** Requests to an MCP server's URL. What it answers is bounded, and a refusal does not repeat the bridge's keys. */
import { unescape } from 'node:querystring'
import { Agent, fetch } from 'undici'
import { excerptOf } from '../../common/words.ts'
import { MAX_MESSAGE_BYTES, OVER_THE_LIMIT } from '../../provide/messages.ts'

/** A shorter value is no key, and hiding it would garble the text round it. */
const SHORTEST_KEY = 8
const LINE_FEED = 10

export const isStream = ({ headers }: Response) => /^text\/event-stream/i.test(headers.get('content-type') ?? '')

/** In a stream of events each line is a message. */
function bounded(isByLine: boolean): TransformStream<Uint8Array, Uint8Array> {
  let length = 0
  return new TransformStream({
    transform(chunk, onward) {
      const lineEnd = isByLine ? chunk.lastIndexOf(LINE_FEED) : -1
      length = lineEnd < 0 ? length + chunk.length : chunk.length - lineEnd - 1
      if (length > MAX_MESSAGE_BYTES) throw new Error(`it sent a message ${OVER_THE_LIMIT}`)
      onward.enqueue(chunk)
    }
  })
}

export class Fetcher {
  /** Without its user and password, which `fetch` refuses. They are in the headers. */
  readonly url: URL
  readonly headers: Headers
  /** The default agent gives up on an answer after five minutes. */
  private readonly dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 })
  private readonly keys: string[]

  constructor(given: string, headers: Record<string, string>) {
    const url = (this.url = new URL(given))
    const [user, password] = [unescape(url.username), unescape(url.password)]
    url.username = url.password = ''
    this.headers = new Headers(headers)
    if ((user || password) && !this.headers.has('authorization'))
      this.headers.set('authorization', `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`)
    const words = [...this.headers.values()].flatMap((value) => value.split(' '))
    const values = [url.search, ...url.search.split(/[?&][^&=]*=/), ...url.searchParams.values(), user, password]
    this.keys = [...values, ...words].filter(({ length }) => length >= SHORTEST_KEY)
  }

  /** Servers repeat the request in their errors, and those go to the log and to callers. */
  private withoutKeys(text: string): string {
    return this.keys.reduce((rest, key) => rest.replaceAll(key, '(hidden)'), text)
  }

  excerptOf(text: string): string {
    return excerptOf(this.withoutKeys(text))
  }

  readonly fetch = async (target: string | URL, init?: object): Promise<Response> => {
    const response = (await fetch(target, { ...init, dispatcher: this.dispatcher })) as unknown as Response
    if (!response.body) return response
    const body = response.body.pipeThrough(bounded(response.ok && isStream(response)))
    return new Response(response.ok ? body : this.withoutKeys(await new Response(body).text()), response)
  }

  close(): Promise<void> {
    return this.dispatcher.destroy()
  }
}
