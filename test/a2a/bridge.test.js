import assert from 'node:assert/strict'
import { a2aRoutes } from '../../dist/node/a2a/routes.js'
import { Bridges } from '../../dist/node/bridge/bridges.js'
import { bridgesSchema } from '../../dist/node/bridge/kinds.js'
import { finds } from '../helpers/real-team.js'
import { eventually, Served, SETTINGS } from '../http/client.js'
import { deferred } from '../provide/sidecar.js'
import { all, clientOf, serveAgent, state, textOf } from './sdk.js'

const never = new Promise(() => {})

async function travel(text, { begin, status, artifact, reply, isFollowUp, message }) {
  if (text === '') return reply(message.parts)
  begin()
  if (text === 'ask') return status('INPUT_REQUIRED', 'Where to?')
  if (text === 'login') return status('AUTH_REQUIRED', 'Sign in.')
  if (text === 'fail') return status('FAILED', 'No seats left.')
  if (text === 'reject') return status('REJECTED', 'Not my job.')
  status('WORKING', 'Looking.')
  if (text === 'hang') await never
  artifact(isFollowUp ? 'To ' : 'Trip: ')
  artifact(text, true)
  status('COMPLETED')
}

describe("the A2A bridge, with the SDK's server behind it", () => {
  const served = new Served()
  const hosts = []
  const logged = []
  let made = 0

  before(async () => {
    await served.start(SETTINGS, { modules: [a2aRoutes] })
    for (const _ of [1, 2]) hosts.push(await served.team.create({ name: 'bridge' }))
  })
  after(() => served.remove())

  async function startBridge(settings, node = hosts[0]) {
    const bridges = new Bridges({ node, folder: served.team.folder, log: (line) => logged.push(line) })
    served.team.later(() => bridges.close())
    await bridges.apply(bridgesSchema.parse({ a2a: { desk: { required: true, ...settings } } }))
    await bridges.started()
  }

  async function startAgent(act, options) {
    const agent = await serveAgent(act, options)
    served.team.later(agent.stop)
    return agent
  }

  async function bridged(act = travel, options = {}, { node, ...settings } = {}) {
    const agent = await startAgent(act, options)
    const { prefix = `desk${++made}` } = settings
    await startBridge({ url: agent.url, prefix, ...settings }, node)
    const name = `${prefix}.book`
    const { id } = node ?? hosts[0]
    await eventually(async () => (await served.node.explain(name)).candidates.some((one) => one.id === id))
    return Object.assign(agent, { name, call: (input, more) => served.node.call(name, input, more) })
  }

  for (const [kind, options] of Object.entries({
    'streams JSON-RPC': {},
    'streams HTTP+JSON': { binding: 'HTTP+JSON' },
    'cannot stream': { card: { capabilities: {} } },
    'speaks 0.3': { version: '0.3' }
  })) {
    it(`passes results, questions, failures and cancellation for an agent that ${kind}`, async () => {
      const agent = await bridged(travel, options)
      const updates = []
      assert.equal(await agent.call('Oslo', { onProgress: (update) => updates.push(update) }), 'Trip: Oslo')
      if (!options.card) assert.deepEqual(updates, ['Looking.', 'Trip: ', 'Oslo'])
      for (const value of [{ seats: [1, 2] }, Uint8Array.of(0, 255)]) assert.deepEqual(await agent.call(value), value)

      const asked = []
      assert.equal(await agent.call('ask', { onAsk: (question) => (asked.push(question), 'Rome') }), 'To Rome')
      const [question, answer] = agent.heard.slice(-2)
      assert.deepEqual(
        [asked, answer.taskId, answer.requestMetadata],
        [['Where to?'], question.taskId, { skillId: 'book' }]
      )

      await assert.rejects(agent.call('fail'), { code: 'HANDLER_FAILED', outcome: 'failed', message: /No seats left/ })
      await assert.rejects(agent.call('reject'), { code: 'REJECTED', message: /Not my job/ })

      const task = await served.node.send(agent.name, 'hang')
      await eventually(() => textOf(agent.heard.at(-1)) === 'hang')
      await task.cancel()
      await eventually(() => agent.canceled.includes(agent.heard.at(-1).taskId))
    })
  }

  it('cancels a task whose question nobody answers, and refuses what A2A cannot carry', async () => {
    const agent = await bridged()
    await assert.rejects(agent.call('ask'), { code: 'NO_ANSWER', message: /Where to\?/ })
    await eventually(() => agent.canceled.length === 1)
    for (const input of [{ id: 2n ** 60n }, { message: { taskId: 'theirs', parts: [{ text: 'x' }] } }])
      await assert.rejects(agent.call(input), { code: 'INVALID_INPUT', outcome: 'not-run' })
    assert.equal(agent.heard.length, 1)
  })

  it('gives the result of a task that ends while its question is open', async () => {
    const agent = await bridged(travel, { card: { capabilities: {} } })
    const complete = () => agent.complete(agent.heard.at(-1).taskId, 'Booked.')
    assert.equal(await agent.call('ask', { onAsk: () => complete().then(() => 'Too late') }), 'Booked.')
    assert.equal(await agent.call('login', { onAsk: () => complete().then(() => never) }), 'Booked.')
  })

  it("keeps a task's follow-ups, and a context's tasks, with one of two instances", async () => {
    const agents = []
    for (const node of hosts) agents.push(await bridged(travel, {}, { prefix: 'pair', node }))
    const client = await clientOf(served.url, 'pair.book')
    const converse = async () => {
      const { id: taskId, contextId, status } = await client.send('ask')
      assert.deepEqual(
        [status.state, textOf(status.message), status.message.taskId],
        [state('INPUT_REQUIRED'), 'Where to?', taskId]
      )
      const { artifacts } = await client.send('Rome', { taskId })
      assert.deepEqual(artifacts, [{ artifactId: 'plan', name: 'Plan', parts: [{ text: 'To ' }, { text: 'Rome' }] }])
      await client.send('again', { contextId, referenceTaskIds: [taskId] })
      const heard = agents.map((agent) => agent.heard.filter((message) => message.contextId === contextId))
      const [first, second, third] = heard.find((messages) => messages.length === 3) ?? assert.fail('It was split')
      assert.deepEqual([second.taskId, third.referenceTaskIds], [first.taskId, [first.taskId]])
    }
    await Promise.all(Array.from({ length: 6 }, converse))
    while (agents.some(({ heard }) => heard.length === 0)) await converse()

    const { contextId } = await client.send('Oslo')
    const keeper = hosts[agents.findIndex(({ heard }) => heard.at(-1).contextId === contextId)]
    keeper.setReady(false)
    try {
      await eventually(async () =>
        (await served.node.explain('pair.book')).leftOut.some(({ constraint }) => constraint === 'ready')
      )
      assert.equal((await client.send('Rome', { contextId })).status.state, state('COMPLETED'))
    } finally {
      keeper.setReady(true)
    }
  })

  it("streams an agent's artifacts through both bridges, each piece once", async () => {
    const client = await clientOf(served.url, (await bridged()).name)
    const [{ task }, ...events] = await all(client.stream('Oslo'))
    const pieces = [
      ...(task.artifacts ?? []),
      ...events.flatMap(({ artifactUpdate }) => artifactUpdate?.artifact ?? [])
    ]
    assert.equal(pieces.map(textOf).join(''), 'Trip: Oslo')
    assert.equal((events.at(-1)?.statusUpdate ?? task).status.state, state('COMPLETED'))
    assert.equal((await client.send('reject')).status.state, state('REJECTED'))
  })

  it('picks a task up again when its stream breaks', async () => {
    const gate = deferred()
    const agent = await bridged(async (_text, { begin, status, artifact }) => {
      begin()
      status('WORKING', 'Looking.')
      await gate.promise
      artifact('kept')
      status('COMPLETED')
    })
    const onProgress = (update) => {
      if (update !== 'Looking.') return
      agent.server.closeAllConnections()
      let requests = 0
      agent.server.on('request', (_request, response) => ++requests === 2 && setImmediate(gate.resolve, response))
    }
    assert.equal(await agent.call('x', { onProgress }), 'kept')
    assert.equal(agent.heard.length, 1)
  })

  it('fetches a task whole when one of its events is more than the SDK reads', async () => {
    const large = 'x'.repeat(5 * 2 ** 20)
    const agent = await bridged((_text, { begin, status, artifact }) => [begin(), artifact(large), status('COMPLETED')])
    assert.ok((await agent.call('x')) === large)
  })

  it('names the limit when a bare message is more than the SDK reads', async () => {
    const agent = await bridged((_text, { reply }) => reply([{ text: 'x'.repeat(5 * 2 ** 20) }]))
    await assert.rejects(agent.call('x'), { code: 'TOO_LARGE', final: true, message: /limit of 4 MiB/ })
  })

  it('fails idempotent work over when an agent dies, withdraws the agent, and takes it back', async () => {
    const settings = { prefix: 'twin', idempotent: ['*'], checkEvery: '50ms' }
    const doomed = await bridged((_text, { begin }) => (begin(), doomed.stop(), never), {}, settings)
    await bridged(travel, {}, { ...settings, node: hosts[1] })
    while (doomed.heard.length === 0) assert.equal(await doomed.call('Oslo'), 'Trip: Oslo')
    const providers = async () => (await served.node.find()).find(({ name }) => name === 'twin.book').providers.length
    await eventually(async () => (await providers()) === 1)
    await startAgent(travel, { port: doomed.port })
    await eventually(async () => (await providers()) === 2)
  })

  it('says that work may have run when an agent dies with it', async () => {
    const agent = await bridged(() => (agent.stop(), never))
    await assert.rejects(agent.call('x'), { code: 'UNREACHABLE', outcome: 'unknown' })
    assert.equal(agent.heard.length, 1)
  })

  it('names skills after the card, and follows its changes', async () => {
    const agent = await startAgent(travel)
    await startBridge({ url: agent.url, checkEvery: '50ms' })
    await eventually(() => finds(served.node, 'travel-desk.book'))
    agent.card.skills = [{ id: 'Check in!' }, { id: 'Check/in' }]
    await eventually(() => finds(served.node, 'travel-desk.Check-in'))
    await eventually(async () => !(await finds(served.node, 'travel-desk.book')))
    assert.match(logged.join('\n'), /"Check\/in" is left out/)
  })

  it("fails a call with the agent's own words, and withdraws one that hangs", async () => {
    let answer
    const before = (request, response, next) => (answer ? answer(response, next, request) : next())
    const agent = await bridged(travel, { before }, { checkEvery: '50ms' })
    for (const [status, body, expected] of [
      [200, '<h1>It works!</h1>', { code: 'INVALID_OUTPUT', outcome: 'unknown', message: /It works!/ }],
      [401, 'Who are you?', { code: 'DENIED', outcome: 'not-run', message: /Who are you\?/ }],
      [500, 'Traceback: KeyError', { code: 'HANDLER_FAILED', message: /KeyError/ }]
    ]) {
      answer = (response, next, { method }) => (method === 'GET' ? next() : response.status(status).end(body))
      await assert.rejects(agent.call('x', { attempts: 1 }), expected)
    }
    answer = () => {}
    await eventually(async () => !(await finds(served.node, agent.name)))
    assert.match(logged.join('\n'), /did not serve its card within/)
  })

  it('does not start, and says why, if the agent is absent, odd or silent', async () => {
    const saying = async (body) =>
      (await startAgent(travel, { before: (_request, response) => response.end(body) })).url
    const [elsewhere, gone] = [await startAgent(travel), await startAgent(travel)]
    await gone.stop()
    const leadingTo = async ({ card }) => (await startAgent(travel, { card })).url
    for (const [settings, message] of [
      [{ url: gone.url }, /cannot be reached \(ECONNREFUSED\)/],
      [{ url: await saying('Welcome to nginx') }, /Welcome to nginx/],
      [{ url: await saying('{"hello":1}') }, /not an agent card.*hello/],
      [{ url: `http://127.0.0.1:${await served.team.silentPort()}`, startTimeout: '50ms' }, /did not answer within/],
      [{ url: await leadingTo(gone) }, /give `endpoint`/],
      [{ url: await leadingTo(elsewhere), headers: { 'x-key': 'secret' } }, /not given your headers/],
      [{ url: elsewhere.url, skills: ['fly'] }, /no skill fly\. It has: book/]
    ])
      await assert.rejects(startBridge(settings), { message })
  })
})
