import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { setTimeout as realSleep } from 'node:timers/promises'
import { createSimulation } from 'agent-reach/testing'

const DAY = 86_400_000
const failureOf = (promise) => promise.then(assert.fail, ({ code, outcome }) => `${code} ${outcome}`)

describe('a simulation', () => {
  let net, ada, bo, starts

  async function setUp(options) {
    net = await createSimulation(options)
    starts = 0
    let serial = 0
    ada = await net.add('ada', (node) => {
      starts++
      node.provide('echo', (input) => input)
      node.provide('next', () => ++serial)
      node.provide('work', (ms, ctx) => node.sleep(ms, ctx.signal))
    })
    bo = await net.add('bo')
    await net.converged()
    await bo.call('echo')
  }

  async function timed(work) {
    const startedAt = net.now
    await work()
    return net.now - startedAt
  }

  beforeEach(() => setUp())
  afterEach(() => net.close())

  it('runs the example in the manual', async () => {
    const manual = readFileSync(new URL('../../docs/testing.md', import.meta.url), 'utf8')
    const [, example] = /```js\n(.*?)```/s.exec(manual)
    assert.ok(example.trim().split('\n').length <= 20)
    const source = example.replace('agent-reach/testing', import.meta.resolve('agent-reach/testing'))
    await import(
      `data:text/javascript,${encodeURIComponent(source.replaceAll('createTestNetwork', 'createSimulation'))}`
    )
    await import(`data:text/javascript,${encodeURIComponent(source)}`)
  })

  describe('time', () => {
    it('runs while a call is awaited, and stands still while nothing is', async () => {
      assert.ok((await timed(() => bo.call('work', 90_000))) >= 90_000)
      assert.equal(await timed(() => realSleep(1)), 0)
    })

    it('stands still once the only wait is on a frozen node', async () => {
      const call = bo.call('work', 1000)
      bo.freeze()
      assert.equal(await timed(() => realSleep(1)), 0)
      bo.thaw()
      await call
    })

    it('stops for a handler while its node is frozen', async () => {
      const call = bo.call('work', 100)
      await net.until(() => net.history.runs.at(-1).capability === 'work')
      ada.freeze()
      await net.sleep(20_000)
      assert.equal(net.history.runs.at(-1).end, undefined)
      ada.thaw()
      await call
      await net.check()
    })

    it('ends a sleep when its signal aborts', async () => {
      await assert.rejects(bo.call('work', 50_000, { timeoutMs: 100 }), { code: 'DEADLINE' })
      await net.until(() => net.history.runs.at(-1).end, { timeoutMs: 1000 })
    })

    it('waits for conditions and promises, and names what it waited for in vain', async () => {
      assert.equal(await net.until(net.sleep(500).then(() => 'done')), 'done')
      await assert.rejects(
        net.until(async () => ada.state === 'down'),
        { code: 'TIMED_OUT', message: /ada.state === 'down'.* 60000 ms/ }
      )
      await assert.rejects(net.until(new Promise(() => {}), { timeoutMs: 5 }), { code: 'TIMED_OUT' })
    })

    it('passes days with nothing recorded but faults and totals', async () => {
      await net.close()
      await setUp({ record: { calls: false, sampleEveryMs: false } })
      assert.equal(await bo.call('next', null, { key: 'k' }), 1)
      await net.sleep(DAY - 60_000)
      assert.equal(await bo.call('next', null, { key: 'k' }), 1)
      await net.sleep(DAY / 4)
      assert.equal(await bo.call('next', null, { key: 'k' }), 2)
      const { calls, runs, samples, totals } = net.history
      assert.deepEqual([calls, runs, samples], [[], [], []])
      assert.deepEqual(totals, { calls: 4, ok: 4, failed: 0, runs: 3 })
    })
  })

  describe('wires', () => {
    it('meet a silent partition with silence, and one that resets with a quick refusal', async () => {
      net.partition([[ada]])
      assert.equal(await failureOf(bo.call('echo', 1, { timeoutMs: 2500 })), 'DEADLINE unknown')
      net.heal()
      await bo.call('echo')
      net.partition([[ada]], { reset: true })
      await net.sleep(100)
      assert.match(await failureOf(bo.call('echo', 1, { waitForProvider: false, timeoutMs: 500 })), /R.* not-run/)
      await net.check()
    })

    it('block one direction only', async () => {
      net.block(ada, 'bo')
      assert.equal(await failureOf(bo.call('next', null, { timeoutMs: 1000 })), 'DEADLINE unknown')
      net.unblock(ada, bo)
      assert.equal(await bo.call('next'), 2)
    })

    it('hand over late what a reset left on its way, if asked', async () => {
      const runsAfterReset = async (options) => {
        const before = net.history.totals.runs
        net.block(bo, ada)
        const call = failureOf(bo.call('next', null, { timeoutMs: 20 }))
        await net.sleep(10)
        net.reset(bo, ada, options)
        bo.freeze()
        net.heal()
        await net.sleep(100)
        const runs = net.history.totals.runs - before
        bo.thaw()
        await call
        await bo.call('echo', null, { waitForProvider: true })
        return runs
      }
      assert.deepEqual([await runsAfterReset(), await runsAfterReset({ deliverLate: true })], [0, 1])
    })

    it('add latency and jitter until healed', async () => {
      net.shape({ from: bo, latencyMs: 200 })
      net.shape({ to: bo, jitterMs: 100 })
      const times = []
      for (let call = 0; call < 20; call++) times.push(await timed(() => bo.call('echo')))
      assert.ok(times.every((ms) => ms >= 200 && ms < 310))
      assert.ok(Math.max(...times) - Math.min(...times) > 40)
      net.heal()
      await net.sleep(300)
      assert.ok((await timed(() => bo.call('echo'))) < 10)
    })

    it('cap bandwidth, and let the backlog go when healed', async () => {
      const load = new Uint8Array(500_000)
      net.shape({ from: bo, to: ada, bytesPerSecond: 100_000 })
      const capped = await timed(() => bo.call('echo', load))
      assert.ok(capped >= 5000 && capped < 5200, `took ${capped}`)
      assert.ok(bo.traffic.sentBytes > load.length)
      void net.sleep(1000).then(() => net.heal())
      assert.ok((await timed(() => bo.call('echo', load))) < 1200)
    })
  })

  describe('nodes', () => {
    it('run their set-up at each start, and keep their ID with their disk', async () => {
      const { id } = ada
      const backup = await ada.backUp()
      await ada.restart()
      assert.equal(ada.id, id)
      await ada.restart({ disk: 'empty' })
      assert.notEqual(ada.id, id)
      await ada.stop()
      await ada.restart({ disk: backup })
      assert.deepEqual([ada.id, starts], [id, 4])
      await net.check()
    })

    it('keep a key through a power cut and a clock step, and lose it with an old disk', async () => {
      const backup = await ada.backUp()
      const next = () => bo.call('next', null, { key: 'k', waitForProvider: true })
      assert.equal(await next(), 1)
      await ada.cutPower()
      ada.stepClock(30 * DAY)
      await ada.restart()
      assert.equal(await next(), 1)
      await ada.restart({ disk: backup })
      await net.converged()
      assert.equal(await next(), 2)
    })

    it('feel their clocks: a date past the invite shuts a node out', async () => {
      ada.stepClock(400 * DAY)
      assert.equal(await failureOf(bo.call('echo')), 'DENIED not-run')
    })

    it('refuse keyed work while their disk is full', async () => {
      ada.fillDisk()
      assert.equal(await failureOf(bo.call('next', null, { key: 'k' })), 'STORE_FAILED not-run')
      ada.freeDisk()
      assert.equal(await bo.call('next', null, { key: 'k' }), 1)
    })

    it('fail the calls of the scenario when they crash, and never resume their own', async () => {
      let hasResumed = false
      const resume = () => (hasResumed = true)
      const cy = await net.add('cy', (node) => void node.call('work', 500).then(resume, resume))
      const call = failureOf(cy.call('work', 500))
      await net.sleep(100)
      await cy.crash()
      assert.equal(await call, 'NODE_DOWN unknown')
      assert.equal(await failureOf(cy.call('echo')), 'NODE_DOWN not-run')
      await net.sleep(200_000)
      assert.equal(hasResumed, false)
      await net.check()
    })

    it('can crash while they start, or while they stop', async () => {
      const starting = failureOf(ada.restart())
      await net.sleep(2)
      await ada.restart()
      assert.match(await starting, /NODE_DOWN/)
      const stopping = ada.stop()
      await ada.crash()
      await stopping
      assert.equal(ada.state, 'down')
    })

    it('are down after a set-up that throws, or a program that closes its node', async () => {
      await assert.rejects(
        net.add('cy', () => assert.fail('oops')),
        /oops/
      )
      const di = await net.add('di', (node) => void node.sleep(100).then(() => node.close()))
      await net.until(() => di.state === 'down')
      assert.equal(net.node('cy').state, 'down')
    })

    it('can take over an address, and with it the part of a seed', async () => {
      await ada.crash()
      await net.add('cy', { addressOf: ada, bootstrap: [] }, (node) => node.provide('fresh', () => 'new'))
      assert.equal(await bo.call('fresh', null, { waitForProvider: true }), 'new')
    })
  })

  describe('the history', () => {
    it('shows views part and meet again, and survives JSON', async () => {
      const lines = []
      net.watch(({ text }) => lines.push(text))
      net.note('splitting')
      net.partition([[ada]])
      await assert.rejects(net.until(() => false))
      await assert.rejects(net.converged({ timeoutMs: 100 }), /"bo" does not see "echo" at "ada"/)
      const { at: _, ...parted } = net.history.samples.at(-1)
      assert.deepEqual(parted, { running: 2, asked: 2, agreeing: 1, accuracy: 0.5 })
      await net.check()
      assert.equal(JSON.parse(JSON.stringify(net.history)).samples.at(-1).accuracy, 1)
      assert.deepEqual(lines, ['splitting', 'partition ada | the rest', 'heal'])
    })

    it('ties a nested call to its run, and follows updates and withdrawals', async () => {
      const handle = bo.provide('outer', () => 'old')
      handle.update({ idempotent: true }, (input, ctx) => ctx.call('echo', input))
      assert.equal(await bo.call('outer', 7), 7)
      const [outer, inner] = net.history.calls.slice(-2)
      assert.equal(net.history.runs[inner.parent].call, outer.id)
      assert.equal(inner.end.result, outer.input)
      handle.withdraw()
      await net.check()
    })
  })

  it('names the cause of a mistake', async () => {
    const other = await createSimulation()
    const stranger = await other.add('ada')
    await other.close()
    const mistakes = [
      [() => createSimulation({ sed: 1 }), /no option "sed". Did you mean "seed"/],
      [() => net.add('ada'), /a node "ada" already/],
      [() => net.add('a b'), /"a b" is not a valid/],
      [() => net.add('cy', () => {}, {}), /then any options, then any set-up/],
      [() => net.add('cy', { addressOf: ada }), /"ada", which is running/],
      [() => net.partition([ada], [bo]), /one array of groups/],
      [() => net.partition([[ada], ['ada']]), /"ada" twice/],
      [() => net.partition([net.nodes]), /every node in one group/],
      [() => net.block('adda', bo), /no node "adda". The nearest names are "ada"/],
      [() => net.block(Promise.resolve(ada), bo), /await net.add/],
      [() => net.block(stranger, bo), /another network/],
      [() => net.shape({ from: ada }), /needs `latencyMs`/],
      [() => net.shape({ latencyMs: -1 }), /options.latencyMs/],
      [() => net.sleep('5s'), /takes milliseconds.* not "5s"/],
      [() => net.until(true), /a function or a promise/],
      [() => ada.thaw(), /Cannot thaw "ada": it is running/],
      [async () => ada.restart({ disk: await bo.backUp() }), /a backup of "ada"/],
      [() => other.heal(), /has been closed/],
      [() => stranger.restart(), /has been closed/]
    ]
    for (const [make, message] of mistakes) await assert.rejects(async () => make(), { name: 'ReachError', message })
    assert.deepEqual(net.history.faults, [])
  })
})
