import assert from 'node:assert/strict'
import { foldersOf, HOUR, never, SECOND, startTeam, times } from './team.js'

describe('closing with tasks', () => {
  it('a provider finishes what it runs, and hands the rest back for no attempt', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideEcho({ concurrency: 1 }, SECOND, team.worker)
    const ids = await team.sendMany(4, (index) => ['echo', index])
    await team.accepted(...ids)
    await team.close(team.worker)
    assert.ok(!foldersOf(team.worker).includes('inbox'))
    await team.provideEcho({}, 0, team.workers[1])
    assert.deepEqual(await team.results(ids), times(4, Number))
    assert.deepEqual([team.runsAt(team.worker).length, team.runs.length], [1, 4])
    assert.equal((await team.status(ids[3])).attempts, 1)
  })

  it('a provider keeps the tasks of a sender that is away, even if it closes as soon as it starts', async () => {
    const team = await startTeam()
    await team.provideEcho({ concurrency: 1 }, SECOND)
    const ids = await team.sendMany(3, (index) => ['echo', index])
    await team.accepted(...ids)
    team.caller.crash()
    await team.world.advance(100)
    await team.close(team.worker)
    await team.worker.restart()
    await team.close(team.worker)
    await team.worker.restart()
    await team.provideEcho()
    await team.started(3)
    await team.caller.restart()
    assert.deepEqual([await team.results(ids), team.inputs()], [times(3, Number), times(3, Number)])
  })

  it('a task that outlasts the grace is a dead letter at once, unless it is idempotent', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideEcho({}, HOUR, team.worker)
    await team.provideWork(team.worker, { idempotent: true })
    const [once, again] = [await team.send('echo'), await team.send('work', 5 * SECOND)]
    await team.started(2)
    await team.provideWork(team.workers[1], { idempotent: true })
    await team.close(team.worker, { graceMs: 100 })
    assert.equal(await team.result(again), 'worker2')
    assert.equal((await team.status(once)).state, 'dead')
    await team.fails(team.task(once).result(), 'UNREACHABLE', 'unknown', /graceMs/)
  })

  it('a sender hands over what a provider can take, and reports all that is unfinished', async () => {
    const team = await startTeam()
    await team.provideEcho({ concurrency: 1 }, SECOND)
    await team.result(await team.send('echo', 'done'))
    const ids = await team.sendMany(5, (index) => ['echo', index])
    const absent = await team.send('absent')
    await team.send('echo', 'later', { delayMs: HOUR })
    const waiting = team.task(absent).result()
    waiting.catch(() => {})
    assert.deepEqual(await team.close(team.caller), { waitingTasks: 7 })
    await team.fails(waiting, 'CLOSED', 'unknown', /opened again/)
    await team.fails(team.caller.node.send('echo'), 'CLOSED', 'not-run')
    await team.started(6)
    await team.caller.restart()
    assert.deepEqual([await team.results(ids), team.runs.length], [times(5, Number), 6])
    assert.deepEqual(await team.close(team.caller), { waitingTasks: 2 })
  })

  it('a sender tells a provider of a cancellation, and does not wait for a handler that ignores it', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'hang', {}, never)
    const id = await team.send('hang')
    const { ctx } = await team.started()
    await team.cancel(id)
    for (let run = 0; run < 2; run++) {
      await team.run(team.caller.node.close(), SECOND)
      assert.equal(ctx.signal.aborted, true)
      await team.caller.restart()
      await team.world.advance(5 * SECOND)
    }
  })

  it('a node goes on with its tasks to itself at its next start', async () => {
    const team = await startTeam({ workers: 0 })
    await team.provideEcho({ concurrency: 1 }, SECOND, team.caller)
    const ids = await team.sendMany(3, (index) => ['echo', index])
    await team.accepted(...ids)
    assert.deepEqual(await team.close(team.caller), { waitingTasks: 2 })
    await team.caller.restart()
    await team.provideEcho({}, 0, team.caller)
    assert.deepEqual([await team.results(ids), team.runs.length], [times(3, Number), 3])
  })
})
