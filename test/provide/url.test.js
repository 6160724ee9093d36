import assert from 'node:assert/strict'
import { createHmac } from 'node:crypto'
import { once } from 'node:events'
import { eventually } from '../helpers/real-team.js'
import { deferred, SECRET, Sidecar } from './sidecar.js'

const NDJSON = { 'content-type': 'application/x-ndjson' }
const line = (message) => `${JSON.stringify(message)}\n`

describe("posts to an agent's URL", () => {
  const sidecar = new Sidecar()
  let made = 0
  before(() => sidecar.start())
  after(() => sidecar.stop())

  async function agent(handle, settings) {
    const name = `url${++made}`
    const server = await sidecar.serve(handle)
    sidecar.apply({ [name]: { url: server.url, ...settings } })
    return { name, ...server, call: (input, options) => sidecar.call(name, input, options) }
  }

  it('signs the job as Standard Webhooks, and carries large integers and bytes both ways', async () => {
    let seen
    const { name, call } = await agent(
      (job, response, request) => {
        seen = { job, ...request, headers: request.headers }
        response.end('{"n": 9007199254740993, "b": {"$bytes": "aGk="}}')
      },
      { headers: { 'x-key': 'k', 'Content-Type': 'application/vnd.api+json' } }
    )
    assert.deepEqual(await call(2n ** 64n - 1n), { n: 9007199254740993n, b: new Uint8Array([104, 105]) })
    const { job, headers, text } = seen
    assert.match(text, /"input":18446744073709551615,/)
    assert.deepEqual([job.type, job.capability, job.caller.agent, headers['x-key']], ['job', name, 'caller', 'k'])
    assert.equal(headers['content-type'], 'application/vnd.api+json')
    const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${text}`
    const signature = createHmac('sha256', Buffer.from(SECRET.slice(6), 'base64'))
      .update(signed)
      .digest('base64')
    assert.equal(headers['webhook-signature'], `v1,${signature}`)
  })

  it('posts the bare input to a service that knows nothing of jobs, and reads by content type', async () => {
    const { call } = await agent(({ type, body }, response) => response.setHeader('content-type', type).end(body), {
      body: 'input'
    })
    assert.equal(await call({ type: 'text/plain; charset=utf-8', body: '12 é' }), '12 é')
    assert.deepEqual(await call({ type: 'application/octet-stream', body: 'a' }), new Uint8Array([97]))
    assert.equal(await call({ type: 'application/json', body: '' }), null)
    await assert.rejects(call({ type: 'text/html', body: '<p>' }), { code: 'INVALID_OUTPUT' })
  })

  it('reads an outcome from each status, and runs nothing twice', async () => {
    let runs = 0
    const { call } = await agent(({ input: [status, body] }, response) => {
      runs++
      response.writeHead(status, { location: '/elsewhere' }).end(body)
    })
    const own = { type: 'error', code: 'NO_INVOICE', message: 'None.', final: true, details: [7], outcome: null }
    const cases = [
      [[404, JSON.stringify(own)], { code: 'NO_INVOICE', message: 'None.', final: true, details: [7] }],
      [[422, 'no id'], { code: 'INVALID_INPUT', outcome: 'failed', message: /422: no id/ }],
      [[500, '<html>stack'], { code: 'HANDLER_FAILED', outcome: 'failed', message: /status 500\.$/ }],
      // The problem of a nested call says nothing of the agent's own work.
      [[500, '{"type": "about:blank", "code": "BUSY", "outcome": "not-run"}'], { outcome: 'failed' }],
      [[307, ''], { outcome: 'failed', details: { status: 307 } }],
      [[502, ''], { outcome: 'unknown' }],
      [[503, ''], { outcome: 'unknown' }]
    ]
    for (const [input, error] of cases) await assert.rejects(call(input), error)
    assert.equal(runs, cases.length)
  })

  it('comes back after a 429 without spending an attempt', async () => {
    const statuses = [429, 503, 200]
    const { call } = await agent((job, response) =>
      response.writeHead(statuses.shift(), { 'retry-after': '0' }).end(String(job.attempt))
    )
    assert.equal(await call(null, { attempts: 1 }), 1)
    assert.deepEqual(statuses, [])
  })

  it('streams progress, and posts the answer to a question', async () => {
    let open
    const { call } = await agent((message, response) => {
      if (message.type === 'answer') {
        response.end()
        return open.end(JSON.stringify({ type: 'result', value: [message.ref, message.value] }))
      }
      open = response.writeHead(200, NDJSON)
      open.write(`${line({ type: 'progress', value: 1 })}\r\n{"type": "prog`)
      open.write(`ress", "value": 2}\r\n${line({ type: 'ask', ref: 'q', value: 20 })}`)
    })
    const updates = []
    assert.deepEqual(await call(null, { onProgress: (n) => updates.push(n), onAsk: (n) => n + 1 }), ['q', 21])
    assert.deepEqual(updates, [1, 2])
  })

  it("blocks the agent's writes while the caller does not read", async () => {
    const [total, update] = [400, line({ type: 'progress', value: 'x'.repeat(100_000) })]
    let written = 0
    const { call } = await agent(async (_job, response) => {
      response.writeHead(200, NDJSON)
      for (; written < total && !response.destroyed; written++)
        if (!response.write(update)) await once(response, 'drain')
    })
    const stop = new AbortController()
    const calling = call(null, { signal: stop.signal, onProgress: () => deferred().promise })
    let [before, still] = [0, 0]
    await eventually(() => {
      still = written > 0 && written === before ? still + 1 : 0
      before = written
      return still === 10
    })
    assert.ok(written < total / 2, `${written} updates were written`)
    stop.abort()
    await assert.rejects(calling, { code: 'CANCELED' })
  })

  it('says unknown when the agent dies with the job, on a kept connection too', async () => {
    let runs = 0
    const { call } = await agent(({ input }, response) => {
      if (input === 'live') return response.end()
      runs++
      if (input === 'after its headers') return response.socket.end('HTTP/1.0 200 OK\r\n\r\n')
      if (input === 'at once') return response.destroy()
      response.writeHead(200, input === 'mid-stream' ? NDJSON : {}).write('{"type": "res', () => response.destroy())
    })
    for (const input of ['at once', 'after its headers', 'mid-body', 'mid-stream']) {
      await call('live')
      await assert.rejects(call(input), { code: 'UNREACHABLE', outcome: 'unknown' })
    }
    assert.equal(runs, 4)
  })

  it('stops keeping connections to a server that closes them unannounced', async () => {
    const { call } = await agent((_job, response, { socket }) => response.end('1', () => socket.destroy()))
    const outcomes = []
    for (let n = 0; n < 30; n++) outcomes.push(await call().catch(({ outcome }) => outcome))
    // The second may meet the first close, and then nobody can tell whether it ran.
    assert.deepEqual(outcomes.slice(2), Array(28).fill(1))
  })

  it('reroutes a call and a task that never reached the agent, and is ready again when it is back', async () => {
    const { name, call, stop, port } = await agent((_job, response) => response.end('"agent"'), { weight: 1000 })
    const spare = sidecar.caller.provide(name, { weight: 0.001 }, () => 'spare')
    await eventually(async () => (await call()) === 'agent')
    await stop()
    const task = await sidecar.caller.send(name, null, { attempts: 1 })
    assert.deepEqual(await Promise.all([call(null, { attempts: 1 }), task.result()]), ['spare', 'spare'])
    spare.withdraw()
    await sidecar.untilRefused(name, /ECONNREFUSED/)
    assert.equal(sidecar.providers.isReady, false)
    await sidecar.serve((_job, response) => response.end('"back"'), port)
    assert.equal(await call(), 'back')
  })

  it('gives no work until the health URL passes', async () => {
    let [isHealthy, checks] = [false, 0]
    const health = await sidecar.serve((_body, response) => response.writeHead(++checks && isHealthy ? 200 : 503).end())
    const { call } = await agent((_job, response) => response.end(String(isHealthy)), {
      health: health.url,
      healthEvery: '10ms'
    })
    const calling = call()
    await eventually(() => checks > 3)
    assert.equal((await fetch(`${sidecar.http.url}/readyz`)).status, 503)
    isHealthy = true
    assert.equal(await calling, true)
    assert.equal((await fetch(`${sidecar.http.url}/readyz`)).status, 200)
  })

  it('posts nothing unsigned', async () => {
    let runs = 0
    const { name, call } = await agent((_job, response) => response.end(String(++runs)))
    await call()
    sidecar.secrets = []
    await sidecar.untilRefused(name, /no webhook secret/)
    sidecar.secrets = [SECRET]
    assert.equal(await call(), 2)
  })

  it('closes the connection when the caller cancels', async () => {
    const [stop, closed] = [new AbortController(), deferred()]
    const { call } = await agent((_job, response) => {
      response.on('close', closed.resolve)
      stop.abort()
    })
    await assert.rejects(call(null, { signal: stop.signal }), { code: 'CANCELED', outcome: 'unknown' })
    await closed.promise
  })

  it('finishes work at the old URL after a reload, and keeps the old configuration if the new is unsound', async () => {
    const started = deferred()
    const { name, call } = await agent((_job, response) => started.resolve(response), { description: 'Old' })
    const first = call()
    const held = await started.promise
    const { url } = await sidecar.serve((_job, response) => response.end('"new"'))
    sidecar.apply({ [name]: { url } })
    assert.throws(() => sidecar.apply({ other: { url }, bad: { url, input: { type: 'strng' } } }), /unsound input/)
    assert.equal(await call(), 'new')
    await eventually(async () => (await sidecar.offer(name))?.description === '' && !(await sidecar.offer('other')))
    sidecar.apply({})
    held.end('"old"')
    assert.equal(await first, 'old')
  })

  it('posts events in order, follows a change of URL, and logs a failure once', async () => {
    const heard = []
    const first = await sidecar.serve(({ type, event, value, caller }, response, { headers }) => {
      heard.push([type, event, value, caller.agent, 'webhook-signature' in headers].join())
      response.end()
    })
    const failing = await sidecar.serve(({ value }, response) => response.writeHead(500).end(String(heard.push(value))))
    sidecar.apply({}, [{ event: 'paid', url: first.url }])
    await eventually(async () => (await sidecar.caller.findEvents('paid')).length > 0)
    for (const n of [1, 2]) sidecar.caller.publish('paid', n)
    await eventually(() => heard.length === 2)
    sidecar.apply({}, [{ event: 'paid', url: failing.url }])
    for (const n of [3, 4, 5]) sidecar.caller.publish('paid', n)
    await eventually(() => heard.length === 5)
    assert.deepEqual(heard, ['event,paid,1,caller,true', 'event,paid,2,caller,true', 3, 4, 5])
    assert.equal(sidecar.logged.filter((text) => /paid.*status 500/.test(text)).length, 1)
  })
})
