import assert from 'node:assert/strict'
import { once } from 'node:events'
import fc from 'fast-check'
import { toolNameOf } from '../../dist/node/mcp/names.js'
import { eventually } from '../helpers/real-team.js'
import { connect, EVERYTHING, McpTeam, textOf } from './team.js'

describe('the name of a tool', () => {
  it("fits any host, and is no other capability's", () => {
    const names = new Map(['search', 'describe', 'call', 'task'].map((verb) => [`reach_${verb}`, 'a fixed tool']))
    const piece = fc.constantFrom('a', 'b', '.', '_', '-', '/', 'é', '語', 'reach', 'call', 'long'.repeat(6))
    const fits = fc.property(fc.string({ unit: piece, minLength: 1, maxLength: 5 }), (capability) => {
      const name = toolNameOf(capability)
      assert.match(name, /^[a-zA-Z0-9_-]{1,48}$/)
      assert.equal(names.get(name) ?? capability, capability)
      names.set(name, capability)
    })
    fc.assert(fits, { seed: 9, numRuns: 5000, examples: [['reach_call']] })
    assert.equal(toolNameOf('invoice.verify'), 'invoice__verify')
  })
})

describe('reach mcp', () => {
  let team, url, direct
  const signals = []
  const shown = (json) => ({
    '~standard': { version: 1, validate: (value) => ({ value }), jsonSchema: { input: () => json, output: () => json } }
  })

  before(async () => {
    team = await new McpTeam().start()
    const { node } = team
    const [command, ...args] = EVERYTHING
    const connecting = connect('2.x', { command, args })
    await team.apply({ all: { command: EVERYTHING, hide: ['gzip-*'] } })
    node.provide('own.shout', { description: 'Shouts a text', input: { type: 'string' } }, (text) => text.toUpperCase())
    node.provide('own.values', ({ bytes }) => ({ length: bytes.length, bytes, large: 2n ** 70n }))
    node.provide('own.fail', () => Promise.reject(new Error('The ledger is closed')))
    node.provide('own.hold', (_input, ctx) => signals.push(ctx.signal) && once(ctx.signal, 'abort'))
    node.provide('own.talk', async (_input, ctx) => {
      await ctx.progress('thinking')
      const name = await ctx.ask('Name?')
      const requestedSchema = { type: 'object', properties: { age: { type: 'number' } } }
      return { name, ...(await ctx.ask({ message: 'Age?', requestedSchema })) }
    })
    const odd = [
      { type: 'object', properties: { a: true, b: false } },
      { type: 'object', required: 1 },
      [],
      { properties: 7 }
    ]
    odd.forEach((input, index) => {
      const output = shown({ 'x-mcp-tool': { title: index, outputSchema: { type: 'object', $ref: '#/nowhere' } } })
      node.provide(`own.odd${index}`, { input: shown(input), output }, () => {})
    })
    node.provide('unchosen', () => 'reached')
    url = await team.serve(['all.*', 'own.*'])
    direct = await connecting
    await team.offers('all.trigger-elicitation-request')
  })
  after(() => Promise.all([direct.client.close(), team.remove()]))

  it('needs the token', async () => {
    assert.equal((await fetch(url, { method: 'POST', body: '{}' })).status, 401)
  })

  for (const sdk of ['1.x', '2.x']) {
    describe(`with the ${sdk} client`, () => {
      let user, mute
      const answers = { 'Name?': { answer: 'Ada' }, 'Age?': { age: 36 } }
      const answer = ({ message }) => ({ action: 'accept', content: answers[message] ?? { name: 'Bo' } })
      const data = async (...call) => (await mute.call(...call)).structuredContent

      before(async () => {
        ;[user, mute] = await Promise.all([connect(sdk, url, { answer }), connect(sdk, url)])
        if (sdk === '2.x') assert.equal(user.client.getNegotiatedProtocolVersion(), '2026-07-28')
      })
      after(() => Promise.all([user.client.close(), mute.client.close()]))

      it("lists the chosen capabilities, whatever their schemas, and a server's tools as it defined them", async () => {
        const { tools } = await user.client.listTools()
        const names = tools.map(({ name }) => name)
        assert.deepEqual(names.slice(0, 4), ['reach_search', 'reach_describe', 'reach_call', 'reach_task'])
        assert.equal(names.filter((name) => name.startsWith('own__odd')).length, 4)
        assert.ok(!names.includes('unchosen'))
        await assert.rejects(user.call('unchosen', {}), { code: -32602 })
        const { execution: _execution, ...original } = (await direct.client.listTools()).tools.find(
          ({ outputSchema }) => outputSchema
        )
        const name = `all__${original.name}`
        assert.deepEqual(JSON.parse(JSON.stringify(tools.find((tool) => tool.name === name))), { ...original, name })
      })

      it('gives the results that the server gives directly', async () => {
        for (const [name, args] of Object.entries({
          echo: { message: 'héllo 語' },
          'get-tiny-image': {},
          'get-annotated-message': { messageType: 'error', includeImage: true },
          'get-resource-links': { count: 2 },
          'get-structured-content': { location: 'Chicago' }
        })) {
          const expected = await direct.call(name, args)
          const called = user.call('reach_call', { capability: `all.${name}`, input: args })
          for (const { _meta, ...result } of [await user.call(`all__${name}`, args), await called])
            assert.deepEqual(result, expected)
        }
      })

      it('carries text, bytes, large integers and failures', async () => {
        assert.equal(textOf(await user.call('own__shout', { input: 'hi' })), 'HI')
        const values = await user.call('own__values', { bytes: { $bytes: 'aGk=' } })
        assert.equal(textOf(values), '{"length":2,"bytes":{"$bytes":"aGk="},"large":1180591620717411303424}')
        const failure = await user.call('own__fail', {})
        assert.equal(failure.isError, true)
        assert.match(textOf(failure), /HANDLER_FAILED.*ledger is closed.*\nThe work ran/)
      })

      it('searches, describes and calls, but never as an operator', async () => {
        const { capabilities } = await data('reach_search', { query: 'shout' })
        assert.deepEqual(capabilities[0], { name: 'own.shout', description: 'Shouts a text', agents: ['bridge'] })
        assert.deepEqual((await data('reach_describe', { capability: 'own.shout' })).input, { type: 'string' })
        assert.match(textOf(await user.call('reach_describe', { capability: 'own.shouts' })), /nearest are own\.shout/)
        assert.equal(textOf(await user.call('reach_call', { capability: 'unchosen' })), 'reached')
        assert.match(textOf(await user.call('reach_call', { capability: 'reach.status' })), /for operators/)
        assert.match(textOf(await user.call('reach_call', { name: 'x' })), /arguments of reach_call are wrong/)
      })

      it('passes progress and questions, from a handler and from a server', async () => {
        const updates = []
        const onprogress = (update) => updates.push(update)
        assert.deepEqual((await user.call('own__talk', {}, { onprogress })).structuredContent, { name: 'Ada', age: 36 })
        assert.deepEqual(updates.splice(0)[0], { progress: 1, message: 'thinking' })
        await user.call('all__trigger-long-running-operation', { duration: 0.06, steps: 3 }, { onprogress })
        assert.deepEqual(
          updates.slice(0, 2),
          [1, 2].map((progress) => ({ progress, total: 3 }))
        )
        assert.match(textOf(await user.call('all__trigger-elicitation-request', {})), /Name: Bo/)
        assert.match(textOf(await mute.call('own__talk', {})), /does not take elicitation.*reach_task/)
      })

      it('passes a cancellation on', async () => {
        const canceling = new AbortController()
        const holding = user.call('own__hold', {}, { signal: canceling.signal })
        await eventually(() => signals.length === 1)
        canceling.abort()
        await assert.rejects(holding)
        await eventually(() => signals[0].aborted)
        signals.pop()
      })

      it('follows a task, whose questions go to the user or else to the model', async () => {
        const send = async (capability) => (await data('reach_call', { capability, task: true })).task
        const followed = await user.call('reach_task', { task: await send('own.talk') })
        assert.deepEqual(followed.structuredContent.result, { name: 'Ada', age: 36 })

        const task = await send('own.talk')
        const { asks, updates, after } = await data('reach_task', { task })
        assert.deepEqual([asks.question, updates], ['Name?', ['thinking']])
        const second = await data('reach_task', { task, after, answer: 'Cy', question: asks.id })
        assert.deepEqual([second.asks.question.message, second.updates], ['Age?', []])
        const { state, result } = await data('reach_task', { task, answer: { age: 1 } })
        assert.deepEqual([state, result], ['done', { name: 'Cy', age: 1 }])

        const held = await send('own.hold')
        await eventually(() => signals.length === 1)
        assert.match((await data('reach_task', { task: held, waitSeconds: 0 })).state, /waiting|accepted|running/)
        assert.equal((await data('reach_task', { task: held, cancel: true })).state, 'canceled')
        signals.pop()
        assert.equal((await mute.call('reach_task', { task: await send('own.fail') })).isError, true)
      })

      it('tells of a new capability', async () => {
        const { changes } = user
        team.node.provide(`own.new${sdk[0]}`, () => 'new')
        await eventually(() => user.changes > changes)
        assert.equal(textOf(await user.call(`own__new${sdk[0]}`, {})), 'new')
      })
    })
  }
})
