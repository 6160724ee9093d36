import assert from 'node:assert/strict'
import { on, once } from 'node:events'
import { request } from 'node:http'
import { json } from 'node:stream/consumers'
import { WebSocket } from 'ws'
import { eventually } from '../helpers/real-team.js'
import { AUTHORIZED, deferred, Sidecar } from './sidecar.js'

describe('an agent with a WebSocket', () => {
  const sidecar = new Sidecar()
  before(() => sidecar.start())
  after(() => sidecar.stop())

  const open = (headers) => new WebSocket(`${sidecar.http.url}/v1/agent`, { headers })

  async function connect(capability, options, more) {
    const socket = open(AUTHORIZED)
    const messages = on(socket, 'message')
    await once(socket, 'open')
    const agent = {
      socket,
      say: (message) => socket.send(JSON.stringify(message)),
      next: async () => JSON.parse((await messages.next()).value[0]),
      exchange: (message) => (agent.say(message), agent.next())
    }
    if (capability) assert.equal((await agent.exchange({ type: 'provide', capability, options, ...more })).type, 'ok')
    return agent
  }

  it('passes the checks of any request', async () => {
    for (const [headers, status, code] of [
      [{}, 401, 'UNAUTHORIZED'],
      [{ ...AUTHORIZED, origin: 'https://page.example' }, 403, 'UNKNOWN_ORIGIN']
    ]) {
      const [, response] = await once(open(headers), 'unexpected-response')
      assert.deepEqual([response.statusCode, (await json(response)).code], [status, code])
    }
  })

  it('names the limit when a message is too long', async () => {
    const agent = await connect('wordy')
    const calling = sidecar.call('wordy')
    await agent.next()
    agent.socket.send(Buffer.alloc(25 * 2 ** 20))
    await assert.rejects(calling, { code: 'UNREACHABLE', outcome: 'unknown', message: /limit of 24 MiB/ })
  })

  it('leaves other offers of an upgrade to be served as plain requests', async () => {
    const headers = { ...AUTHORIZED, connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' }
    const sent = request(`${sidecar.http.url}/v1/work`, { method: 'POST', headers })
    const [response] = await once(sent.end('{"capabilities": ["h2c"], "waitMs": 0}'), 'response')
    assert.equal(response.resume().statusCode, 204)
  })

  it('declares a capability, gives progress, asks, and answers', async () => {
    const agent = await connect('chat', { description: 'Chats', version: '1.2.0', input: { type: 'string' } })
    await assert.rejects(sidecar.call('chat', 5), { code: 'INVALID_INPUT' })
    assert.equal((await sidecar.offer('chat')).description, 'Chats')
    const updates = []
    const calling = sidecar.call('chat', 'hi', { onProgress: (n) => updates.push(n), onAsk: (n) => n * 2 })
    const { job, input } = await agent.next()
    agent.say({ type: 'progress', job, value: 1 })
    assert.deepEqual(await agent.exchange({ type: 'progress', job, value: 2, ref: 0 }), { type: 'read', job, ref: 0 })
    const answer = await agent.exchange({ type: 'ask', job, value: 4, ref: 'q' })
    assert.deepEqual(answer, { type: 'answer', job, ref: 'q', value: 8 })
    agent.say({ type: 'result', job, value: input })
    assert.deepEqual([await calling, updates], ['hi', [1, 2]])
  })

  it('holds back "read" until the caller has room', async () => {
    const agent = await connect('flood')
    const reader = deferred()
    const calling = sidecar.call('flood', null, { onProgress: () => reader.promise })
    const { job } = await agent.next()
    agent.say({ type: 'progress', job, value: 'x'.repeat(2 ** 21), ref: 1 })
    // Its question overtakes the "read".
    assert.equal((await agent.exchange({ type: 'ask', job })).error.code, 'NO_ANSWER')
    reader.resolve()
    assert.equal((await agent.next()).type, 'read')
    agent.say({ type: 'error', job, code: 'NO', message: 'No.', final: true })
    await assert.rejects(calling, { code: 'NO', outcome: 'failed', final: true })
  })

  it("carries cancellation on through the job's parent token", async () => {
    const agent = await connect('outer')
    const [stop, inner] = [new AbortController(), deferred()]
    sidecar.node.provide('inner', (_input, ctx) => (inner.resolve(ctx.traceId), once(ctx.signal, 'abort')))
    const calling = sidecar.call('outer', null, { signal: stop.signal }).catch((error) => error)
    const { job, parent, traceId } = await agent.next()
    const nested = assert.rejects(sidecar.node.call('inner', null, { parent }), { code: 'CANCELED' })
    assert.equal(await inner.promise, traceId)
    stop.abort()
    assert.equal((await calling).traceId, traceId)
    const cancel = await agent.next()
    assert.deepEqual([cancel.type, cancel.job, cancel.code], ['cancel', job, 'CANCELED'])
    await nested
  })

  it('says unknown when it dies, and gives the job to no other unless both are idempotent', async () => {
    for (const [name, isSecondIdempotent] of [
      ['pay', false],
      ['read', true]
    ]) {
      const first = await connect(name, { idempotent: true, concurrency: 2 })
      const second = await connect(name, { idempotent: isSecondIdempotent, concurrency: 1 })
      await eventually(async () => (await sidecar.offer(name))?.concurrency === 3)
      const calling = sidecar.call(name, 'a').catch(({ outcome }) => outcome)
      await first.next()
      first.socket.terminate()
      if (!isSecondIdempotent) {
        assert.equal(await calling, 'unknown')
        sidecar.call(name, 'b').catch(() => {})
      }
      const { job, input } = await second.next()
      second.say({ type: 'result', job, value: 'again' })
      assert.deepEqual([input, await calling], isSecondIdempotent ? ['a', 'again'] : ['b', 'unknown'])
    }
  })

  it('has all its idempotent calls and tasks fail over when it dies, however many', async () => {
    sidecar.apply({ many: {} })
    const agent = await connect('many', { idempotent: true })
    const numbers = Array.from({ length: 200 }, (_, n) => n)
    const results = numbers.map((n) =>
      n % 20 === 0
        ? sidecar.caller.send('many', n).then((task) => task.result())
        : sidecar.call('many', n, n % 20 === 1 ? { key: `k${n}` } : {})
    )
    for (const _ of numbers) await agent.next()
    sidecar.caller.provide('many', { idempotent: true }, (n) => n)
    agent.socket.terminate()
    assert.deepEqual(await Promise.all(results.map((result) => result.catch(({ code }) => code))), numbers)
  })

  it('gets work only while it is ready, and finishes it after withdrawing', async () => {
    const agent = await connect('model', {}, { ready: false })
    await sidecar.untilRefused('model', /says that it is not ready/)
    await agent.exchange({ type: 'ready', capability: 'model', ready: true })
    const calling = sidecar.call('model')
    const { job } = await agent.next()
    await agent.exchange({ type: 'withdraw', capability: 'model' })
    await eventually(async () => !(await sidecar.offer('model')))
    assert.ok(sidecar.logged.includes('model is withdrawn: its last agent has gone'))
    agent.say({ type: 'result', job, value: 1 })
    assert.equal(await calling, 1)
  })

  it('may name no URL or command, and take no capability that has one', async () => {
    const file = { fixed: { command: [process.execPath] }, shared: { description: 'From the file' }, idle: {} }
    sidecar.apply(file)
    const agent = await connect('shared', { description: 'From the agent', cost: 3 })
    await eventually(async () => (await sidecar.offer('shared'))?.description === 'From the file')
    for (const [request, reason] of [
      [{ capability: 'x', options: { command: ['true'] } }, /command/],
      [{ capability: 'x', options: { url: sidecar.http.url } }, /url/],
      [{ capability: 'shared', options: { input: { type: 'strng' } } }, /unsound/],
      [{ capability: 'idle', options: { input: { type: 'strng' } } }, /unsound/],
      [{ capability: 'fixed' }, /configuration/],
      [{ capability: 'reach.status' }, /reserved/],
      [{ type: 'result' }, /"job"/]
    ]) {
      const { type, message } = await agent.exchange({ type: 'provide', ...request })
      assert.equal(type, 'refused')
      assert.match(message, reason)
    }
    sidecar.apply(file)
    const calling = sidecar.call('shared')
    agent.say({ type: 'result', job: (await agent.next()).job, value: 'still' })
    assert.equal(await calling, 'still')
  })

  it('loses a job for which it sends nonsense', async () => {
    const agent = await connect('garble')
    const first = assert.rejects(sidecar.call('garble'), { code: 'INVALID_OUTPUT', outcome: 'unknown' })
    assert.equal((await agent.exchange({ type: 'done', job: (await agent.next()).job })).type, 'cancel')
    await first
    const second = assert.rejects(sidecar.call('garble'), { outcome: 'unknown', message: /not JSON/ })
    await agent.next()
    agent.socket.send('{')
    assert.equal((await once(agent.socket, 'close'))[0], 1007)
    await second
  })
})
