// `reach mcp` at its limits, and with a partner. `npm run conformance` runs this.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { join } from 'node:path'
import { addPartner, createCard, grant, withdraw } from 'agent-reach/admin'
import { toolNameOf } from '../../dist/node/mcp/names.js'
import { Sandbox } from '../cli/sandbox.js'
import { eventually, portOf } from '../helpers/real-team.js'
import { AUTHORIZED } from '../provide/sidecar.js'
import { connect, EVERYTHING, McpTeam, textOf } from './team.js'

describe('reach mcp', () => {
  let team
  before(async () => (team = await new McpTeam().start()))
  after(() => team.remove())

  it('gives up the session that has been idle longest, only for a sound handshake, and never one in use', async () => {
    const url = await team.serve([], { maxSessions: 2 })
    const usual = { ...AUTHORIZED, 'content-type': 'application/json', accept: 'application/json, text/event-stream' }
    const post = async (message, headers) => {
      const body = JSON.stringify({ jsonrpc: '2.0', id: 1, ...message })
      const response = await fetch(url, { method: 'POST', headers: { ...usual, ...headers }, body })
      await response.text()
      return response
    }
    const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'test', version: '1' } }
    const greet = (headers) => post({ method: 'initialize', params }, headers)
    const open = async () => ({ 'mcp-session-id': (await greet()).headers.get('mcp-session-id') })
    const ping = async (session) => (await post({ method: 'ping' }, session)).status

    const [first, second] = [await open(), await open()]
    assert.equal((await greet({ accept: 'text/html' })).status, 406)
    assert.deepEqual([await ping(second), await ping(first)], [200, 200])
    const third = await open()
    assert.deepEqual(await Promise.all([first, second, third].map(ping)), [200, 404, 200])
    const streams = await Promise.all([first, third].map((one) => fetch(url, { headers: { ...usual, ...one } })))
    assert.equal((await greet()).status, 503)
    await streams[0].body.cancel()
    await eventually(async () => (await greet()).ok)
    assert.deepEqual([await ping(first), await ping(third)], [404, 200])
    await streams[1].body.cancel()
  })

  it('cancels the call that has waited longest for an answer, to make room', async () => {
    const signals = []
    team.node.provide('talk', (_input, ctx) => signals.push(ctx.signal) && ctx.ask('Name?'))
    await team.offers('talk')
    const replies = []
    const answer = () => new Promise((reply) => replies.push(reply))
    const user = await connect('2.x', await team.serve(['talk'], { maxWaiting: 2 }), { answer })
    const calls = []
    for (const count of [1, 2, 3]) {
      calls.push(user.call('talk', {}).then(textOf, ({ message }) => message))
      await eventually(() => replies.length === count)
    }
    await eventually(() => signals[0].aborted)
    for (const reply of replies) reply({ action: 'accept', content: { answer: 'Ada' } })
    const [oldest, ...others] = await Promise.all(calls)
    assert.match(oldest, /expired requestState.*may have run in part/)
    assert.deepEqual([others, signals.length], [['Ada', 'Ada'], 3])
    await user.client.close()
  })

  it("serves a partner's granted tools, and no others", async () => {
    const sandbox = new Sandbox()
    team.later(() => sandbox.remove())
    const [acme, globex] = ['acme', 'globex'].map((name) => ({ home: join(team.folder, name) }))
    await sandbox.runHere(['init', 'acme'], { env: { REACH_HOME: acme.home } })
    await sandbox.runHere(['init', 'globex'], { env: { REACH_HOME: globex.home } })
    const theirs = await team.create({ name: 'tools', ...acme })
    const ours = await team.create({ name: 'mcp-client', ...globex })
    let signal
    theirs.provide('hold', (_input, ctx) => once((signal = ctx.signal), 'abort'))
    const bridges = team.bridgesOn(theirs)
    await team.apply({ all: { command: EVERYTHING, tools: ['echo', 'get-sum', 'trigger-*'], required: true } }, bridges)
    await bridges.started()
    await addPartner('globex', await createCard(globex), acme)
    const card = await createCard({ ...acme, addresses: [`127.0.0.1:${portOf(theirs)}`] })
    await addPartner('acme', card, { ...globex, allow: ['127.0.0.1'] })
    const granted = ['all.echo', 'all.trigger-elicitation-request', 'all.trigger-long-running-operation', 'hold']
    await grant('globex', { capabilities: granted }, acme)
    const [echo, asking, long, hold] = granted.map((name) => toolNameOf(`acme/${name}`))
    const url = await team.serve(['acme/*'], { node: ours })
    const listed = async ({ client }) => (await client.listTools()).tools.slice(4).map(({ name }) => name)
    const users = []

    for (const sdk of ['1.x', '2.x']) {
      const user = await connect(sdk, url, { answer: () => ({ action: 'accept', content: { name: 'Ada' } }) })
      users.push(user)
      await eventually(async () => (await listed(user)).length === granted.length)
      assert.deepEqual((await listed(user)).toSorted(), [echo, asking, long, hold].toSorted())
      assert.equal(textOf(await user.call(echo, { message: 'hi' })), 'Echo: hi')
      assert.match(textOf(await user.call(asking, {})), /Name: Ada/)
      const updates = []
      await user.call(long, { duration: 0.1, steps: 3 }, { onprogress: (update) => updates.push(update) })
      assert.deepEqual(updates[0], { progress: 1, total: 3 })
      const data = async (...call) => (await user.call(...call)).structuredContent
      assert.equal((await data('reach_search', { query: 'echo' })).capabilities[0].name, 'acme/all.echo')
      assert.deepEqual((await data('reach_describe', { capability: 'acme/all.echo' })).input.required, ['message'])
      const { task } = await data('reach_call', { capability: 'acme/all.echo', input: { message: 'yo' }, task: true })
      assert.match(textOf(await user.call('reach_task', { task })), /Echo: yo/)
      assert.match(textOf(await user.call('reach_call', { capability: 'acme/all.get-sum' })), /^DENIED/)

      signal = undefined
      const canceling = new AbortController()
      const holding = user.call(hold, {}, { signal: canceling.signal }).catch(() => {})
      await eventually(() => signal)
      canceling.abort()
      await Promise.all([holding, eventually(() => signal.aborted)])
    }

    await withdraw('globex', { capabilities: ['all.echo'] }, acme)
    for (const user of users) {
      await eventually(async () => !(await listed(user)).includes(echo))
      assert.match(textOf(await user.call(echo, { message: 'hi' })), /^DENIED/)
      await user.client.close()
    }
  })
})
