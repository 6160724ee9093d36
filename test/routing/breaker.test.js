import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { assertBetween, errorOf, MINUTE, SECOND, times } from '../delivery/team.js'
import { startFleet } from './fleet.js'

const breakerEvents = ({ events }) => events.flatMap(({ type }) => (type.startsWith('breaker.') ? [type] : []))

describe('the circuit breaker', () => {
  it('refuses calls while it is open, probes, and closes with a slow start', async () => {
    const team = await startFleet([{ isBroken: true, ms: 500 }])
    const { node } = team.caller
    await team.serve(team.workers[0], { name: 'other' })
    await team.shares(5)
    assert.deepEqual(breakerEvents(team), ['breaker.opened'])

    const errors = await team.run(Promise.all(times(50, () => errorOf(node.call('work')))))
    assertBetween(team.runs.length - 5, 4, 7)
    const { code, outcome, details, message } = errors.at(-1)
    assert.deepEqual([code, outcome, details.constraint], ['NO_PROVIDER', 'not-run', 'breaker'])
    assert.match(message, /"w0" has failed \d+ times in a row, last with "out of order"/)
    assert.equal((await node.explain('other')).candidates.length, 1)

    team.workers[0].isBroken = false
    team.runs.length = 0
    await team.callAll(100, 'work')
    assert.deepEqual(breakerEvents(team), ['breaker.opened', 'breaker.closed'])
    assertBetween(team.runs.filter(({ at }) => at < team.runs[0].at + SECOND).length, 3, 6)
  })

  it('keeps the attempts at a provider that always fails within 1.2 times the calls', async () => {
    for (const workers of [[{ isBroken: true }], [{ isBroken: true }, { ms: 10 }]]) {
      const team = await startFleet(workers.map((worker) => ({ ...worker, idempotent: true })))
      await team.shares(25)
      assertBetween(team.runs.length, 25, 30)
    }
  })

  it('is not needed for a retry to go elsewhere, even to a provider that is dearer and weighs less', async () => {
    const workers = [{ isBroken: true, weight: 100, cost: 1 }, { cost: 5 }]
    const team = await startFleet(workers.map((worker) => ({ ...worker, idempotent: true })))
    for (const _ of times(40, Number))
      assert.equal(await team.run(team.caller.node.call('work', 0, { attempts: 2 })), 1)
    assert.ok(team.runsAt(team.workers[0]).length >= 5)
  })

  it("is not opened by the caller's mistakes, final errors, pauses, timeouts or one bad input", async () => {
    const faults = {
      final: new ReachError('NO_SUCH_INVOICE', 'No.', { final: true }),
      busy: new ReachError('BUSY', '429', { outcome: 'not-run', retryAfterMs: 300 }),
      poison: new Error('cannot parse')
    }
    const handler = ({ input, ctx }) =>
      new Promise((_, reject) => {
        if (input in faults) reject(faults[input])
        ctx.signal.addEventListener('abort', () => reject(new Error('aborted')))
      })
    const team = await startFleet([{ idempotent: true, input: { type: 'string' }, handler }])
    for (const input of [7, 'final', 'busy', 'slow']) {
      for (const _ of times(6, Number))
        await team.run(errorOf(team.caller.node.call('work', input, { timeoutMs: 200 })))
    }
    await team.world.advance(100)
    assert.equal((await team.explain()).candidates[0].successRate, 1)
    await team.run(errorOf(team.caller.node.call('work', 'poison', { attempts: 8 })))
    assert.deepEqual([team.runs.filter(({ input }) => input === 'poison').length, breakerEvents(team)], [8, []])
  })

  it('learns nothing from a stored failure, or from a notification that is no probe', async () => {
    const team = await startFleet([{ isBroken: true }])
    const { node } = team.caller
    for (const _ of times(8, Number)) await team.run(errorOf(node.call('work', 0, { key: 'k' })))
    assert.deepEqual(breakerEvents(team), [])
    for (const _ of times(4, Number)) {
      node.notify('work')
      await team.shares(1)
    }
    assert.deepEqual(breakerEvents(team), ['breaker.opened'])
    team.runs.length = 0
    times(20, () => node.notify('work'))
    await team.started(20)
  })

  it('is not opened by a few quick failures among many long calls', async () => {
    const team = await startFleet([
      { concurrency: 50, handler: ({ input, sleep }) => (input ? sleep(MINUTE / 6) : assert.fail()) }
    ])
    const ends = await team.run(Promise.allSettled(times(100, (index) => team.caller.node.call('work', index % 5))))
    assert.equal(ends.filter(({ status }) => status === 'fulfilled').length, 80)
  })

  it('keeps tasks waiting through an outage, and a restart closes it', async () => {
    const team = await startFleet([{ isBroken: true, concurrency: 1 }])
    const [worker] = team.workers
    const tasks = await team.run(Promise.all(times(60, () => team.caller.node.send('work'))))
    await team.world.advance(10 * SECOND)
    const lost = team.runs.length
    assertBetween(lost, 5, 22)
    worker.isBroken = false
    await worker.restart()
    await team.serve(worker)
    const ends = await team.run(Promise.allSettled(tasks.map((task) => task.result())))
    assert.equal(ends.filter(({ status }) => status === 'fulfilled').length, 60 - lost)
  })

  it("still gives a key's first result while it is open, and moves only idempotent keys", async () => {
    for (const idempotent of [false, true]) {
      const team = await startFleet(times(2, () => ({ idempotent })))
      const { node } = team.caller
      const replica = await team.start('replica', { agent: 'caller' })
      const keys = times(8, (index) => ({ key: `k${index}` }))
      const callEach = (from, all) => team.run(Promise.all(all.map((key) => from.call('work', 0, key).catch(() => -1))))
      const firsts = await callEach(replica.node, keys)
      assert.ok(firsts.includes(0))
      team.workers[0].isBroken = true
      await team.shares(12, { to: 'w0' })
      team.runs.length = 0
      assert.deepEqual(await callEach(node, keys), firsts)
      assert.equal(team.runs.length, 0)
      const fresh = await callEach(
        node,
        keys.map(({ key }) => ({ key: `new ${key}` }))
      )
      assert.equal(fresh.includes(-1), !idempotent)
    }
  })
})

describe('sparing a provider', () => {
  it('does not flood one that restarts with a backlog waiting', async () => {
    const team = await startFleet([{ ms: 400 }])
    const [worker] = team.workers
    await team.call('work')
    await team.run(worker.node.close())
    const { node } = team.caller
    const backlog = times(150, (index) =>
      index % 2
        ? node.call('work', 0, { waitForProvider: true })
        : node.send('work').then((task) => task.accepted().then(() => task.result()))
    )
    await team.world.advance(5 * SECOND)
    team.runs.length = 0
    await worker.restart()
    await team.serve(worker)
    await team.run(Promise.all(backlog), 5 * SECOND)
    const within = (ms) => team.runs.filter(({ at }) => at < team.runs[0].at + ms).length
    assert.equal(within(300), 10)
    assertBetween(within(SECOND), 20, 50)
  })

  it('reroutes on BUSY, waits if all are busy, and says at once when the deadline is too near', async () => {
    const limited = { rateLimit: { calls: 1, perMs: 10 * SECOND } }
    const team = await startFleet([limited, limited])
    assert.deepEqual((await team.run(team.callAll(2, 'work', 0, { attempts: 1 }), 200)).toSorted(), [0, 1])
    const hurried = team.caller.node.call('work', 0, { timeoutMs: 5 * SECOND })
    assertBetween(await team.time(() => team.fails(hurried, 'BUSY', 'not-run')), 0, 100)
    assertBetween(await team.time(() => team.call('work', 0, { attempts: 1 })), 9 * SECOND, 11 * SECOND)
  })

  it('fails no call in a rolling restart of work that is not idempotent', async () => {
    const options = { concurrency: 2 }
    const team = await startFleet(times(3, () => ({ ...options, ms: 40 })))
    let [isOver, calls] = [false, 0]
    const lanes = times(10, async () => {
      while (!isOver) await team.caller.node.call('work', calls++)
    })
    for (const worker of team.workers) {
      await team.run(worker.node.close())
      await worker.restart()
      await team.serve(worker, options)
      await team.world.advance(200)
    }
    isOver = true
    await team.run(Promise.all(lanes))
    assert.equal(team.runs.length, calls)
  })
})
