import assert from 'node:assert/strict'
import { assertBetween, assertFailure, errorOf, MINUTE, never, onWrite, SECOND, startTeam, times } from './team.js'

describe('close', () => {
  it('lets running work finish, and hands queued work back', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.worker, { concurrency: 1 })
    const running = team.caller.node.call('work', 5 * SECOND)
    await team.started()
    const queued = team.workers[1].node.call('work', 0, { attempts: 1 })
    await team.run(() => team.seen('job.queued').length > 0)
    const closing = team.worker.node.close()
    await team.provideWork(team.workers[1])
    assert.equal(await team.run(queued, 100), 'worker2')
    assertBetween(await team.time(() => team.run(closing)), 4 * SECOND, 5 * SECOND)
    assert.equal(await team.run(running), 'worker1')
  })

  it('gives up after its grace, which a second `close` can shorten', async () => {
    for (const [graceMs, expectedMs] of [
      [undefined, 10 * SECOND],
      [SECOND, SECOND]
    ]) {
      const team = await startTeam()
      await team.provide(team.worker, 'stuck', {}, never)
      const failing = errorOf(team.caller.node.call('stuck'))
      const { ctx } = await team.started()
      const closing = Promise.all([team.worker.node.close(), team.worker.node.close({ graceMs })])
      assertBetween(await team.time(() => team.run(closing)), expectedMs, expectedMs + 100)
      assertFailure(await failing, 'UNREACHABLE', 'unknown', /graceMs/)
      assert.equal(ctx.signal.reason.code, 'CLOSED')
    }
  })

  it('finishes the calls and notifications made just before it, to itself too', async () => {
    const team = await startTeam()
    const { node } = team.caller
    await team.provideWork()
    const notes = []
    node.provide('note', { concurrency: 1 }, async (note) => notes.push(note))
    node.provide('relay', async (_, ctx) => [
      await ctx.call('work', SECOND),
      await ctx.call('note', 'nested'),
      await node.call('note', 'plain')
    ])
    const calls = [
      node.call('work', 50),
      node.call('relay'),
      node.call('note', 'keyed', { key: 'K' }),
      node.call('note', 'own')
    ]
    node.notify('work')
    node.notify('note', 'notified')
    await team.run(Promise.all([...calls, node.close()]), 1200)
    assert.deepEqual(notes.toSorted(), ['keyed', 'nested', 'notified', 'own', 'plain'])
    assert.equal(team.runs.length, 3)
  })

  it('refuses what comes after it, so that loops of calls to itself end', async () => {
    const team = await startTeam({ workers: 0 })
    const { node } = team.caller
    await team.provideWork(team.caller)
    const loop = async (index) => {
      for (;;) await node.call('work', 30 + index)
    }
    const loops = Promise.all(times(8, (index) => errorOf(loop(7 * index))))
    await team.world.advance(200)
    await team.run(node.close(), 300)
    for (const error of await loops) assertFailure(error, 'CLOSED', 'not-run')
    assert.throws(() => node.provide('late', never), { code: 'CLOSED' })
    assert.throws(() => node.notify('work'), { code: 'CLOSED' })
    await assert.rejects(node.find(), { code: 'CLOSED' })
  })

  it('fails no call in a rolling restart', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, { concurrency: 4 })
    let [isRolling, calls] = [true, 0]
    const loop = async (index) => {
      while (isRolling)
        await team.caller.node
          .call('work', index, { attempts: 1, ...(index % 4 === 0 && { key: `${calls}/${index}` }) })
          .then(() => calls++)
    }
    const loops = Promise.all(times(12, loop))
    for (const worker of [...team.workers, ...team.workers]) {
      await team.world.advance(53)
      await team.run(worker.node.close(), 200)
      await worker.restart()
      await team.provideWork(worker, { concurrency: 4 })
    }
    isRolling = false
    await team.run(loops, SECOND)
    assert.equal(team.runs.length, calls)
  })

  it('tells a caller that is slow to read what has not started', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.worker)
    await team.link()
    const answered = team.caller.node.call('work')
    await team.started()
    team.world.block(team.caller, team.worker)
    const unsent = team.caller.node.call('work')
    await team.provideWork(team.workers[1])
    await team.run(team.worker.node.close())
    assert.deepEqual(await team.run(Promise.all([answered, unsent]), SECOND), ['worker1', 'worker2'])
  })

  for (const [sync, outcome] of [
    [1, 'worker2'],
    [2, 'worker1']
  ]) {
    it(`gives a certain answer for keyed work whose ${sync === 1 ? 'start' : 'result'} is being synced`, async () => {
      let syncs = 0
      const slowly = (write, changes) => {
        if (!changes.some(([key]) => key.includes('/key/')) || ++syncs !== sync) return write()
        return new Promise((resolve) => team.worker.clock.after(300, resolve)).then(write)
      }
      const team = await startTeam({ workers: 2, worker: { wrapStore: onWrite(slowly) } })
      await team.provideWork(team.worker)
      const calling = team.caller.node.call('work', 0, { key: 'K' })
      await team.run(() => syncs === sync)
      const closing = team.worker.node.close({ graceMs: 0 })
      await team.provideWork(team.workers[1])
      assert.deepEqual([await team.run(calling), team.runs.length], [outcome, 1])
      await team.run(closing)
    })
  }

  it('leaves no timer behind, whatever was under way', async () => {
    const team = await startTeam({ workers: 3 })
    const { node, clock } = team.caller
    await team.provideWork()
    await team.provide(team.caller, 'stuck', { concurrency: 1 }, never)
    await team.provide(team.caller, 'fail', { idempotent: true }, () => assert.fail())
    for (const worker of team.workers) worker.freeze()
    let [isClosed, lateTimers] = [false, []]
    const after = clock.after.bind(clock)
    clock.after = (delayMs, action) => {
      const { stack } = new Error()
      return after(
        delayMs,
        () => (isClosed && /src\/(delivery|routing|running)/.test(stack) && lateTimers.push(stack), action())
      )
    }
    const calls = [
      ['work'],
      ['work', 0, { key: 'K' }],
      ['work', 0, { key: 'K' }],
      ['stuck'],
      ['stuck'],
      ['absent'],
      ['fail', 0, { backoff: { initialMs: 5000 } }]
    ]
    const failing = Promise.all(calls.map((call) => errorOf(node.call(...call))))
    await team.run(node.close({ graceMs: 500 }))
    isClosed = true
    await team.run(failing, 0)
    await team.world.advance(3 * MINUTE)
    assert.deepEqual(lateTimers, [])
  })
})
