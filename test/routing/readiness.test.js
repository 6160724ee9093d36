import assert from 'node:assert/strict'
import { assertBetween, never, SECOND, startTeam, times } from '../delivery/team.js'

/** Calls four at a time for so long, and gives the share that each worker got. Any failure fails the test. */
async function sharesOver(team, ms, capability = 'work') {
  const served = []
  for (const end = team.world.now + ms; team.world.now < end;)
    served.push(...(await team.callAll(4, capability, Math.min(ms / 40, SECOND))))
  return team.workers.map(({ name }) => served.filter((each) => each === name).length / served.length)
}

describe('readiness', () => {
  it('gives no work to a worker that takes 40 s to load its model, and work afterwards', async () => {
    const team = await startTeam()
    team.workers.push(await team.start('loading', { settings: { ready: false } }))
    await team.provideWork()
    assert.deepEqual(await sharesOver(team, 40 * SECOND), [1, 0])
    assert.deepEqual(team.seen('job.refused'), [])
    team.workers[1].node.setReady(true)
    assertBetween((await sharesOver(team, 20 * SECOND))[1], 0.3, 0.7)
  })

  it('gives no work to a worker whose database is down and says so, but for what needs none', async () => {
    const team = await startTeam({ workers: 2 })
    let fault
    const health = async () => assert.ifError(fault)
    await team.provideWork(team.workers[0], { health })
    await team.provideWork(team.workers[1])
    await team.provide(team.worker, 'other', {}, () => 'served')
    assertBetween((await sharesOver(team, 2 * SECOND))[0], 0.3, 0.7)
    fault = new Error('the database is down')
    await team.world.advance(2100)
    assert.deepEqual(await sharesOver(team, 5 * SECOND), [0, 1])
    assert.equal(await team.call('other'), 'served')
    const { node } = team.caller
    await team.fails(node.call('work', 0, { to: 'worker1' }), 'NO_PROVIDER', 'not-run', /the database is down/)
    assert.equal((await team.run(node.find('work')))[0].providers[0].unavailable.state, 'not-ready')
    fault = undefined
    assertBetween((await sharesOver(team, 20 * SECOND))[0], 0.3, 0.7)
  })

  it('takes a check that hangs for a failure, and stops checking once withdrawn or closed', async () => {
    const team = await startTeam()
    const signals = []
    const health = ({ signal }) => (signals.push(signal) === 2 ? never() : true)
    const handle = await team.provideWork(team.workers, { health })
    await team.run(() => signals[1]?.aborted)
    assert.match((await team.run(team.worker.node.find()))[0].providers[0].unavailable.reason, /took over 5000 ms/)
    await team.call('work', 0, { waitForProvider: true })
    handle.withdraw()
    await team.provideWork(team.workers, { health })
    await team.run(team.worker.node.close())
    const checks = signals.length
    await team.world.advance(10 * SECOND)
    assert.equal(signals.length, checks)
  })

  it('leaves no gap in one capability while another flaps, or while it is updated itself', async () => {
    const team = await startTeam()
    const steady = await team.provideWork(team.workers, { health: () => true })
    const flapping = await team.provide(team.worker, 'flapping', {}, never)
    for (let turn = 0; turn < 20; turn++) {
      flapping.setReady(turn % 2 === 1)
      steady.update({ health: () => true, weight: 1 + turn })
      await team.call('work', 30, { waitForProvider: false })
    }
    assert.deepEqual([team.seen('job.refused'), team.seen('call.retried')], [[], []])
  })

  it('keeps tasks waiting, at their sender or where it left them, and runs each once', async () => {
    const team = await startTeam()
    const handle = await team.provideWork(team.workers, { concurrency: 1 })
    const sleeper = await team.start('sleeper')
    const running = team.caller.node.call('work', SECOND)
    await team.started()
    const left = await team.run(sleeper.node.send('work'))
    await team.run(left.accepted())
    sleeper.crash()
    await team.world.advance(100)
    handle.setReady(false)
    handle.update({ description: 'An update does not make it ready' })
    const waiting = await team.run(team.caller.node.send('work'))
    await team.world.advance(60 * SECOND)
    assert.deepEqual([await running, team.runs.length], ['worker1', 1])
    handle.setReady(true)
    await team.run(waiting.result())
    await sleeper.restart()
    await team.run(sleeper.node.task(left.id).result())
    assert.equal(team.runs.length, 3)
  })
})

describe('a drain', () => {
  it('fails no call, resolves when the work has ended, and can be undone', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, { concurrency: 1 })
    const callers = [team.caller, await team.start('second'), await team.start('third')]
    const calls = callers.flatMap(({ node }) =>
      times(4, (n) => node.call('work', SECOND, n % 2 ? { key: `k${n}` } : {}))
    )
    await team.started(2)
    await team.world.advance(200)
    assertBetween(await team.time(() => team.run(team.worker.node.drain())), 700, 900)
    await team.run(Promise.all(calls))
    assert.deepEqual([team.runsAt(team.worker).length, team.runs.length], [1, 12])
    team.worker.node.resume()
    assert.equal(await team.call('work', 0, { to: 'worker1' }), 'worker1')
  })

  it("still answers a repeated key, and serves the node's own handlers", async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork()
    const holder = await team.call('work', 0, { key: 'k' })
    const machine = team.workers.find(({ name }) => name === holder)
    await team.provide(machine, 'inner', {}, () => 'inner')
    await team.provide(machine, 'outer', {}, ({ ctx, sleep }) => sleep(SECOND).then(() => ctx.call('inner')))
    const outer = team.caller.node.call('outer')
    await team.started(2)
    void machine.node.drain()
    assert.equal(await team.run(outer), 'inner')
    for (const { node } of [team.caller, await team.start('replica', { agent: 'caller' })])
      assert.equal(await team.run(node.call('work', 0, { key: 'k' })), holder)
    assert.equal(team.runsOf('work').length, 1)
  })
})

describe('an operator', () => {
  it('drains, resumes and weighs an instance or one capability, which nobody else may', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork()
    const { node } = await team.start('ops', { roles: ['operator'] })
    const act = (action, input) => team.run(node.call(`reach.${action}`, input, { to: 'worker1' }))
    await team.fails(team.caller.node.call('reach.drain', {}, { to: 'worker1' }), 'DENIED', 'not-run')
    await team.fails(node.call('reach.drain', { capability: 'wrok' }, { to: 'worker1' }), 'INVALID_INPUT', 'not-run')
    assert.deepEqual(await act('drain', { capability: 'work' }), { state: 'draining', weight: 1, jobs: 0 })
    assert.deepEqual(await sharesOver(team, SECOND), [0, 1])
    assert.equal((await act('resume', { capability: 'work' })).state, 'ready')
    await act('weight', { weight: 10 })
    await act('weight', { weight: 0.001, capability: 'work' })
    await team.world.advance(100)
    assert.equal((await team.run(node.find('work')))[0].providers[0].weight, 0.01)
    assertBetween((await sharesOver(team, 2 * SECOND))[0], 0, 0.15)
  })
})

describe('an alias', () => {
  it('calls the capability, and shares its keys, from any replica and after a rename', async () => {
    const team = await startTeam({ workers: 5 })
    const old = team.workers.map(({ node }) => node.provide('old', () => `old at ${node.name}`))
    await team.world.advance(100)
    const first = await team.call('old', 0, { key: 'before' })
    for (const handle of old) handle.withdraw()
    await team.provideWork(team.workers, { aliases: ['old'] })
    assert.equal(await team.call('work', 0, { key: 'before' }), first)
    for (const key of ['a', 'b', 'c']) {
      const { node } = team.caller
      const task = team.run(node.send('old', 50, { key })).then((sent) => sent.result())
      const results = await team.run(Promise.all([task, node.call('work', 50, { key }), node.call('old', 50, { key })]))
      assert.equal(new Set(results).size, 1)
    }
    assert.equal(team.runs.length, 3)
    await team.fails(team.caller.node.call('work', 1, { key: 'before' }), 'KEY_CONFLICT', 'not-run')
  })

  it('and the other options are refused when wrong, and nothing changes', async () => {
    const team = await startTeam()
    const handle = await team.provideWork(team.workers, { aliases: ['job'] })
    const { node } = team.worker
    assert.throws(() => node.provide('job', never), /cannot take the name "job", which calls "work"/)
    const wrong = {
      version: '1.2',
      aliases: ['reach.status'],
      cost: -1,
      weight: 0,
      ready: never,
      rateLimit: { calls: 0 }
    }
    for (const [option, value] of Object.entries(wrong))
      assert.throws(() => handle.update({ [option]: value }), { code: 'INVALID_OPTION', message: RegExp(option) })
    assert.throws(() => node.setWeight(0), { code: 'INVALID_OPTION' })
    assert.throws(() => handle.setReady('no'), { code: 'INVALID_OPTION' })
    assert.equal(await team.call('job'), 'worker1')
  })
})
