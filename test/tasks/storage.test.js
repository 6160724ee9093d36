import assert from 'node:assert/strict'
import { mock } from 'node:test'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { auditOf, DAY, errorOf, foldersOf, ledgerOf, MINUTE, onWrite, SECOND, startTeam } from './team.js'

const EMPTY = { bytes: 0, tasks: 0 }

/** As if the node had run for that long, which costs less than letting the time pass. */
async function age(team, machine, ms) {
  await team.close(machine)
  const key = `${machine.node.team.id}/ledger`
  const [runningMs, ...rest] = unpack(machine.disk.get(key))
  machine.disk.write([[key, pack([runningMs + ms, ...rest])]])
  await machine.restart()
  await team.world.advance(SECOND)
}

describe('what tasks keep', () => {
  const provideWork = (team) =>
    team.provide(team.worker, 'work', {}, async ({ ctx, input, sleep }) => {
      await ctx.progress('begun')
      await sleep(100)
      return input ?? assert.fail()
    })

  it('is released at the provider at once, and swept at the sender after 24 hours, except dead letters', async () => {
    const team = await startTeam()
    await provideWork(team)
    const [done, dead, canceled] = [await team.send('work', 1), await team.send('work'), await team.send('absent')]
    await team.cancel(canceled)
    await team.world.advance(SECOND)
    assert.deepEqual([foldersOf(team.worker), ledgerOf(team.worker)], [[], EMPTY])
    await age(team, team.caller, DAY - MINUTE)
    assert.deepEqual([await team.result(done), await team.updates(done)], [1, ['begun']])
    await team.world.advance(2 * MINUTE + SECOND)
    for (const id of [done, canceled]) await team.fails(team.task(id).result(), 'NO_SUCH_TASK', 'unknown', /24 hours/)
    await age(team, team.caller, DAY)
    assert.deepEqual(foldersOf(team.caller), ['dead', 'task'])
    await age(team, team.caller, 1000 * DAY)
    await team.dead('discard', dead)
    assert.deepEqual([foldersOf(team.caller), ledgerOf(team.caller)], [[], EMPTY])
  })

  it('is not read to list the unfinished ones, wherever those wait', async () => {
    const team = await startTeam()
    await team.provideEcho()
    const finished = await team.sendMany(40, (index) => ['echo', index])
    await team.results(finished)
    const lined = await team.sendMany(40, () => ['absent', null, { affinity: 'one' }])
    const delayed = await team.send('echo', 1, { delayMs: MINUTE })
    const { disk, node } = team.caller
    const reads = ['get', 'range'].map((method) => mock.method(disk, method))
    const list = async (options) => (await team.run(node.tasks({ state: 'waiting', ...options }))).map(({ id }) => id)
    assert.deepEqual(await list(), [...lined, delayed])
    assert.deepEqual(await list({ after: lined[3], limit: 2 }), lined.slice(4, 6))
    const keys = reads.flatMap((read) => read.mock.calls.flatMap((call) => [call.arguments, call.result].flat(3)))
    const wasRead = (id) => keys.includes(`${node.team.id}/task/${id}`)
    assert.deepEqual([wasRead(delayed), finished.filter(wasRead)], [true, []])
  })

  it('stays at the provider for a week past the deadline, for a sender that is away', async () => {
    const team = await startTeam()
    await provideWork(team)
    await team.send('work', 1)
    await team.started()
    team.caller.crash()
    await team.world.advance(SECOND)
    await age(team, team.worker, 8 * DAY - MINUTE)
    assert.deepEqual(foldersOf(team.worker), ['expiry', 'key', 'updates'])
    await age(team, team.worker, 2 * MINUTE)
    assert.deepEqual([foldersOf(team.worker), ledgerOf(team.worker)], [[], EMPTY])
  })

  describe('with no room', () => {
    it('a full outbox refuses a send, and still finishes and replays what it has', async () => {
      const team = await startTeam({ caller: { settings: { maxStoredBytes: 1024 * 1024 } } })
      const dead = await team.send('work', 'dead', { timeoutMs: 5 * SECOND })
      await team.run(errorOf(team.task(dead).result()))
      const ids = await team.sendMany(2, () => ['work', 'x'.repeat(600_000)])
      await team.fails(team.caller.node.send('work', 1), 'STORE_FULL', 'not-run', /1 MiB.*maxStoredBytes/)
      await provideWork(team)
      await team.dead('replay', dead)
      assert.equal((await team.results([...ids, dead])).at(-1), 'dead')
      assert.equal(team.runs.length, 3)
    })

    it("a sender's full disk refuses a send, and loses nothing that it has taken", async () => {
      const team = await startTeam()
      await provideWork(team)
      const ids = [await team.send('work', 1), await team.send('work', 2, { delayMs: SECOND })]
      const canceled = await team.send('absent')
      team.caller.disk.isFull = true
      for (const options of [{}, { key: 'k' }, { delayMs: 10 }, { affinity: 'a' }, { timeoutMs: 1 }])
        await team.fails(team.caller.node.send('work', 3, options), 'STORE_FAILED', 'not-run', /it is full/)
      await team.fails(team.task(canceled).cancel(), 'STORE_FAILED', 'unknown')
      await team.world.advance(5 * SECOND)
      team.caller.disk.isFull = false
      ids.push(await team.send('work', 4, { affinity: 'a', key: 'k' }))
      assert.deepEqual(await team.results(ids), [1, 2, 4])
      await team.fails(team.task(canceled).result(), 'CANCELED', 'not-run')
      assert.deepEqual([team.runs.length, await team.close(team.caller)], [3, { waitingTasks: 0 }])
    })

    it('a task that cannot be read stops the start with an error, and is left as it is', async () => {
      const team = await startTeam()
      const key = `${team.caller.node.team.id}/task/${await team.send('absent')}`
      await team.close(team.caller)
      team.caller.disk.write([[key, Buffer.of(7)]])
      await assert.rejects(team.caller.restart(), { code: 'STORE_DAMAGED' })
      assert.deepEqual([...team.caller.disk.get(key)], [7])
    })

    it('a refused task is not stored by its next write, nor counted in the ledger of the next batch', async () => {
      let refuse
      const wrapStore = onWrite((write) => (refuse === null ? new Promise((_, reject) => (refuse = reject)) : write()))
      const team = await startTeam({ caller: { wrapStore } })
      await team.world.advance(SECOND)
      refuse = null
      const refused = team.caller.node.send('echo', 'refused')
      await team.provideEcho()
      const taken = team.caller.node.send('absent')
      await team.world.advance(SECOND)
      refuse(new Error('no space left'))
      await team.fails(refused, 'STORE_FAILED', 'not-run')
      await team.run(taken)
      await team.caller.restart()
      assert.deepEqual(ledgerOf(team.caller), { ...auditOf(team.caller), tasks: 1 })
      assert.deepEqual([(await team.run(team.caller.node.tasks())).length, team.runs], [1, []])
    })

    for (const idempotent of [false, true]) {
      it(`a provider's full disk sends ${idempotent ? 'idempotent ' : ''}tasks on to another`, async () => {
        const team = await startTeam({ workers: 2 })
        await team.provideEcho({ idempotent })
        await team.link()
        team.worker.disk.isFull = true
        const ids = await team.sendMany(10, (index) => ['echo', index])
        await team.results(ids)
        assert.deepEqual([team.runsAt(team.workers[1]).length, team.runs.length], [10, 10])
      })
    }

    for (const [sort, offer, options] of [
      ['a keyed', {}, { key: 'k' }],
      ['an idempotent', { idempotent: true }, {}]
    ]) {
      it(`a provider keeps the result of ${sort} task until it can store it`, async () => {
        const team = await startTeam()
        await team.provideEcho(offer, SECOND)
        const id = await team.send('echo', 1, options)
        await team.started()
        team.worker.disk.isFull = true
        await team.world.advance(10 * SECOND)
        assert.notEqual((await team.status(id)).state, 'done')
        team.worker.disk.isFull = false
        assert.deepEqual([await team.result(id), team.runs.length], [1, 1])
      })
    }

    it('any other result needs only room at its sender, and does not keep its provider from closing', async () => {
      const team = await startTeam()
      await team.provideEcho({}, SECOND)
      const id = await team.send('echo', 1)
      await team.started()
      team.worker.disk.isFull = true
      assert.equal(await team.result(id), 1)
      assert.ok((await team.time(() => team.close(team.worker, { graceMs: MINUTE }))) < 5 * SECOND)
    })

    it('a result that neither side can store outlasts the restart of its sender', async () => {
      const team = await startTeam()
      await team.provideEcho({}, SECOND)
      const id = await team.send('echo', 1)
      await team.started()
      team.worker.disk.isFull = team.caller.disk.isFull = true
      await team.world.advance(10 * SECOND)
      assert.notEqual((await team.status(id)).state, 'done')
      team.caller.powerCut()
      team.caller.disk.isFull = false
      await team.caller.restart()
      assert.deepEqual([await team.result(id), team.runs.length], [1, 1])
    })
  })
})
