import assert from 'node:assert/strict'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'
import { eventually } from '../helpers/real-team.js'
import { AUTHORIZED, Sidecar } from './sidecar.js'

describe('an agent that polls', () => {
  const sidecar = new Sidecar()
  before(() => sidecar.start())
  after(() => sidecar.stop())

  const poll = async (capabilities) => (await (await sidecar.post('/v1/work', { capabilities })).json()).job
  const report = (job, message) => sidecar.post(`/v1/jobs/${job}`, message)

  async function take(job) {
    const life = new AbortController()
    const { body } = await sidecar.post(`/v1/jobs/${job}/take`, undefined, { signal: life.signal })
    const lines = createInterface(Readable.fromWeb(body))
      .on('error', () => {})
      [Symbol.asyncIterator]()
    const next = async () => JSON.parse((await lines.next()).value ?? 'null')
    return { ...(await next()), next, die: () => life.abort() }
  }

  it('declares a capability, gives progress, asks, and answers', async () => {
    const updates = []
    const calling = sidecar.call('add', 1, { onProgress: (n) => updates.push(n), onAsk: (n) => n + 1 })
    const { job, input, caller, next } = await take(await poll({ add: { description: 'Adds' }, other: null }))
    assert.deepEqual([input, caller.agent, (await sidecar.offer('add')).description], [1, 'caller', 'Adds'])
    assert.equal((await (await report(job, { type: 'progress', value: 'a' })).json()).type, 'read')
    const { value } = await (await report(job, { type: 'ask', value: 2 })).json()
    assert.equal((await report(job, { type: 'reslt', value })).status, 400)
    assert.equal((await report(job, { type: 'result', value })).status, 204)
    assert.deepEqual([await calling, updates, await next()], [3, ['a'], null])
    assert.equal((await report(job, { type: 'result', value: 'again' })).status, 410)
  })

  it('gets integers beyond 2^53 through a schema of 64-bit integers, unchanged', async () => {
    const schema = '{"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 9223372036854775807}}'
    const body = `{"capabilities": {"ids": {"input": ${schema}, "output": ${schema}}}}`
    const calling = sidecar.call('ids', [2n ** 60n + 1n])
    const { job } = await (await sidecar.post('/v1/work', undefined, { body })).json()
    assert.match(await (await sidecar.post(`/v1/jobs/${job}/take?hold=false`)).text(), /"input":\[1152921504606846977]/)
    await sidecar.post(`/v1/jobs/${job}`, undefined, { body: '{"type": "result", "value": [9007199254740993]}' })
    assert.deepEqual(await calling, [2n ** 53n + 1n])
    await assert.rejects(sidecar.call('ids', [2n ** 60n, 2n ** 64n]), { message: /input\[1\]: must be <=/ })
  })

  it('lets a job be taken once, and not be answered before that', async () => {
    const calling = sidecar.call('once', 'in')
    const offer = await (await sidecar.post('/v1/work', { capabilities: ['once'] })).json()
    assert.deepEqual(Object.keys(offer), ['job', 'capability'])
    assert.equal((await report(offer.job, { type: 'result' })).status, 410)
    const path = `/v1/jobs/${offer.job}/take?hold=false`
    const takes = await Promise.all([sidecar.post(path), sidecar.post(path)])
    assert.deepEqual(takes.map(({ status }) => status).sort(), [200, 410])
    await report(offer.job, { type: 'result', value: (await takes.find(({ ok }) => ok).json()).input })
    assert.equal(await calling, 'in')
  })

  it('says unknown when it takes a job and dies, and does not hand that job out again', async () => {
    const task = await sidecar.caller.send('pay', 'first')
    const { die } = await take(await poll(['pay']))
    die()
    await assert.rejects(task.result(), { code: 'UNREACHABLE', outcome: 'unknown' })
    const calling = sidecar.call('pay', 'second')
    const { job, input } = await take(await poll(['pay']))
    await report(job, { type: 'result', value: input })
    assert.equal(await calling, 'second')
  })

  it('hears of a cancellation on the held response, and in the reply to its progress', async () => {
    const stop = new AbortController()
    const calling = assert.rejects(sidecar.call('long', null, { signal: stop.signal }), { code: 'CANCELED' })
    const { job, next } = await take(await poll(['long']))
    stop.abort()
    await calling
    assert.equal((await next()).type, 'cancel')
    assert.equal((await (await report(job, { type: 'progress' })).json()).code, 'CANCELED')
    await report(job, { type: 'error', message: 'Stopped.' })
  })

  it('runs as many jobs at once as it has threads', async () => {
    const polls = [poll(['wide']), poll(['wide']), poll(['wide'])]
    await eventually(async () => (await sidecar.offer('wide'))?.concurrency === 3)
    const calls = [1, 2, 3].map((n) => sidecar.call('wide', n))
    const jobs = await Promise.all(polls.map(async (polling) => take(await polling)))
    for (const { job, input } of jobs) await report(job, { type: 'result', value: -input })
    assert.deepEqual(await Promise.all(calls), [-1, -2, -3])
  })

  it('is told what is wrong with a poll', async () => {
    for (const [body, reason] of [
      [{ capabilities: [] }, /at least one/],
      [{ capabilities: { x: { command: ['true'] } } }, /command/],
      [{ capabilities: { x: { concurrency: 0 } } }, /x\.concurrency/],
      [{ capabilities: { x: { input: { type: 'strng' } } } }, /unsound input schema/]
    ]) {
      const response = await sidecar.post('/v1/work', body)
      assert.equal(response.status, 400)
      assert.match((await response.json()).detail, reason)
    }
  })

  it('is described in the OpenAPI document', async () => {
    const { paths } = await (await fetch(`${sidecar.http.url}/openapi.json`, { headers: AUTHORIZED })).json()
    for (const path of ['/v1/work', '/v1/jobs/{job}/take', '/v1/jobs/{job}', '/v1/agent']) assert.ok(paths[path], path)
  })

  // These share one wait for the sidecar's timers.
  describe('as time passes', () => {
    let lost, slow, waiting

    before(async () => {
      slow = { calling: sidecar.call('slow') }
      slow.job = (await take(await poll(['slow', 'starved']))).job
      const spare = sidecar.caller.provide('starved', { ready: false }, () => 'spare')
      await eventually(() => sidecar.offer('starved'))
      const stop = sidecar.node.observe(({ type, capability }) => {
        if (type === 'job.started' && capability === 'starved') spare.setReady(true)
      })
      waiting = (await sidecar.caller.send('starved', null, { attempts: 1 })).result().finally(stop)
      lost = { calling: sidecar.call('lost', 'in', { attempts: 1 }) }
      lost.job = await poll(['lost'])
    })

    it('hands back a task for which no thread comes free', async () => assert.equal(await waiting, 'spare'))

    it('gives a job to the next poll if the response that named it was lost', async () => {
      const { job, input, attempt } = await take(await poll(['lost']))
      assert.equal((await sidecar.post(`/v1/jobs/${lost.job}/take`)).status, 410)
      await report(job, { type: 'result', value: [input, attempt] })
      assert.deepEqual(await lost.calling, ['in', 1])
    })

    it('withdraws what nobody polls for, and keeps a job whose agent has been silent all along', async () => {
      await eventually(async () => !(await sidecar.offer('wide')))
      await report(slow.job, { type: 'result', value: 'late' })
      assert.equal(await slow.calling, 'late')
    })
  })
})
