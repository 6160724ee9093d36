/** Bridges on one real node and the MCP server on another, in this process. */
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Client as OlderClient } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport as OlderStdio } from '@modelcontextprotocol/sdk/client/stdio.js'
import { StreamableHTTPClientTransport as OlderHttp } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { ElicitRequestSchema, ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js'
import { Bridges } from '../../dist/node/bridge/bridges.js'
import { bridgesSchema } from '../../dist/node/bridge/kinds.js'
import { serveHttp } from '../../dist/node/http/server.js'
import { Gateway } from '../../dist/node/mcp/gateway.js'
import { mcpRoutes } from '../../dist/node/mcp/routes.js'
import { eventually, finds, RealTeam } from '../helpers/real-team.js'
import { AUTHORIZED, SECRET, TOKEN } from '../provide/sidecar.js'

const everything = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-everything/dist/index.js')
export const EVERYTHING = [process.execPath, everything]
export const unruly = (...flags) => [process.execPath, join(import.meta.dirname, 'unruly-server.js'), ...flags]
export const textOf = ({ content }) => content.map(({ text }) => text).join('\n')

/** The SDKs give all requests one signal, on which `fetch` piles up listeners until Node warns. */
const fetchApart = (url, init) => fetch(url, { ...init, signal: init.signal && AbortSignal.any([init.signal]) })

/** `target` is a URL, or a program's parameters. With `answer`, the client takes questions. */
export async function connect(sdk, target, { answer } = {}) {
  const about = { name: 'test', version: '1.0.0' }
  const capabilities = answer ? { elicitation: {} } : {}
  const http = typeof target === 'string' && [
    new URL(target),
    { requestInit: { headers: AUTHORIZED }, fetch: fetchApart }
  ]
  const user = { changes: 0 }
  const onChanged = () => user.changes++
  if (sdk === '1.x') {
    user.client = new OlderClient(about, { capabilities })
    user.client.setNotificationHandler(ToolListChangedNotificationSchema, onChanged)
    user.call = (name, args, options) => user.client.callTool({ name, arguments: args }, undefined, options)
  } else {
    const listChanged = { tools: { autoRefresh: false, debounceMs: 0, onChanged } }
    user.client = new Client(about, { capabilities, listChanged, versionNegotiation: { mode: 'auto' } })
    user.call = (name, args, options) => user.client.callTool({ name, arguments: args }, options)
  }
  const [Http, Stdio] = sdk === '1.x' ? [OlderHttp, OlderStdio] : [StreamableHTTPClientTransport, StdioClientTransport]
  const elicit = sdk === '1.x' ? ElicitRequestSchema : 'elicitation/create'
  if (answer) user.client.setRequestHandler(elicit, ({ params }) => answer(params))
  await user.client.connect(http ? new Http(...http) : new Stdio({ stderr: 'ignore', ...target }))
  return user
}

export class McpTeam extends RealTeam {
  logged = []

  async start() {
    this.node = await this.assemble('bridge')
    this.caller = await this.assemble('caller', { seed: this.node })
    this.bridges = this.bridgesOn(this.node)
    return this
  }

  bridgesOn(node) {
    const bridges = new Bridges({ node, folder: this.folder, log: (line) => this.logged.push(line) })
    this.later(() => bridges.close())
    return bridges
  }

  apply(mcp, bridges = this.bridges) {
    return bridges.apply(bridgesSchema.parse({ mcp }))
  }

  /** Gives the URL. */
  async serve(patterns, { node = this.caller, maxWaiting, maxSessions } = {}) {
    const gateway = new Gateway(node, maxWaiting)
    await gateway.tools.choose(patterns)
    const settings = { listen: 0, token: TOKEN, webhookSecret: SECRET }
    const http = await serveHttp(node, settings, { modules: [mcpRoutes(gateway, maxSessions)] })
    this.later(() => http.close())
    return `${http.url}/mcp`
  }

  call(name, input, options) {
    return this.caller.call(name, input, { waitForProvider: true, timeoutMs: 25_000, ...options })
  }

  offers = (name) => eventually(() => finds(this.caller, name))
  withdraws = (name) => eventually(async () => !(await finds(this.caller, name)))
  logs = (pattern) => eventually(() => this.logged.some((line) => pattern.test(line)))
}
