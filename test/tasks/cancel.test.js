import assert from 'node:assert/strict'
import { foldersOf, HOUR, MINUTE, SECOND, startTeam, untilAborted } from './team.js'

describe('canceling a task', () => {
  let team
  beforeEach(async () => (team = await startTeam()))

  const provideHang = () => team.provide(team.worker, 'hang', { concurrency: 1 }, ({ ctx }) => untilAborted(ctx))
  const assertCanceled = async (id, outcome) => {
    assert.equal((await team.status(id)).state, 'canceled')
    await team.fails(team.task(id).result(), 'CANCELED', outcome)
  }

  for (const [where, options] of Object.entries({
    waiting: {},
    backlogged: { affinity: 'a' },
    delayed: { delayMs: 5 * SECOND }
  })) {
    for (const restarts of ['before', 'after']) {
      it(`that is ${where} keeps it alone from running, with a restart ${restarts}`, async () => {
        const ids = await team.sendMany(3, (index) => ['echo', index, options])
        if (restarts === 'before') await team.caller.restart()
        assert.equal((await team.cancel(ids[1])).state, 'canceled')
        if (restarts === 'after') {
          team.caller.powerCut()
          await team.caller.restart()
        }
        await team.provideEcho()
        await team.results([ids[0], ids[2]])
        await assertCanceled(ids[1], 'not-run')
        assert.deepEqual([team.inputs(), await team.dead('list')], [[0, 2], []])
      })
    }
  }

  it('that is queued takes it from the inbox, and one that runs is signalled', async () => {
    await provideHang()
    const [running, queued] = await team.sendMany(2, (index) => ['hang', index])
    await team.accepted(running, queued)
    await team.cancel(queued)
    await team.cancel(running)
    await team.world.advance(SECOND)
    await assertCanceled(queued, 'not-run')
    await assertCanceled(running, 'unknown')
    assert.deepEqual([team.inputs(), team.runs[0].ctx.signal.reason.code], [[0], 'CANCELED'])
    assert.deepEqual([foldersOf(team.worker), foldersOf(team.caller)], [[], ['expiry', 'task']])
  })

  it('that ignores its signal is not undone by its result, and holds its affinity key until then', async () => {
    await team.provideEcho({}, 5 * SECOND)
    const [first, second] = await team.sendMany(2, (index) => ['echo', index, { affinity: 'a' }])
    await team.accepted(first)
    await team.cancel(first)
    await team.caller.restart()
    assert.equal(await team.result(second), 1)
    assert.ok(team.runs[1].at - team.runs[0].at >= 5 * SECOND)
    await assertCanceled(first, 'unknown')
  })

  it('that has ended changes nothing', async () => {
    await team.provideEcho()
    const id = await team.send('echo', 1)
    await team.result(id)
    assert.deepEqual([(await team.cancel(id)).state, await team.result(id)], ['done', 1])
  })

  it('reaches a provider that was cut off, after the sender has restarted', async () => {
    await provideHang()
    const id = await team.send('hang')
    const { ctx } = await team.started()
    team.world.partition([team.worker])
    await team.cancel(id)
    await team.caller.restart()
    await team.world.advance(10 * SECOND)
    assert.equal(ctx.signal.aborted, false)
    team.world.heal()
    await team.run(() => ctx.signal.aborted, MINUTE)
    await assertCanceled(id, 'unknown')
  })

  it('reaches the inbox of a provider that was down, after both have restarted', async () => {
    await team.provideEcho({ concurrency: 1 }, HOUR)
    const ids = await team.sendMany(2, (index) => ['echo', index])
    await team.accepted(...ids)
    team.worker.crash()
    assert.equal((await team.cancel(ids[1])).error.outcome, 'unknown')
    await team.caller.restart()
    await team.worker.restart()
    await team.world.advance(5 * SECOND)
    await team.provideEcho()
    await assertCanceled(ids[1], 'not-run')
    assert.deepEqual(team.inputs(), [0])
  })

  it('cancels the tasks that it has sent', async () => {
    await provideHang()
    let child
    await team.provide(team.worker, 'parent', {}, async ({ ctx }) => (child = await ctx.send('hang')).result())
    const id = await team.send('parent')
    const { ctx } = await team.started(2)
    await team.cancel(id)
    await team.run(() => ctx.signal.aborted, SECOND)
    await team.fails(child.result(), 'CANCELED', 'unknown')
  })

  for (const [when, idempotent, options] of [
    ['is down', false, {}],
    ['is down', true, {}],
    ['is down', false, { key: 'k' }],
    ['has restarted', true, {}],
    ['has restarted', true, { key: 'k' }]
  ]) {
    it(`cancels its children though its provider ${when}, with ${JSON.stringify({ idempotent, ...options })}`, async () => {
      const children = []
      await team.provide(team.worker, 'parent', { idempotent }, async ({ ctx }) => {
        children.push((await ctx.send('pay')).id)
        return untilAborted(ctx)
      })
      const id = await team.send('parent', 1, options)
      await team.run(() => children.length === 1)
      await team.send('parent', 2)
      await team.run(() => children.length === 2)
      team.worker.crash()
      if (when === 'is down') await team.cancel(id)
      await team.worker.restart()
      await team.world.advance(5 * SECOND)
      await team.cancel(id)
      await team.world.advance(5 * SECOND)
      const [canceled, other] = children.map((child) => team.worker.node.task(child))
      await team.provide(team.caller, 'pay', {}, () => 'paid')
      await team.fails(canceled.result(), 'CANCELED', 'not-run')
      assert.equal(await team.run(other.result()), 'paid')
      assert.ok(!foldersOf(team.worker).includes('child'))
    })
  }

  it('spares the children of keyed work that has a result, which others may have been given', async () => {
    let child
    await team.provide(team.worker, 'parent', {}, async ({ ctx, sleep }) => {
      child = await ctx.send('pay')
      await sleep(SECOND)
    })
    const id = await team.send('parent', 1, { key: 'k' })
    await team.started()
    team.caller.crash()
    await team.world.advance(2 * SECOND)
    team.worker.crash()
    await team.caller.restart()
    assert.equal((await team.cancel(id)).state, 'canceled')
    await team.worker.restart()
    await team.world.advance(10 * SECOND)
    assert.equal((await team.run(team.worker.node.task(child.id).status())).state, 'waiting')
  })
})
