import assert from 'node:assert/strict'
import { EventEmitter, once } from 'node:events'
import { Validator } from '@seriousme/openapi-schema-validator'
import { callOptionsSchemas, ReachError } from 'agent-reach'
import Ajv from 'ajv/dist/2020.js'
import { Providers } from '../../dist/node/provide/providers.js'
import { providingRoutes } from '../../dist/node/provide/routes.js'
import { finds } from '../helpers/real-team.js'
import { assertProblem, eventually, SECRET, Served, SETTINGS, untilAborted } from './client.js'

const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736'

describe('the HTTP API', () => {
  const served = new Served()
  const jobs = new EventEmitter()
  let worker, providers, app
  let runs = 0

  /** Starts `manual`, whose handler the test then plays. */
  async function manual(start) {
    const [[job], response] = await Promise.all([once(jobs, 'job'), start()])
    return { ...job, response }
  }
  const streamOf = (path, options) => manual(() => served.stream('POST', path, options))
  const pendingCall = (path, headers) => manual(() => served.open('POST', path, { headers }))

  before(async () => {
    const providing = (api) => {
      app = api.app
      providers = new Providers(api.node, { secrets: () => [SECRET], log() {}, folder: served.team.folder })
      return providingRoutes(providers)(api)
    }
    await served.start(SETTINGS, { modules: [providing] })
    worker = await served.team.create({ name: 'worker', tags: { zone: '1' } })
    worker.provide('count', () => ++runs)
    worker.provide('trace', (_input, ctx) => ctx.traceId)
    worker.provide('throw', ({ code, ...options }) => {
      throw new ReachError(code, 'As asked.', { final: true, ...options })
    })
    worker.provide('manual', (_input, ctx) => new Promise((finish, fail) => jobs.emit('job', { ctx, finish, fail })))
    const about = { description: 'Checks an invoice', version: '1.4.0', input: { type: 'object' } }
    worker.provide('invoice.verify', about, (input) => input)
    await eventually(() => finds(served.node, 'invoice.verify'))
  })
  after(async () => {
    providers.close()
    await served.remove()
  })

  describe('calls', () => {
    it('give the output, or a status that follows the outcome', async () => {
      assert.deepEqual((await served.post('/v1/call/invoice.verify', { id: 1 })).body, { id: 1 })
      assertProblem(await served.post('/v1/call/invoice.verify', 1), 422, 'INVALID_INPUT')
      assertProblem(await served.post('/v1/call/nobody?waitForProvider=false'), 404, 'NO_PROVIDER')
      assertProblem(await served.post('/v1/call/throw', { code: 'BUSY', outcome: 'unknown' }), 502, 'BUSY')
      const failed = await served.post('/v1/call/throw', { code: 'NO_SUCH_TASK', details: { id: 7 } })
      assertProblem(failed, 500, 'NO_SUCH_TASK', /As asked/)
      assert.deepEqual([failed.body.outcome, failed.body.details, failed.body.final], ['failed', { id: 7 }, true])
      const { response, ctx, finish } = await manual(() => served.post('/v1/call/manual?timeoutMs=500'))
      assertProblem(response, 504, 'DEADLINE')
      assert.equal(response.body.traceId, ctx.traceId)
      finish()
    })

    it("take the library's options from the query", async () => {
      const call = (query) => served.post(`/v1/call/invoice.verify?waitForProvider=0&${query}`, {})
      const fitting = ['version=1', 'version=%5E1.2', 'tags.zone=1', 'tags={"zone":"1"}', 'to=worker', 'prefer=cheap']
      for (const query of [...fitting, 'backoff.initialMs=5&attempts=1&priority=high&affinity=7&delayMs=1'])
        assert.equal((await call(query)).status, 200, query)
      for (const query of ['version=2', 'tags.zone=2', 'to=nobody'])
        assertProblem(await call(query), 404, 'NO_PROVIDER')
      for (const query of ['fallback=count', 'fallback=none&fallback=count', 'fallback=["none","count"]'])
        assert.equal((await served.post(`/v1/call/nobody?${query}`)).body, runs)
    })

    it('go by intent, as tasks and explanations do', async () => {
      const intent = 'intent=check+this+invoice&version=1'
      for (const path of [`/v1/call?${intent}`, `/v1/send?${intent}&waitMs=20000`])
        assert.deepEqual((await served.post(path, { id: 2 })).body, { id: 2 })
      assert.equal((await served.get(`/v1/explain?${intent}`)).body.capability, 'invoice.verify')
      assertProblem(await served.post('/v1/call?intent=bake+bread&waitForProvider=0'), 404, 'NO_PROVIDER')
    })

    it("pass a partner's name on whole", async () => {
      for (const name of ['acme/count', 'acme%2Fcount'])
        assert.match((await served.post(`/v1/call/${name}?waitForProvider=0`)).body.detail, /"acme\/count"/)
    })

    it('run once for an Idempotency-Key, however it is written', async () => {
      const { body: first } = await served.post('/v1/call/count', 1, { 'idempotency-key': '17' })
      assert.equal((await served.post('/v1/call/count', 1, { 'idempotency-key': '"17"' })).body, first)
      assert.equal((await served.post('/v1/call/count?key=17', 1)).body, first)
      assert.equal(await served.node.call('count', 1, { key: '17' }), first)
      assertProblem(await served.post('/v1/call/count', 2, { 'idempotency-key': '17' }), 409, 'KEY_CONFLICT')
      assertProblem(await served.post('/v1/call/count?key=18', 1, { 'idempotency-key': '17' }), 400, 'INVALID_OPTION')
      assertProblem(await served.post('/v1/notify/count', 1, { 'idempotency-key': '17' }), 400, 'INVALID_OPTION')
      assert.equal(runs, first)
    })

    it('join the trace of a sound traceparent, as tasks do', async () => {
      const traceOf = async (path, traceparent) => (await served.post(path, null, { traceparent })).body
      for (const path of ['/v1/call/trace', '/v1/send/trace?waitMs=20000'])
        assert.equal(await traceOf(path, `00-${TRACE}-00f067aa0ba902b7-01`), TRACE)
      assert.equal(await traceOf('/v1/call/trace', `01-${TRACE}-00f067aa0ba902b7-01-more`), TRACE)
      for (const wrong of [`00-${TRACE}-${'0'.repeat(16)}-01`, `ff-${TRACE}-00f067aa0ba902b7-01`, 'junk'])
        assert.match(await traceOf('/v1/call/trace', wrong), new RegExp(`^(?!${TRACE})[0-9a-f]{32}$`))
    })

    it("carry on a parent's trace and cancellation", async () => {
      let nested
      served.node.provide('outer', async (_input, { parent }) => {
        await (nested = served.post('/v1/call/manual', null, { 'reach-parent': parent }))
      })
      const stop = new AbortController()
      const { ctx, finish } = await manual(() => {
        served.node.call('outer', null, { traceId: TRACE, signal: stop.signal }).catch(() => {})
      })
      stop.abort()
      await untilAborted(ctx.signal)
      assert.deepEqual([ctx.traceId, (await nested).body.code], [TRACE, 'CANCELED'])
      finish()
    })

    it('are canceled when the client goes away, unless it has a key to come back with', async () => {
      const keyed = await pendingCall('/v1/call/manual', { 'idempotency-key': 'away' })
      const plain = await pendingCall('/v1/call/manual')
      keyed.response.destroy()
      plain.response.destroy()
      await untilAborted(plain.ctx.signal)
      assert.equal(keyed.ctx.signal.aborted, false)
      for (const { finish } of [keyed, plain]) finish('late')
      assert.equal((await served.post('/v1/call/manual', undefined, { 'idempotency-key': 'away' })).body, 'late')
    })

    it('go to every agent, or are not waited for', async () => {
      served.node.provide('both', () => Promise.reject(new ReachError('NO', 'No.', { final: true })))
      worker.provide('both', (_input, ctx) => ctx.progress('half'))
      await eventually(async () => (await served.node.find('both'))[0]?.providers.length === 2)
      const { body } = await served.post('/v1/call-all/both')
      assert.deepEqual([body[0].error.code, body[1]], ['NO', { agent: 'worker', ok: true, result: null }])
      const [, progress, [ending]] = await (await served.stream('POST', '/v1/call-all/both')).rest()
      assert.deepEqual([progress, ending], [['progress', { agent: 'worker', update: 'half' }], 'result'])
      const { response, finish } = await manual(() => served.post('/v1/notify/manual'))
      assert.equal(response.status, 204)
      finish()
    })
  })

  describe("a call's stream", () => {
    it('gives progress and questions, takes answers, and ends in the result', async () => {
      const { ctx, finish, response: stream } = await streamOf('/v1/call/manual')
      assert.equal((await stream.next()).event, 'start')
      await ctx.progress('one\n\nevent: result')
      assert.equal((await stream.next()).data, 'one\n\nevent: result')
      const answers = Promise.all([ctx.ask('a?'), ctx.ask('b?')])
      const [a, b] = [(await stream.next()).data, (await stream.next()).data]
      assert.deepEqual([a.question, (await served.post(b.url, 'B')).status], ['a?', 204])
      assertProblem(await served.post(b.url, 'again'), 409, 'NO_QUESTION')
      await served.post(a.url, 'A')
      finish(await answers)
      assert.deepEqual(await stream.rest(), [['result', ['A', 'B']]])
    })

    it('resumes with no gap and no second run, by either route', async () => {
      const { ctx, finish, response: first } = await streamOf('/v1/call/manual?resumeMs=60000')
      const { url } = (await first.next()).data
      for (const update of [1, 2]) await ctx.progress(update)
      const { id: after } = await first.next()
      first.leave()
      await ctx.progress(3)
      const second = await served.stream('POST', '/v1/call/manual', { after })
      const [two, three] = [await second.next(), await second.next()]
      assert.deepEqual([two.data, three.data], [2, 3])
      second.leave()
      finish('end')
      const last = await (await served.stream('GET', url, { after: three.id })).next()
      assert.deepEqual([last.event, last.data], ['result', 'end'])
      assert.equal((await served.get(url, { 'last-event-id': last.id })).status, 204)
    })

    it('cancels the call if nobody resumes it, or on request', async () => {
      const left = await streamOf('/v1/call/manual?resumeMs=0')
      const { id } = await left.response.next()
      left.response.leave()
      await untilAborted(left.ctx.signal)
      const again = await served.post('/v1/call/manual', null, { 'last-event-id': id })
      assertProblem(again, 410, 'STREAM_GONE')
      assert.equal(again.body.outcome, 'unknown')

      const { ctx, finish, response: stream } = await streamOf('/v1/call/manual?ask=false')
      await assert.rejects(ctx.ask('anyone?'), { code: 'NO_ANSWER' })
      await served.post(`${(await stream.next()).data.url}/cancel`)
      const [[event, { code }]] = await stream.rest()
      assert.deepEqual([event, code], ['error', 'CANCELED'])
      await untilAborted(ctx.signal)
      for (const end of [finish, left.finish]) end()
    })

    it('is not begun for a call that is refused at once', async () => {
      assertProblem(await served.post('/v1/call/no%20name', 1, { accept: 'text/event-stream' }), 400, 'INVALID_OPTION')
    })

    it('slows the handler to its reader, and keeps only so much to resume from', async () => {
      const { ctx, finish, response: stream } = await streamOf('/v1/call/manual')
      const start = await stream.next()
      const update = 'x'.repeat(2 ** 18)
      let sent = 0
      const sending = (async () => {
        for (; sent < 80; sent++) await ctx.progress(update)
      })()
      // Each round trip through both nodes lets more updates through, if anything does.
      for (let before = -1, still = 0; still < 10; still = sent === before ? still + 1 : 0) {
        before = sent
        await served.post('/v1/call/trace')
      }
      assert.ok(sent < 80, `${sent} updates were taken with nobody reading`)
      for (let read = 0; read < 80; read++) assert.equal((await stream.next()).data.length, update.length)
      await sending
      assertProblem(await served.get(start.data.url, { 'last-event-id': start.id }), 410, 'STREAM_GONE')
      finish()
    })
  })

  describe('tasks', () => {
    it('give the output if it comes in time, and otherwise a URL to poll', async () => {
      assert.deepEqual((await served.post('/v1/send/invoice.verify', { a: 1 }, { prefer: 'wait=20' })).body, { a: 1 })
      const { response, finish } = await manual(() => served.post('/v1/send/manual?waitMs=20'))
      const { id, url } = response.body
      assert.deepEqual([response.status, response.headers.location, url], [202, url, `/v1/tasks/${id}`])
      assert.match((await served.get(`${url}?until=accepted&waitMs=20000`)).body.state, /accepted|running/)
      assert.equal((await served.get(`${url}/result`)).status, 202)
      const polls = [served.get(`${url}?waitMs=20000`), served.get(`${url}/result?waitMs=20000`)]
      finish('done')
      const [{ body: task }, { body: result }] = await Promise.all(polls)
      assert.deepEqual([task.state, task.result, result], ['done', 'done', 'done'])
      assert.ok((await served.get('/v1/tasks?state=done&capability=manual')).body.some((listed) => listed.url === url))
      assert.deepEqual(
        (await served.get('/v1/tasks?to=sidecar&limit=1')).body,
        (await served.get('/v1/tasks?limit=1')).body
      )
      assertProblem(await served.get(`/v1/tasks/${id.slice(0, 8).padEnd(32, '0')}`), 404, 'NO_SUCH_TASK')
      assertProblem(await served.get('/v1/tasks/nonsense/events'), 400, 'INVALID_OPTION')
    })

    it('stream from the first event or from any other, and go on without their reader', async () => {
      const { ctx, finish, response: first } = await streamOf('/v1/send/manual')
      const { url } = (await first.next()).data
      await ctx.progress(1)
      const { id: after } = await first.next()
      first.leave()
      await ctx.progress(2)
      const answer = ctx.ask('go on?')
      const second = await served.stream('POST', '/v1/send/manual', { after })
      const [two, asked] = [await second.next(), await second.next()]
      assert.deepEqual([two.data, asked.event, asked.data.question], [2, 'ask', 'go on?'])
      assert.equal((await served.post(asked.data.url, 'yes')).status, 204)
      assertProblem(await served.post(asked.data.url, 'no'), 409, 'NO_QUESTION')
      finish(await answer)
      const last = await second.next()
      const [, ...all] = await (await served.stream('GET', `${url}/events`)).rest()
      assert.deepEqual(all.flat(), ['progress', 1, 'progress', 2, 'result', 'yes'])
      assert.equal((await served.get(`${url}/events`, { 'last-event-id': last.id })).status, 204)
    })

    it('can be canceled', async () => {
      const { url } = (await served.post('/v1/send/nobody')).body
      assert.equal((await served.post(`${url}/cancel`)).body.state, 'canceled')
      assertProblem(await served.get(`${url}/result`), 409, 'CANCELED')
    })

    it('become dead letters, to inspect, replay and discard', async () => {
      const input = { code: 'LOST', outcome: 'unknown', details: [1] }
      const sent = await served.post('/v1/send/throw?waitMs=20000', input)
      assertProblem(sent, 502, 'LOST')
      const { id, problem } = (await served.get(sent.headers.location)).body
      assert.deepEqual(problem, sent.body)
      assert.deepEqual(
        (await served.get('/v1/dead?capability=throw')).body.map((letter) => letter.id),
        [id]
      )
      assert.deepEqual((await served.get(`/v1/dead/${id}`)).body.input, input)
      assertProblem(await served.post(`/v1/dead/${id}/replay`), 400, 'INVALID_OPTION', /force/)
      const { url } = (await served.post(`/v1/dead/${id}/replay?force=true`)).body
      assert.equal((await served.get(`${url}?waitMs=20000`)).body.state, 'dead')
      assert.equal((await served.request('DELETE', `/v1/dead/${id}`)).status, 204)
      assertProblem(await served.get(`/v1/dead/${id}`), 404, 'NO_SUCH_TASK')
    })
  })

  describe('events', () => {
    const subscribers = async (node, name) => (await node.findEvents(name))[0]?.subscribers.length ?? 0

    it('reach a subscriber across a break, and tell it of a gap', async () => {
      const path = '/v1/events/paid?resumeMs=60000&schema={"type":"number"}'
      const first = await served.stream('GET', path)
      await first.next()
      await eventually(() => subscribers(worker, 'paid'))
      for (const value of ['unfit', 1, 2]) worker.publish('paid', value)
      const { id: after, data } = await first.next()
      assert.deepEqual([data.event, data.value, data.caller.agent], ['paid', 1, 'worker'])
      first.leave()
      worker.publish('paid', 3)
      const second = await served.stream('GET', path, { after })
      assert.deepEqual([(await second.next()).data.value, (await second.next()).data.value], [2, 3])
      assert.equal((await served.post('/v1/events/paid', 4)).status, 204)
      assert.equal((await second.next()).data.caller.agent, 'sidecar')

      const late = await served.stream('GET', '/v1/events/late?resumeMs=0', { after: 'forgotten.5' })
      assert.deepEqual([(await late.next()).event, await subscribers(served.node, 'late')], ['gap', 1])
      late.leave()
      await eventually(async () => (await subscribers(served.node, 'late')) === 0)
    })

    it('can be declared, and a wrong declaration leaves the last in force', async () => {
      const declare = (schema) => served.request('PUT', '/v1/events/sold', { body: { description: 'A sale', schema } })
      await declare({ type: 'string' })
      await declare({ type: 'number' })
      assertProblem(await declare({ type: 'nonsense' }), 400, 'INVALID_OPTION')
      assertProblem(await served.post('/v1/events/sold', 'text'), 422, 'INVALID_INPUT')
      assert.equal((await served.get('/v1/events?q=sale')).body[0].name, 'sold')
      await served.request('DELETE', '/v1/events/sold')
      assert.deepEqual((await served.get('/v1/events?q=sale')).body, [])
    })
  })

  it('finds and explains', async () => {
    assert.equal((await served.get('/v1/node')).body.id, served.node.id)
    assert.equal((await served.get('/v1/capabilities?q=invoice&limit=1')).body[0].name, 'invoice.verify')
    const { candidates, leftOut } = (await served.get('/v1/explain/invoice.verify?version=2')).body
    assert.deepEqual([candidates, leftOut[0].constraint], [[], 'version'])
    const query = 'fallback=invoice.verify&tags.zone=1&minSuccessRate=0.5&prefer=fast'
    const [{ agent, share, parts }] = (await served.get(`/v1/explain/nobody?${query}`)).body.candidates
    assert.deepEqual([agent, share, parts.weight], ['worker', 1, 1])
    const operated = await served.post('/v1/operator/explain', { intent: 'check this invoice', tags: { zone: '2' } })
    assert.equal(operated.body.leftOut[0].constraint, 'tags')
  })

  it('leaves it to the built-ins who may operate', async () => {
    assert.deepEqual(
      (await served.get('/v1/peers')).body.peers.map(({ agent }) => agent),
      ['worker']
    )
    assert.deepEqual((await served.post('/v1/operator/tasks.list', { capability: 'unsent' })).body, [])
    assertProblem(await served.get('/v1/status?to=worker'), 403, 'DENIED', /operator/)
  })

  describe('the OpenAPI document', () => {
    let document, operations
    before(async () => {
      document = (await served.get('/openapi.json')).body
      operations = Object.entries(document.paths).flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method: method.toUpperCase() }))
      )
    })

    it('is valid', async () => {
      assert.deepEqual(await new Validator().validate(structuredClone(document)), { valid: true })
      assert.equal(new Set(operations.map(({ operationId }) => operationId)).size, operations.length)
    })

    it('lists the routes that are served, each behind the token unless it says otherwise', async () => {
      assert.equal(app.printRoutes().match(/GET|POST|PUT|DELETE/g).length, operations.length)
      for (const { method, path, security, responses } of operations.filter(({ responses }) => !responses[101])) {
        const sample = path.replaceAll(/\{\w+\}/g, 'x')
        assert.match((await served.request('PATCH', sample)).headers.allow, new RegExp(method), path)
        const { status } = await served.request(method, sample, { headers: { authorization: '' } })
        assert.ok(security ? responses[status] : status === 401, path)
      }
    })

    it('has each option of the library that a query can hold', () => {
      const { parameters } = document.paths['/v1/call/{capability}'].post
      const missing = Object.keys(callOptionsSchemas.call.shape).filter(
        (name) => !parameters.some((it) => it.name === name)
      )
      assert.deepEqual(missing.toSorted(), ['onAsk', 'onProgress', 'onRestart', 'signal'])
    })

    it('describes every response that these tests have had', () => {
      const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(document, 'api')
      const patternOf = (path) =>
        new RegExp(`^${path.replace(/\{(capability|event)\}/, '.+').replaceAll(/\{\w+\}/g, '[^/]+')}$`)
      for (const [method, url, status, body] of served.seen.filter(([method]) => method !== 'PATCH')) {
        const { path, responses } = operations.find(
          (it) => it.method === method && patternOf(it.path).test(url.split('?')[0])
        )
        assert.ok(status >= 400 || responses[status], `${method} ${url} gave ${status}`)
        if (body === undefined) continue
        const steps = [
          'paths',
          path,
          method.toLowerCase(),
          'responses',
          String(status),
          'content',
          'application/json',
          'schema'
        ]
        const pointer =
          status >= 400 ? 'components/schemas/Problem' : steps.map((step) => step.replaceAll('/', '~1')).join('/')
        assert.ok(ajv.validate(`api#/${encodeURI(pointer)}`, body), `${method} ${url}: ${ajv.errorsText()}`)
      }
    })
  })
})
