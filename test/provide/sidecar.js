/** A sidecar's parts in this process, on real nodes, with a second node to call from. */
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { serveHttp } from '../../dist/node/http/server.js'
import { capabilitiesSchema, subscriptionsSchema } from '../../dist/node/provide/config.js'
import { Providers } from '../../dist/node/provide/providers.js'
import { providingRoutes } from '../../dist/node/provide/routes.js'
import { eventually, RealTeam } from '../helpers/real-team.js'

export const TOKEN = 'a-token-for-the-tests'
export const SECRET = `whsec_${Buffer.alloc(24, 7).toString('base64')}`
export const AUTHORIZED = { authorization: `Bearer ${TOKEN}` }

export function deferred() {
  const made = {}
  made.promise = new Promise((resolve) => (made.resolve = resolve))
  return made
}

export class Sidecar {
  team = new RealTeam()
  logged = []
  secrets = [SECRET]

  async start() {
    const { team } = this
    this.node = await team.assemble('sidecar')
    this.caller = await team.assemble('caller', { seed: this.node })
    const log = (line) => this.logged.push(line)
    this.providers = new Providers(this.node, { secrets: () => this.secrets, log, folder: team.folder })
    const modules = [providingRoutes(this.providers)]
    this.http = await serveHttp(this.node, { listen: 0, token: TOKEN, webhookSecret: SECRET }, { modules })
    return this
  }

  apply(capabilities, subscriptions = []) {
    this.providers.apply({
      capabilities: capabilitiesSchema.parse(capabilities),
      subscriptions: subscriptionsSchema.parse(subscriptions)
    })
  }

  call(capability, input, options) {
    return this.caller.call(capability, input, { waitForProvider: true, timeoutMs: 25_000, ...options })
  }

  /** What the caller knows of the sidecar's offer. */
  async offer(name) {
    const found = (await this.caller.find(name)).find((capability) => capability.name === name)
    const provider = found?.providers.find(({ id }) => id === this.node.id)
    return provider && { ...found, ...provider }
  }

  /** Resolves once a call is refused as not run, for a reason that matches. */
  untilRefused(name, reason) {
    const isRefusal = ({ outcome, message }) => outcome === 'not-run' && reason.test(message)
    return eventually(() => this.call(name, null, { waitForProvider: 0 }).then(() => false, isRefusal))
  }

  post(path, body, options) {
    return fetch(this.http.url + path, { method: 'POST', headers: AUTHORIZED, body: JSON.stringify(body), ...options })
  }

  /** An agent's HTTP server. `handle` gets the parsed body, the response and the request. */
  async serve(handle, port = 0) {
    const server = createServer(async (request, response) => {
      request.text = await text(request)
      handle(request.text && JSON.parse(request.text), response, request)
    })
    await once(server.listen(port, '127.0.0.1'), 'listening')
    const stop = () => new Promise((closed) => server.close(closed).closeAllConnections())
    this.team.later(stop)
    return { server, stop, port: server.address().port, url: `http://127.0.0.1:${server.address().port}/` }
  }

  async stop() {
    await this.node.close({ graceMs: 0 })
    this.providers.close()
    await this.http.close()
    await this.team.remove()
  }
}
