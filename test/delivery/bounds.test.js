import assert from 'node:assert/strict'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { assertBetween, assertFailure, errorOf, limits, MINUTE, never, SECOND, startTeam, times } from './team.js'

const MiB = 1024 * 1024

/** For limits that would take too much time or memory to reach. */
async function withLimit(name, value, test) {
  const shipped = limits[name]
  limits[name] = value
  await test().finally(() => (limits[name] = shipped))
}

describe('promise 7: everything is bounded', () => {
  it('refuses a payload past 16 MiB or 128 levels, either way, and carries on', async () => {
    const team = await startTeam()
    const nested = (depth) => (depth === 0 ? 0 : [nested(depth - 1)])
    const values = { large: new Uint8Array(16 * MiB), deep: nested(129), fine: nested(128) }
    await team.provide(team.worker, 'get', { idempotent: true }, ({ input }) => values[input])
    for (const [name, limit] of [
      ['large', /16 MiB/],
      ['deep', /128 levels/]
    ]) {
      await team.fails(team.caller.node.call('get', values[name]), 'TOO_LARGE', 'not-run', limit)
      await team.fails(team.caller.node.call('get', name), 'TOO_LARGE', 'failed', limit)
    }
    assert.deepEqual(await team.call('get', 'fine'), values.fine)
    assert.equal(team.runs.length, 3)
  })

  it("refuses work past a capability's queue, and serves the others", async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'stuck', { concurrency: 1 }, never)
    await team.provideWork()
    const other = await team.start('other')
    times(limits.queuedJobs + 1, () => other.node.notify('stuck'))
    await team.run(() => team.seen('job.queued').length === limits.queuedJobs)
    const error = await team.run(errorOf(other.node.call('stuck', 0, { timeoutMs: SECOND })))
    assertFailure(error, 'BUSY', 'not-run', /1024 queued calls/)
    assert.equal(await team.call('work'), 'worker1')
  })

  it('refuses calls past the bytes that a node may have open', async () => {
    const team = await startTeam({ workers: 0 })
    await withLimit('openCallBytes', MiB, async () => {
      const call = () => team.caller.node.call('absent', new Uint8Array(0.6 * MiB))
      const first = call()
      await team.fails(call(), 'BUSY', 'not-run', /1 MiB of their inputs/)
      await team.fails(first, 'NO_PROVIDER', 'not-run')
      await team.fails(call(), 'NO_PROVIDER', 'not-run')
    })
  })

  for (const side of ['caller', 'worker']) {
    it(`refuses new keys when the ${side}'s store is full, and forgets no old one`, async () => {
      const team = await startTeam({ [side]: { settings: { maxStoredBytes: 2000 } } })
      await team.provide(team.worker, 'count', {}, () => team.runs.length)
      const call = (number) =>
        team.run(team.caller.node.call('count', 0, { key: `K${number}` }).catch((error) => error))
      const results = []
      for (let number = 0; number < 20; number++) results.push(await call(number))
      assertFailure(results.at(-1), 'STORE_FULL', 'not-run', /maxStoredBytes/)
      await team[side].restart()
      if (side === 'worker') await team.provide(team.worker, 'count', {}, () => team.runs.length)
      assertFailure(await call(20), 'STORE_FULL', 'not-run')
      assert.equal(await call(0), 1)
      await team.call('count')
    })
  }

  it('takes no more work from a caller that is not reading its results', async () => {
    const team = await startTeam()
    const result = new Uint8Array(8 * MiB)
    await team.provide(team.worker, 'get', {}, () => result)
    await team.link()
    team.world.block(team.worker, team.caller)
    const calling = Promise.all(times(12, () => team.caller.node.call('get').then(({ length }) => length)))
    await team.world.advance(SECOND)
    assertBetween(team.runs.length, 8, 9)
    team.world.heal()
    assert.deepEqual(
      await team.run(calling),
      times(12, () => result.length)
    )
  })

  it('refuses capabilities past what a manifest holds', async () => {
    const { caller } = await startTeam({ workers: 0 })
    const provide = (index) => caller.node.provide(`c${index}`, { description: 'x'.repeat(4000) }, never)
    assert.throws(() => times(100, provide), { code: 'TOO_LARGE', message: /192 KiB/ })
  })

  it('keeps nothing of work that has ended, whether its caller stays, closes or crashes', async () => {
    setFlagsFromString('--expose-gc')
    const collectGarbage = runInNewContext('gc')
    const team = await startTeam({ worker: { observe: undefined } })
    const held = []
    team.worker.node.provide('hold', { concurrency: 2 }, async (input, ctx) => {
      held.push(new WeakRef(input), new WeakRef(ctx.signal))
    })
    for (const ending of ['stay', 'close', 'crash']) {
      const guest = await team.start(ending)
      await team.run(
        Promise.all(times(10, (index) => guest.node.call('hold', {}, index % 2 ? { key: `${index}` } : {})))
      )
      if (ending === 'close') await team.run(guest.node.close())
      if (ending === 'crash') guest.crash()
    }
    await team.world.advance(SECOND)
    collectGarbage()
    assert.deepEqual([held.length, held.filter((ref) => ref.deref()).length], [60, 0])
  })

  it('serves any number of callers that come and crash', async () => {
    const team = await startTeam()
    await team.provideWork()
    await withLimit('sessions', 2, async () => {
      for (let run = 0; run < 5; run++) {
        await team.call('work')
        await team.world.advance(100)
        await team.caller.restart()
      }
    })
  })

  it('writes nothing for calls with no key', async () => {
    const team = await startTeam()
    await team.provideWork()
    await team.world.advance(MINUTE / 2)
    const sizes = () => [team.caller.disk.size, team.worker.disk.size]
    const before = sizes()
    await team.callAll(2000, 'work', 20)
    assert.deepEqual(sizes(), before)
    await team.world.advance(SECOND)
    assert.deepEqual(sizes(), before)
  })

  it('takes a task at the limit on open calls, which tasks do not count towards', async () => {
    const team = await startTeam()
    await team.provideWork()
    await withLimit('openCalls', 0, async () => {
      await team.fails(team.caller.node.call('work'), 'BUSY', 'not-run')
      const task = await team.run(team.caller.node.send('work'))
      assert.equal(await team.run(task.result()), 'worker1')
    })
  })
})
