import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { a2aRoutes } from '../../dist/node/a2a/routes.js'
import { Bridges } from '../../dist/node/bridge/bridges.js'
import { bridgesSchema } from '../../dist/node/bridge/kinds.js'
import { serveHttp } from '../../dist/node/http/server.js'
import { Gateway } from '../../dist/node/mcp/gateway.js'
import { mcpRoutes } from '../../dist/node/mcp/routes.js'
import { serveAgent, state } from '../../test/a2a/sdk.js'
import { eventually } from '../../test/helpers/real-team.js'
import { Client, SETTINGS } from '../../test/http/client.js'
import { connect } from '../../test/mcp/team.js'
import { Broker, LOGIN } from '../mqtt/broker.js'
import { answerTo } from './mcp-server.js'
import {
  all,
  held,
  inTurn,
  KiB,
  MiB,
  nearly,
  never,
  padded,
  plateau,
  refusalOf,
  refused,
  step,
  times
} from './parts.js'

/** Runs the bridge at the provider, and gives the lines that it logs. */
async function startBridge({ team, provider }, kind, settings) {
  const logged = []
  const bridges = new Bridges({ node: provider, folder: team.folder, log: (line) => logged.push(line) })
  await bridges.apply(bridgesSchema.parse({ [kind]: { trial: { required: true, ...settings } } }))
  await bridges.started()
  return logged
}

const serve = async ({ team, caller }, routes) =>
  (await serveHttp(caller, SETTINGS, { home: team.home, warn() {}, modules: [routes] })).url

const mcpProgram = (tools) => ({ command: [process.execPath, join(import.meta.dirname, 'mcp-server.js'), `${tools}`] })

async function mcpUrl() {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end()
    const answer = answerTo(await json(request), 1)
    response.writeHead(answer ? 200 : 202, { 'content-type': 'application/json' }).end(answer)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { url: `http://127.0.0.1:${server.address().port}/mcp` }
}

const mcpResult = (server) => async (mebibytes, nodes) => {
  await startBridge(nodes, 'mcp', await server())
  await step(() => nodes.caller.call('trial.tool0', { mebibytes }, { waitForProvider: true }))
}

/** The agent's card is the SDK's. `results` gives what it answers with, since the SDK's server is slow over so much. */
const a2aResult = (streaming, results) => async (size, nodes) => {
  async function before(request, response, next) {
    if (request.method !== 'POST') return next()
    const { id } = await json(request)
    const texts = results(size).map((result) => JSON.stringify({ jsonrpc: '2.0', id, result }))
    if (!streaming) return response.type('json').end(padded(texts[0], size))
    response.type('text/event-stream').end(texts.map((text) => `data: ${text}\n\n`).join(''))
  }
  const { url } = await serveAgent(never, { card: { capabilities: { streaming } }, before })
  await startBridge(nodes, 'a2a', { url, prefix: 'trial' })
  assert.match(await step(() => nodes.caller.call('trial.book', 'go', { waitForProvider: true })), /^a+$/)
}

const IDS = { taskId: 'task', contextId: 'context' }
const bareMessage = (length) => ({
  message: { messageId: 'reply', role: 'ROLE_AGENT', parts: [{ text: 'a'.repeat(length) }] }
})

export const bridgeTrials = {
  "MCP: a program's message, in MiB": refused(
    [24, 256],
    'UNREACHABLE',
    /24 MiB/,
    mcpResult(() => mcpProgram(1))
  ),
  "MCP: a URL's message, in MiB": refused([24, 256], 'UNREACHABLE', /24 MiB/, mcpResult(mcpUrl)),
  // These fill the 192 KiB of a manifest before there are 1,000.
  'MCP: tools': held([700, 5000], 999, async (size, nodes) => {
    const logged = await startBridge(nodes, 'mcp', mcpProgram(size))
    const offered = await plateau(async () => (await nodes.caller.find()).length - 1)
    if (offered < size) assert.match(logged.join('\n'), /192 KiB/)
    return offered
  }),
  'MCP: sessions in use': refused([1024, 2048], 503, /1024 sessions/, async (size, nodes) => {
    const client = new Client(await serve(nodes, mcpRoutes(new Gateway(nodes.caller))))
    const headers = { accept: 'application/json, text/event-stream', 'content-type': 'application/json' }
    const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'trial', version: '1' } }
    await inTurn(size, async () => {
      const answer = await client.post('/mcp', { jsonrpc: '2.0', id: 1, method: 'initialize', params }, headers)
      if (answer.status !== 200) throw refusalOf(answer.status, answer.body.error.message)
      await client.stream('GET', '/mcp', { headers: { 'mcp-session-id': answer.headers['mcp-session-id'] } })
    })
  }),
  'MCP: calls that wait for an answer': held([4096, 5120], 4096, async (size, nodes) => {
    let [asked, waiting] = [0, 0]
    const talk = (_, ctx) => (waiting++, ctx.ask('Who?').finally(() => waiting--))
    // Two, since a caller has no more than 4,096 calls in flight to one.
    for (const node of [nodes.provider, nodes.caller]) node.provide('talk', { concurrency: 4096 }, talk)
    const gateway = new Gateway(nodes.caller)
    await gateway.tools.choose(['talk'])
    const user = await connect('2.x', `${await serve(nodes, mcpRoutes(gateway))}/mcp`, {
      answer: () => (asked++, never())
    })
    await inTurn(size / 64, (round) => {
      void all(64, () => user.call('talk', {}, { timeout: 600_000 }))
      return eventually(() => asked === 64 * (round + 1))
    })
    return plateau(() => waiting)
  }),
  'A2A: a response, in MiB': refused(
    [24, 256],
    'TOO_LARGE',
    /24 MiB/,
    a2aResult(false, () => [bareMessage(1)])
  ),
  // Each replaces the one before, so that the result stays small.
  'A2A: streamed artifacts, in MiB': refused(
    [23, 96],
    'TOO_LARGE',
    /24 MiB/,
    a2aResult(true, (size) => [
      { task: { id: IDS.taskId, contextId: IDS.contextId, status: { state: state('WORKING') } } },
      ...times(size, () => ({
        artifactUpdate: { ...IDS, artifact: { artifactId: 'plan', parts: [{ text: 'a'.repeat(MiB) }] } }
      })),
      { statusUpdate: { ...IDS, status: { state: state('COMPLETED') } } }
    ])
  ),
  'A2A: a bare message in a stream, in KiB': refused(
    [4090, 65_536],
    'TOO_LARGE',
    /4 MiB/,
    a2aResult(true, (size) => [bareMessage(size * KiB)])
  ),
  'A2A: unfinished tasks': refused([10_000, 20_000], 'BUSY', /10000 unfinished/, async (size, nodes) => {
    nodes.provider.provide('slow', never)
    await eventually(async () => (await nodes.caller.find('slow')).length > 0)
    const client = new Client(await serve(nodes, a2aRoutes))
    await inTurn(size / 100, (round) =>
      all(100, async (index) => {
        const message = { messageId: `${round} ${index}`, role: 'ROLE_USER', parts: [{ text: 'go' }] }
        const params = { message, configuration: { returnImmediately: true } }
        const request = { jsonrpc: '2.0', id: 1, method: 'SendMessage', params }
        const { body } = await client.post('/a2a/slow', request, { 'a2a-version': '1.0' })
        if (!body.result) throw refusalOf(body.error.data[0].metadata.code, body.error.message)
      })
    )
  }),
  'MQTT: a payload, in MiB': refused([16, 128], 'logged', /16 MiB/, async (size, nodes) => {
    const broker = new Broker({ maxPacketBytes: 200 * MiB, launcher: ['setpriv', '--pdeathsig', 'KILL'] })
    await broker.start()
    const lengths = []
    nodes.caller.provide('take', ({ length }) => void lengths.push(length))
    const passwordFile = join(nodes.team.folder, 'password')
    writeFileSync(passwordFile, LOGIN.password)
    const feeds = [{ topic: 'in', capability: 'take', format: 'bytes' }]
    const logged = await startBridge(nodes, 'mqtt', { url: broker.url, username: LOGIN.username, passwordFile, feeds })
    const device = await broker.client()
    await step(async () => {
      for (const payload of [nearly(size), [1]]) await device.publishAsync('in', Buffer.from(payload), { qos: 1 })
      await eventually(() => lengths.includes(1) && (lengths.length === 2 || logged.some((line) => /MiB/.test(line))))
      if (lengths.length === 1) throw refusalOf('logged', logged.join('\n'))
    })
  })
}
