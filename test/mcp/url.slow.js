// `npm run conformance` runs this.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { ElicitResultSchema } from '@modelcontextprotocol/sdk/types.js'
import { eventually } from '../helpers/real-team.js'
import { AUTHORIZED } from '../provide/sidecar.js'
import { McpTeam, textOf } from './team.js'

describe('reach bridge mcp, with a URL', () => {
  let team
  const sessions = new Map()
  const signals = []

  async function openSession() {
    const server = new McpServer({ name: 'older', version: '1.0.0' })
    server.registerTool('ask', {}, async ({ sendRequest }) => {
      const params = { message: 'Who?', requestedSchema: { type: 'object', properties: { who: { type: 'string' } } } }
      const { content } = await sendRequest({ method: 'elicitation/create', params }, ElicitResultSchema)
      return { content: [{ type: 'text', text: content.who }] }
    })
    server.registerTool('hold', {}, ({ signal }) => new Promise(() => signals.push(signal)))
    const onsessioninitialized = (id) => sessions.set(id, transport)
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized })
    await server.connect(transport)
    return transport
  }

  const older = createServer(async (request, response) => {
    const { 'mcp-session-id': id, 'x-key': key } = request.headers
    if (key !== 'secret') return response.writeHead(401).end('Bring a key')
    const transport = id ? sessions.get(id) : await openSession()
    return transport ? transport.handleRequest(request, response) : response.writeHead(404).end('Session not found')
  })
  const listen = (port) => once(older.listen(port, '127.0.0.1'), 'listening')
  const stop = () => new Promise((closed) => older.close(closed).closeAllConnections())
  const ask = async (who) =>
    textOf(await team.call('old.ask', {}, { onAsk: () => ({ action: 'accept', content: { who } }) }))
  const urlOfOlder = () => `http://127.0.0.1:${older.address().port}/`

  before(async () => {
    team = await new McpTeam().start()
    await listen(0)
    await team.apply({ old: { url: urlOfOlder(), headers: { 'x-key': 'secret' } } })
  })
  after(() => team.remove().finally(stop))

  it('gives each of several calls its own question', async () => {
    const names = ['Ada', 'Bo', 'Cy', 'Di']
    assert.deepEqual(await Promise.all(names.map(ask)), names)
  })

  it('passes a cancellation on', async () => {
    const canceling = new AbortController()
    const holding = team.call('old.hold', {}, { signal: canceling.signal })
    await eventually(() => signals.length === 1)
    canceling.abort()
    await assert.rejects(holding, { code: 'CANCELED' })
    await eventually(() => signals[0].aborted)
  })

  it('opens a new session when the server has forgotten the old, and loses no call', async () => {
    sessions.clear()
    assert.equal(await ask('Ada'), 'Ada')
  })

  it("gives a refusal in the server's own words", async () => {
    const bridges = team.bridgesOn(team.node)
    await team.apply({ keyless: { url: urlOfOlder(), required: true } }, bridges)
    await assert.rejects(bridges.started(), /401.*Bring a key/)
  })

  it('ends a call whose server goes away, and withdraws until it is back', async () => {
    const { port } = older.address()
    const holding = assert.rejects(team.call('old.hold'), { code: 'UNREACHABLE', outcome: 'unknown' })
    await eventually(() => signals.length === 2)
    await stop()
    await holding
    await team.withdraws('old.ask')
    await listen(port)
    assert.equal(await ask('Bo'), 'Bo')
  })

  it('speaks revision 2026-07-28, with progress, questions, cancellation and changes', async () => {
    let signal
    team.node.provide('inner.talk', async (_input, ctx) => {
      await ctx.progress('thinking')
      return ctx.ask('Who?')
    })
    team.node.provide('inner.hold', (_input, ctx) => once((signal = ctx.signal), 'abort'))
    await team.apply({ new: { url: await team.serve(['inner.*']), headers: AUTHORIZED, hide: ['reach_*'] } })
    const seen = []
    const onAsk = ({ key }) => seen.push(key) && { action: 'accept', content: { answer: 'Ada' } }
    assert.equal(textOf(await team.call('new.inner__talk', {}, { onAsk, onProgress: (one) => seen.push(one) })), 'Ada')
    assert.deepEqual(seen, [{ progress: 1, message: 'thinking' }, 'question-1'])
    const canceling = new AbortController()
    const holding = team.call('new.inner__hold', {}, { signal: canceling.signal }).catch(() => {})
    await eventually(() => signal)
    canceling.abort()
    await Promise.all([holding, eventually(() => signal.aborted)])
    team.node.provide('inner.fresh', () => {})
    await team.offers('new.inner__fresh')
  })
})
