import assert from 'node:assert/strict'
import { assertBetween, HOUR, MINUTE, never, onWrite, SECOND, startTeam, times } from './team.js'

describe('the order of tasks', () => {
  const PRIORITIES = ['low', 'normal', 'high']

  it('follows priority after a restart, and starves none', async () => {
    const team = await startTeam()
    const ids = await team.sendMany(90, (index) => ['echo', index, { priority: PRIORITIES[index % 3] }])
    await team.caller.restart()
    await team.provideEcho({ concurrency: 1 })
    await team.results(ids)
    const levels = team.inputs().map((index) => index % 3)
    assert.deepEqual(levels.slice(0, 8), Array(8).fill(2))
    assert.ok(Math.max(levels.indexOf(0), levels.indexOf(1)) < levels.lastIndexOf(2))
    assert.deepEqual(
      team.inputs().filter((index) => index % 3 === 1),
      times(30, (index) => 3 * index + 1)
    )
  })

  it("follows priority in a provider's inbox, after its restart and with the sender away", async () => {
    const team = await startTeam()
    await team.provideEcho({ concurrency: 1 }, HOUR)
    await team.accepted(await team.send('echo', 'first'))
    for (let index = 0; index < 9; index++)
      await team.accepted(await team.send('echo', index, { priority: PRIORITIES[index % 3] }))
    team.caller.crash()
    team.worker.powerCut()
    await team.worker.restart()
    await team.provideEcho({ concurrency: 1 })
    await team.started(10)
    assert.deepEqual(team.inputs(), ['first', 2, 5, 8, 1, 4, 7, 0, 3, 6])
  })

  it('follows delays, which count the time that the sender is down', async () => {
    const team = await startTeam()
    await team.provideEcho({ concurrency: 1 })
    const sentAt = team.world.now
    const delays = [40, 9, 8, 7, 6, 5, 30]
    const ids = await team.sendMany(7, (at) => ['echo', delays[at], { delayMs: delays[at] * SECOND }])
    team.caller.powerCut()
    await team.world.advance(20 * SECOND)
    await team.caller.restart()
    await team.results(ids)
    assert.deepEqual(team.inputs(), [5, 6, 7, 8, 9, 30, 40])
    for (const { at, input } of team.runs.slice(5)) assertBetween(at - sentAt, input * SECOND, (input + 1) * SECOND)
  })

  it('with an affinity key is as sent, at one instance, whatever their keys, delays and priorities', async () => {
    const team = await startTeam({ workers: 3 })
    await team.provideEcho({}, 50)
    const extras = [(index) => ({ key: `k${index}` }), () => ({ delayMs: 200 }), () => ({ priority: 'high' })]
    const ids = await team.sendMany(24, (index) => ['echo', index, { affinity: 'a', ...extras[index % 3](index) }])
    for (const runs of [8, 16]) {
      await team.started(runs)
      await team.caller.restart()
    }
    await team.results(ids)
    assert.deepEqual(team.inputs(), times(24, Number))
    assert.equal(team.runsAt(team.runs[0].machine).length, 24)
    for (const [index, { at }] of team.runs.slice(1).entries()) assert.ok(at - team.runs[index].at >= 50)
  })

  it('keeps a call behind a task that is still being stored when the one before it ends', async () => {
    let onSync
    const wrapStore = onWrite((write, _, { sync }) => (sync && onSync?.(), write()))
    const team = await startTeam({ caller: { wrapStore } })
    await team.provideEcho({}, SECOND)
    const options = { affinity: 'a' }
    const first = await team.send('echo', 0, options)
    await team.started()
    const later = new Promise((resolve) => {
      onSync = () => {
        onSync = undefined
        const { node } = team.caller
        queueMicrotask(() => resolve(Promise.all([node.send('echo', 1, options), node.call('echo', 2, options)])))
      }
    })
    await team.result(first)
    await team.run(later)
    await team.started(3)
    assert.deepEqual(team.inputs(), [0, 1, 2])
  })

  it('holds through a backlog that is too large for memory, beside one that has no provider', async () => {
    const team = await startTeam()
    const filler = new Uint8Array(9 * 1024 * 1024)
    await team.sendMany(5, () => ['absent', filler])
    const deep = await team.send('absent', 0, { timeoutMs: SECOND })
    await team.fails(team.task(deep).result(), 'NO_PROVIDER', 'not-run')
    await team.provideEcho()
    assert.equal(await team.result(await team.send('echo', 1), SECOND), 1)
  })

  it('holds through a backlog that is longer than its window, and a restart', async () => {
    const team = await startTeam()
    const ids = await team.sendMany(2600, (index) => ['echo', index])
    await team.caller.restart()
    await team.provideEcho({ concurrency: 1000 })
    await team.result(ids.at(-1))
    assert.deepEqual(team.inputs(), times(2600, Number))
  })

  it("fills a new provider's slots from deep in a backlog, though no task ends meanwhile", async () => {
    const [quick, slots] = [2100, 800]
    const team = await startTeam({ workers: 2 })
    await team.sendMany(quick + 100 + slots, (index) => ['work', index])
    const work = ({ input }) => (input < quick ? input : never())
    await team.provide(team.workers[0], 'work', { concurrency: 50 }, work)
    await team.world.advance(5 * SECOND)
    await team.provide(team.workers[1], 'work', { concurrency: slots }, work)
    await team.world.advance(20 * SECOND)
    assert.ok(team.runsAt(team.workers[1]).length >= slots)
  })

  describe('deep in a backlog, with a busy provider', () => {
    /** 900 tasks are left, and only the first few hundred are in memory. */
    async function startStalled() {
      const team = await startTeam()
      const ids = await team.sendMany(3000, (index) => ['work', index])
      await team.provide(team.worker, 'work', { concurrency: 50 }, ({ input }) => (input < 2100 ? input : never()))
      await team.result(ids[2099])
      await team.world.advance(SECOND)
      return { team, ids }
    }

    it('lets a task that is awaited queue there', async () => {
      const { team, ids } = await startStalled()
      await team.run(team.task(ids.at(-1)).accepted(), SECOND)
      assert.equal((await team.status(ids.at(-1))).state, 'accepted')
    })

    it('is handed over by a sender that closes', async () => {
      const { team } = await startStalled()
      team.events.length = 0
      await team.close(team.caller)
      assert.ok(team.seen('job.queued').length > 800, `${team.seen('job.queued').length} were handed over`)
    })
  })

  it('skips no task whose write is under way when its backlog is read', async () => {
    let whileReading
    let afterWrite
    const wrapStore = (store) => {
      const range = store.range.bind(store)
      store.range = async (bounds) => {
        if (bounds.from.includes('/queue/')) await whileReading?.()
        return range(bounds)
      }
      return onWrite((write) => write().then(() => afterWrite?.()))(store)
    }
    const team = await startTeam({ caller: { wrapStore } })
    const [, canceled] = await team.sendMany(2, (index) => ['echo', index, { affinity: 'a' }])
    await team.cancel(canceled)
    let sending
    whileReading = () =>
      new Promise((read) => {
        whileReading = undefined
        afterWrite = () => (read(), new Promise((resolve) => team.caller.clock.after(20, resolve)))
        sending = team.caller.node.send('echo', 2, { affinity: 'a' })
      })
    await team.provideEcho()
    await team.run(() => sending)
    assert.equal(await team.result((await team.run(sending)).id, MINUTE), 2)
  })
})
