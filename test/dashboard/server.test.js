// All of the dashboard that needs no browser.
import assert from 'node:assert/strict'
import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createInvite } from 'agent-reach/admin'
import { createSimulation } from 'agent-reach/testing'
import { MOST_PAGES } from '../../dist/node/dashboard/live.js'
import { Poller } from '../../dist/node/dashboard/poller.js'
import { Sandbox } from '../cli/sandbox.js'
import { Client } from '../http/client.js'
import { addOperator, serve } from './served.js'

const PACE = { everyMs: 40, nodesPerSecond: 200 }

describe("the dashboard's server", () => {
  let net, operator, workers, served, client, poller, asked

  /** Lets simulated time pass, while the poller keeps real time. */
  async function until(condition) {
    const endsAt = performance.now() + 20_000
    while (!(await condition())) {
      assert.ok(performance.now() < endsAt, `Never true: ${condition}`)
      await net.sleep(20)
      await sleep(1)
    }
  }

  function startPoller(answer = (_to, value) => value) {
    const { id, name, team, call } = operator.node
    asked = []
    const spy = async (action, input, options) => {
      asked.push({ action, to: options.to, at: performance.now() })
      return answer(options.to, await call(action, input, options))
    }
    poller = new Poller({ id, name, team, call: spy }, assert.ifError, PACE)
  }

  function watch(wanted) {
    const seen = {}
    seen.stop = poller.watch({ ...wanted, show: (view, detail) => Object.assign(seen, { view, detail }) })
    return seen
  }

  before(async () => {
    net = await createSimulation({ seed: 3, record: { calls: false, sampleEveryMs: false } })
    operator = await addOperator(net)
    workers = []
    for (let at = 0; at < 10; at++)
      workers.push(await net.add(`worker-${at}`, (node) => node.provide(`echo${at}`, (x) => x)))
    await net.converged()
    served = await serve(operator.node)
    client = new Client(served.url)
  })
  afterEach(() => poller?.close())
  after(async () => {
    await served.close()
    await net.close()
  })

  it('gives the page to anyone on an accepted host, and the team only for the token', async () => {
    const authorization = `Bearer ${served.token}`
    for (const path of ['/', '/main.js', '/main.css', '/icon.svg']) {
      const { status, headers, text } = await client.get(path, { authorization: '' })
      assert.equal(status, 200)
      assert.match(headers['content-security-policy'], /^default-src 'none';.*frame-ancestors 'none'/)
      assert.ok(!text.includes(served.token))
    }
    for (const path of ['/dashboard/live', '/v1/peers', `/dashboard/live?token=${served.token}`])
      assert.equal((await client.get(path, { authorization: '' })).status, 401)
    for (const path of ['/', '/dashboard/live']) {
      assert.equal((await client.get(path, { authorization, host: 'other.example' })).body.code, 'UNKNOWN_HOST')
      assert.equal(
        (await client.get(path, { authorization, origin: 'http://localhost:1' })).body.code,
        'UNKNOWN_ORIGIN'
      )
    }
    assert.match((await client.get('/dashboard/live?list=x', { authorization })).body.detail, /list: /)
  })

  it("gives the token for a link's code, once", async () => {
    const signIn = (code, headers) => client.post('/dashboard/sign-in', { code }, { authorization: '', ...headers })
    const [old, code] = [1, 2].map(() => new URL(served.dashboard.newLink()).hash.slice('#code='.length))
    for (const wrong of [old, '', code.slice(1)]) assert.equal((await signIn(wrong)).status, 401)
    assert.equal((await signIn(code, { origin: 'http://other.example' })).status, 403)
    assert.deepEqual((await signIn(code)).body, { token: served.token })
    assert.equal((await signIn(code)).status, 401)
  })

  it('bounds the pages, and has room again when one closes', async () => {
    const open = () => fetch(`${served.url}/dashboard/live`, { headers: { authorization: `Bearer ${served.token}` } })
    const pages = await Promise.all(Array.from({ length: MOST_PAGES }, open))
    assert.deepEqual(new Set(pages.map(({ status }) => status)), new Set([200]))
    assert.match((await (await open()).json()).detail, /at most 32 pages/)
    await Promise.all(pages.map(({ body }) => body.cancel()))
    await until(async () => {
      const { body, ok } = await open()
      await body.cancel()
      return ok
    })
  })

  it('ends a stream whose token has been withdrawn', async () => {
    const { tokenFile } = served.dashboard
    writeFileSync(tokenFile, `${served.token}\na-token-for-a-guest\n`)
    const response = await fetch(`${served.url}/dashboard/live`, {
      headers: { authorization: 'Bearer a-token-for-a-guest' }
    })
    assert.equal(response.status, 200)
    writeFileSync(tokenFile, served.token)
    await assert.rejects(response.text(), /terminated/)
  })

  it('keeps to its pace however many pages watch, and asks nothing while none does', async () => {
    startPoller()
    const pages = Array.from({ length: 20 }, () => watch())
    const readings = () => asked.filter(({ action }) => action === 'reach.metrics')
    await until(() => readings().length >= 55)
    const perSecond = (1000 * (readings().length - 1)) / (readings().at(-1).at - readings()[0].at)
    // Node may fire a timer up to a millisecond early.
    assert.ok(perSecond <= 1.25 * PACE.nodesPerSecond, `${perSecond} a second`)
    assert.equal(new Set(pages.map(({ view }) => view)).size, 1)
    assert.equal(pages[0].view.nodes.filter(({ load }) => load).length, workers.length)
    assert.ok(!asked.some(({ action }) => /traces|tasks/.test(action)), 'It gathered a list that no page shows')

    for (const { stop } of pages) stop()
    const [count, quietUntil] = [readings().length, performance.now() + 5 * PACE.everyMs]
    await until(() => performance.now() > quietUntil)
    assert.equal(readings().length, count)
  })

  it('shows traffic, and lists a trace once, by its caller', async () => {
    startPoller()
    const page = watch({ list: 'traces', capability: 'echo1' })
    const traceId = 'ab'.repeat(16)
    await until(async () => {
      await workers[0].call('echo1', 1, { traceId })
      return page.view?.flows.length && page.detail.history.at(-1)?.success === 1 && page.detail.list.unasked === 0
    })
    assert.deepEqual(
      page.view.flows.map(({ from, to }) => [from, to]),
      [[workers[0].id, workers[1].id]]
    )
    assert.deepEqual(
      page.detail.list.rows.map((row) => [row.traceId, row.node.agent]),
      [[traceId, 'worker-0']]
    )
  })

  it('names a node whose answer it cannot read, and goes on with the others', async () => {
    startPoller((to, value) => (to === workers[2].id ? { ...value, capabilities: 'many' } : value))
    const page = watch()
    const odd = () => page.view.nodes.find(({ id }) => id === workers[2].id)
    await until(() => page.view?.nodes.filter(({ load }) => load).length === workers.length - 1 && odd().fault)
    assert.match(odd().fault, /form that is not known/)
    assert.equal(odd().state, 'up')
  })

  it('sets apart the nodes behind a partition, until it heals', async () => {
    startPoller()
    const page = watch()
    const shape = () => page.view?.groups.map(({ kind, members }) => `${members.length} ${kind}`).join()
    await until(() => shape() === '10 answering')
    net.partition([workers.slice(7)])
    await until(() => shape() === '7 answering,3 unreachable')
    net.heal()
    await until(() => shape() === '10 answering')
  })
})

describe('reach dashboard', () => {
  let sandbox
  beforeEach(() => (sandbox = new Sandbox()))
  afterEach(() => sandbox.remove())

  it('has a private token of its own, writes no secret to a log, and stops on a signal', async () => {
    const run = sandbox.start(['dashboard', '--http', '0', '--origin', 'https://reach.example'])
    const [, url, file] = await run.shows('stdout', /is at (\S+)\n.* is in (.*)\n/)
    assert.equal(file, join(sandbox.home, 'dashboard-token'))
    assert.equal(statSync(file).mode & 0o077, 0)
    const token = readFileSync(file, 'utf8').trim()
    const proxied = { authorization: `Bearer ${token}`, host: 'reach.example', origin: 'https://reach.example' }
    assert.deepEqual((await new Client(url).get('/v1/peers', proxied)).body.peers, [])
    run.child.kill('SIGTERM')
    const { code, stdout, stderr } = await run.ended
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' })
    assert.ok(!stdout.includes(token) && !stdout.includes('#code'))
  })

  it('says in one plain line what is wrong with its address', async () => {
    const { code, stderr } = await sandbox.start(['dashboard', '--http', 'banana']).ended
    assert.equal(code, 2)
    assert.match(stderr, /wrong at listen: expected a port[^\\]*$/)
  })

  it('refuses an invite that is no operator', async () => {
    const env = { REACH_INVITE: await createInvite('clerk', { home: sandbox.home }) }
    const { code, stderr } = await sandbox.runHere(['dashboard', '--http', '0'], { env })
    assert.notEqual(code, 0)
    assert.match(stderr, /needs the operator role.*--role operator/)
  })
})
