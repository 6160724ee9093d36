import assert from 'node:assert/strict'
import { a2aRoutes } from '../../dist/node/a2a/routes.js'
import { finds } from '../helpers/real-team.js'
import { eventually, Served, SETTINGS, untilAborted } from '../http/client.js'
import { deferred } from '../provide/sidecar.js'
import { all, clientOf, state, textOf } from './sdk.js'

const CARD = '.well-known/agent-card.json'
const NO_TASK = 'f'.repeat(32)

describe('the A2A endpoint, with the SDK as its client', () => {
  const served = new Served()
  const start = (listen = 0) => served.start({ ...SETTINGS, listen }, { modules: [a2aRoutes] })
  let worker
  let made = 0

  async function provide(handler, options = {}) {
    const name = `work.${++made}`
    const runs = []
    worker.provide(name, options, (input, ctx) => (runs.push(input), handler(input, ctx)))
    await eventually(() => finds(served.node, name))
    return { name, runs, ...(await clientOf(served.url, name)) }
  }

  const rpc = async (name, method, params, headers) => {
    const request = { jsonrpc: '2.0', id: 7, method, params }
    return (await served.post(`/a2a/${name}`, request, { 'a2a-version': '1.0', ...headers })).body
  }
  const reaches = (agent, id, name) => eventually(async () => (await agent.get(id)).status.state === state(name))

  before(async () => {
    await start()
    worker = await served.team.create({ name: 'worker' })
  })
  after(async () => {
    await served.remove()
    assert.deepEqual(served.warnings, [])
  })

  it('describes a capability only to a client with the token', async () => {
    const agent = await provide(() => 1, { description: 'Counts sheep.', version: '1.2.0', input: { type: 'string' } })
    const card = await agent.card()
    assert.deepEqual([card.name, card.description, card.version], [agent.name, 'Counts sheep.', '1.2.0'])
    assert.match(card.skills[0].description, /"type":"string"/)
    assert.equal((await served.get(`/a2a/${agent.name}/${CARD}`)).body.description, 'Counts sheep.')

    const open = async (name) =>
      (await served.get(`/a2a/${name}/${CARD}`, { authorization: '' })).text.replaceAll(name, 'x.y')
    assert.equal((await open(agent.name)).replace(/"tags":.*/, ''), (await open('x.y')).replace(/"tags":.*/, ''))
    assert.equal((await served.get(`/a2a/x.y/${CARD}`)).status, 404)
    assert.equal((await served.get(`/a2a/${agent.name}/${CARD}`, { authorization: 'Bearer wrong' })).status, 401)
    assert.equal((await rpc(agent.name, 'ListTasks', {}, { authorization: '' })).status, 401)
    assert.equal((await rpc(agent.name, 'ListTasks', {}, { origin: 'http://other.test' })).status, 403)
  })

  it('carries text, data and bytes, and waits for the result', async () => {
    const agent = await provide((input) => input)
    for (const part of [
      { text: 'grüß\n\n' },
      { data: { n: [1, null] }, mediaType: 'application/json' },
      { raw: 'AP8=' }
    ]) {
      const task = await agent.send([part])
      assert.deepEqual([task.status.state, task.artifacts[0].parts], [state('COMPLETED'), [part]])
      assert.match(task.status.timestamp, /^\d{4}-\d\d-\d\dT[\d:.]+Z$/)
      assert.deepEqual(
        task.history.map(({ parts, contextId }) => [parts, contextId]),
        [[[part], task.contextId]]
      )
      assert.equal((await agent.get(task.id, 0)).history, undefined)
    }
    const mixed = [{ text: 'see' }, { url: 'urn:a', filename: 'a.png' }]
    await agent.send(mixed)
    assert.deepEqual(agent.runs, ['grüß\n\n', { n: [1, null] }, Uint8Array.of(0, 255), { parts: mixed }])
  })

  it('fits text to an input that is an object', async () => {
    const input = { type: 'object', properties: { city: { type: 'string' }, days: {} }, required: ['city'] }
    const agent = await provide(() => null, { input })
    for (const text of ['Oslo', '{"city":"Rome","days":2}', '12']) await agent.send(text)
    assert.deepEqual(agent.runs, [{ city: 'Oslo' }, { city: 'Rome', days: 2 }, { city: '12' }])
    const { status, metadata } = await agent.send([{ data: { days: 1 } }])
    assert.deepEqual([status.state, metadata.reach.code], [state('REJECTED'), 'INVALID_INPUT'])
    assert.match(textOf(status.message), /city/)
  })

  it("shows a handler's failure, with its outcome", async () => {
    const agent = await provide(() => Promise.reject(new Error('out of ink')))
    const { status, metadata } = await agent.send('print')
    assert.deepEqual([status.state, metadata.reach.outcome], [state('FAILED'), 'failed'])
    assert.match(textOf(status.message), /out of ink/)
  })

  it('runs a repeated messageId once, and refuses it for another message', async () => {
    const agent = await provide((input) => input)
    const tasks = await Promise.all([1, 2, 3].map(() => agent.send('pay', { messageId: 'm' })))
    assert.equal(new Set(tasks.map(({ id, contextId }) => id + contextId)).size, 1)
    await assert.rejects(agent.send('pay twice', { messageId: 'm' }), { envelopeCode: -32602 })
    await assert.rejects(agent.send('pay', { messageId: 'm', contextId: 'another' }), { envelopeCode: -32602 })
    assert.deepEqual(agent.runs, ['pay'])
  })

  it('streams the task, then its updates, and gives each subscriber all that follows', async () => {
    const gate = deferred()
    const agent = await provide(async (_input, ctx) => {
      await ctx.progress('one')
      await gate.promise
      await ctx.progress('two')
      return 'done'
    })
    const gist = ({ task, statusUpdate, artifactUpdate }) =>
      artifactUpdate
        ? textOf(artifactUpdate.artifact)
        : (textOf((task ?? statusUpdate).status.message) ?? (task ?? statusUpdate).status.state)
    const first = agent.stream('go')
    const { task } = (await first.next()).value
    if (!task.status.message) assert.equal(gist((await first.next()).value), 'one')
    await eventually(async () => (await agent.get(task.id)).status.message)
    const [leaver, stayer] = [agent.subscribe(task.id), agent.subscribe(task.id)]
    for (const subscriber of [leaver, stayer])
      assert.equal(textOf((await subscriber.next()).value.task.status.message), 'one')
    await leaver.return()
    gate.resolve()
    const events = await all(first)
    assert.deepEqual(events.map(gist), ['two', 'done', state('COMPLETED')])
    assert.deepEqual(await all(stayer), events)
    await assert.rejects(all(agent.subscribe(task.id)), { envelopeCode: -32004 })
  })

  it('asks for input, and takes each follow-up once', async () => {
    const agent = await provide(async (_input, ctx) =>
      (await Promise.all([ctx.ask('Where?'), ctx.ask('When?')])).join()
    )
    const events = await all(agent.stream('trip', { contextId: 'mine' }))
    const { id: taskId, contextId } = events[0].task
    const { status } = events.at(-1).statusUpdate ?? events.at(-1).task
    assert.deepEqual([contextId, status.state, textOf(status.message)], ['mine', state('INPUT_REQUIRED'), 'Where?'])
    await assert.rejects(agent.send('Oslo', { taskId, contextId: 'other' }), { envelopeCode: -32602 })
    for (const _ of [1, 2]) {
      const next = await agent.send('Oslo', { taskId, messageId: 'where' })
      assert.deepEqual([next.contextId, textOf(next.status.message)], ['mine', 'When?'])
    }
    const done = await agent.send('May', { taskId })
    assert.equal(textOf(done.artifacts[0]), 'Oslo,May')
    assert.deepEqual(done.history.map(textOf), ['trip', 'Where?', 'Oslo', 'When?', 'May'])
    assert.deepEqual((await agent.get(taskId, 2)).history.map(textOf), ['When?', 'May'])
    await assert.rejects(agent.send('June', { taskId }), { envelopeCode: -32004 })
  })

  it('cancels a task, again too, but not one that has ended', async () => {
    const stopped = deferred()
    const agent = await provide((input, ctx) => input === 'quick' || untilAborted(ctx.signal).then(stopped.resolve))
    const { id } = await agent.start('slow')
    await eventually(() => agent.runs.length === 1)
    await assert.rejects(agent.send('more', { taskId: id }), { envelopeCode: -32004 })
    for (const _ of [1, 2]) assert.equal((await agent.cancel(id)).status.state, state('CANCELED'))
    await stopped.promise
    await assert.rejects(agent.cancel((await agent.send('quick')).id), { envelopeCode: -32002 })
  })

  it("lists a capability's own tasks by their last update, in pages", async () => {
    const agent = await provide((input, ctx) => (input === 'ask' ? ctx.ask('?') : input))
    const other = await provide(() => 1)
    const tick = async () => {
      const now = Date.now()
      await eventually(() => Date.now() > now)
    }
    const ids = []
    for (const text of ['ask', 'b', 'c']) {
      ids.push((await agent.send(text, { contextId: text === 'c' ? 'late' : 'early' })).id)
      await tick()
    }
    const idsOf = async (asked) => (await agent.list(asked)).tasks.map(({ id }) => ids.indexOf(id))
    assert.deepEqual(await idsOf({ status: state('INPUT_REQUIRED') }), [0])
    const { status } = await agent.send('a', { taskId: ids[0] })
    assert.deepEqual(await idsOf({ contextId: 'early' }), [0, 1])
    assert.deepEqual(await idsOf({ statusTimestampAfter: status.timestamp }), [0])

    const page = (await rpc(agent.name, 'ListTasks', { pageSize: 2 })).result
    assert.deepEqual([page.totalSize, page.tasks.map(({ id }) => ids.indexOf(id))], [3, [0, 2]])
    assert.ok(page.tasks.every((task) => !('artifacts' in task)))
    const last = (await rpc(agent.name, 'ListTasks', { pageToken: page.nextPageToken, includeArtifacts: true })).result
    assert.deepEqual([last.nextPageToken, last.tasks.map(({ artifacts }) => textOf(artifacts[0]))], ['', ['b']])
    assert.equal((await other.list()).totalSize, 0)
    await assert.rejects(other.get(ids[0]), { envelopeCode: -32001 })
  })

  it('gives each bad request the code that the specification names', async () => {
    const agent = await provide(() => 1)
    const message = { messageId: 'x', role: 'ROLE_USER', parts: [{ text: 'hi' }] }
    const pushing = ['Create', 'Get', 'Delete'].map((verb) => [`${verb}TaskPushNotificationConfig`, {}, -32003])
    for (const [method, params, code, headers] of [
      ...['GetTask', 'CancelTask', 'SubscribeToTask'].map((name) => [name, { id: NO_TASK }, -32001]),
      ['GetTask', { id: '../odd' }, -32001],
      ['SendMessage', { message: { ...message, taskId: NO_TASK } }, -32001],
      ...pushing,
      ['ListTaskPushNotificationConfigs', {}, -32003],
      ['SendMessage', { message, configuration: { taskPushNotificationConfig: { url: served.url } } }, -32003],
      ['SendMessage', { message }, -32009, { 'a2a-version': '' }],
      ['SendMessage', { message }, -32009, { 'a2a-version': '2.0' }],
      ['', {}, -32600],
      ['message/send', {}, -32601],
      ['SendMessage', {}, -32602],
      ...[{ parts: [] }, { parts: [{}] }, { messageId: '' }, { role: 'ROLE_AGENT' }, { parts: [null] }].flatMap(
        (fault) =>
          ['SendMessage', 'SendStreamingMessage'].map((name) => [name, { message: { ...message, ...fault } }, -32602])
      ),
      ['SendMessage', { message: { ...message, parts: [{ text: { not: 'text' } }] } }, -32602],
      ['SendMessage', { message: { ...message, parts: [{ raw: 'not base64!' }] } }, -32602],
      ['GetTask', { id: NO_TASK, historyLength: -1 }, -32602],
      ...[
        { pageSize: 0 },
        { pageSize: 101 },
        { pageToken: 'x' },
        { status: 'odd' },
        { statusTimestampAfter: 'May' }
      ].map((asked) => ['ListTasks', asked, -32602])
    ]) {
      assert.equal(
        (await rpc(agent.name, method, params, headers)).error?.code,
        code,
        `${method} ${JSON.stringify(params)}`
      )
    }
    const { body } = await served.request('POST', `/a2a/${agent.name}`, { raw: '{"jsonrpc":' })
    assert.deepEqual([body.id, body.error.code], [null, -32700])
    assert.deepEqual(agent.runs, [])
  })

  it('refuses work for a name that nobody provides', async () => {
    const { error } = await rpc('x.y', 'SendMessage', {
      message: { messageId: 'x', role: 'ROLE_USER', parts: [{ text: '' }] }
    })
    assert.deepEqual(error.data[0].metadata, { code: 'NO_PROVIDER', outcome: 'not-run' })
  })

  it('keeps a task, its question and its messageId through a restart', async () => {
    const gate = deferred()
    const agent = await provide(async (input, ctx) => (input === 'ask' ? ctx.ask('Sure?') : gate.promise))
    const asking = await agent.send('ask', { messageId: 'kept' })
    const working = await agent.start('work')
    await eventually(() => agent.runs.length === 2)
    await served.stop()
    await start(Number(new URL(served.url).port))

    const following = agent.subscribe(working.id)
    assert.equal((await following.next()).value.task.contextId, working.contextId)
    gate.resolve('late')
    assert.equal((await all(following)).at(-1).statusUpdate.status.state, state('COMPLETED'))
    assert.deepEqual(await agent.send('ask', { messageId: 'kept' }), asking)
    await agent.start('yes', { taskId: asking.id })
    await reaches(agent, asking.id, 'COMPLETED')
    assert.deepEqual([(await agent.list()).totalSize, agent.runs], [2, ['ask', 'work']])
  })
})
