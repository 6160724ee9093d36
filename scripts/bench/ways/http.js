// A caller that uses its sidecar's HTTP API.
import { createParser } from 'eventsource-parser'
import { clientOf } from '../systems/http.js'
import { operationsOf } from './work.js'

export function connect({ address, token }) {
  const { open, post } = clientOf(address, token)
  const route =
    (way, query = '') =>
    (name, input) =>
      post(`/v1/${way}/${name}${query}`, input)
  const call = route('call')
  const callWithBytes = async (name, bytes) =>
    Buffer.from((await call(name, { $bytes: Buffer.from(bytes).toString('base64') })).$bytes, 'base64')
  const operations = operationsOf({
    call: (name, input) => (input instanceof Uint8Array ? callWithBytes : call)(name, input),
    send: route('send', '?waitMs=60000'),
    notify: route('notify'),
    publish: route('events'),
    callAll: route('call-all'),
    async stream(name, input, onChunk) {
      const parser = createParser({ onEvent: ({ event, data }) => event === 'progress' && onChunk(JSON.parse(data)) })
      const response = await open(`/v1/call/${name}`, input, 'text/event-stream')
      for await (const text of response.setEncoding('utf8')) parser.feed(text)
    }
  })
  return { operations }
}
