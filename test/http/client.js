/** A node served over HTTP in this process, and a client for it. */
import assert from 'node:assert/strict'
import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { createParser } from 'eventsource-parser'
import { serveHttp } from '../../dist/node/http/server.js'
import { eventually, RealTeam } from '../helpers/real-team.js'

export { eventually }
export const TOKEN = 'a-token-for-the-tests'
export const SECRET = `whsec_${Buffer.alloc(24, 7).toString('base64')}`
export const SETTINGS = { listen: 0, token: TOKEN, webhookSecret: SECRET }

export const untilAborted = (signal) => signal.aborted || once(signal, 'abort')

export class Client {
  /** Each response as `[method, path, status, body]`. */
  seen = []

  constructor(url) {
    this.url = url
  }

  /** `body` is sent as JSON, and `raw` as it is. */
  open(method, path, { body, raw = JSON.stringify(body), headers, agent } = {}) {
    const all = Object.entries({ authorization: `Bearer ${TOKEN}`, ...headers }).filter(([, value]) => value)
    const request = http.request(this.url + path, { method, agent, headers: Object.fromEntries(all) })
    return request.on('error', () => {}).end(raw)
  }

  async request(method, path, options) {
    const [response] = await once(this.open(method, path, options), 'response')
    const { statusCode: status, headers } = response
    const content = await text(response)
    const body = /json/.test(headers['content-type']) ? JSON.parse(content) : undefined
    this.seen.push([method, path, status, body])
    return { status, headers, body, text: content }
  }

  get(path, headers) {
    return this.request('GET', path, { headers })
  }

  post(path, body, headers) {
    return this.request('POST', path, { body, headers })
  }

  /** Reads server-sent events with a parser of someone else's. */
  async stream(method, path, { body, after, headers } = {}) {
    const request = this.open(method, path, {
      body,
      headers: { accept: 'text/event-stream', 'last-event-id': after, ...headers }
    })
    const [response] = await once(request, 'response')
    assert.equal(response.headers['content-type'], 'text/event-stream', `${path} gave ${response.statusCode}`)
    this.seen.push([method, path, 200])
    const events = (async function* () {
      const parsed = []
      const parser = createParser({
        onEvent: ({ event, id, data }) => parsed.push({ event, id, data: JSON.parse(data) })
      })
      for await (const chunk of response.setEncoding('utf8')) {
        parser.feed(chunk)
        yield* parsed.splice(0)
      }
    })()
    return {
      next: async () => (await events.next()).value,
      async rest() {
        const rest = []
        for await (const { event, data } of events) rest.push([event, data])
        return rest
      },
      leave: () => request.destroy()
    }
  }
}

export class Served extends Client {
  team = new RealTeam()
  warnings = []

  /** Again, for a restart on the same data folder. */
  async start(settings = SETTINGS, options = {}) {
    const { home } = this.team
    this.node = await this.team.create({ name: 'sidecar', ...options.node })
    const warn = (message) => this.warnings.push(message)
    this.server = await serveHttp(this.node, settings, { home, warn, modules: options.modules })
    this.url = this.server.url
    return this
  }

  async stop() {
    this.server.drain()
    await this.node.close({ graceMs: 0 })
    await this.server.close()
  }

  async remove() {
    await this.stop()
    await this.team.remove()
  }
}

export function assertProblem({ status, headers, body }, expectedStatus, code, detail = /./) {
  assert.deepEqual([status, body.status, body.code], [expectedStatus, expectedStatus, code], body.detail)
  assert.match(headers['content-type'], /^application\/problem\+json/)
  assert.match(body.detail, detail)
}
