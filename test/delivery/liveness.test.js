import assert from 'node:assert/strict'
import { assertBetween, MINUTE, SECOND, startTeam } from './team.js'

describe('promise 4: slow is not dead', () => {
  for (const idempotent of [false, true]) {
    it(`runs a 60 s handler once, if it is ${idempotent ? '' : 'not '}idempotent`, async () => {
      const team = await startTeam({ workers: 2 })
      await team.provideWork(team.workers, { idempotent })
      assert.equal(await team.call('work', MINUTE), team.runs[0].machine.name)
      assert.equal(team.runs.length, 1)
      assert.equal(team.runs[0].ctx.signal.aborted, false)
    })
  }

  it('keeps calls waiting for a slot while their provider is silent with one in hand', async () => {
    const team = await startTeam()
    await team.provideWork(team.workers, { concurrency: 1 })
    const calling = Promise.all([1, 2, 3].map(() => team.caller.node.call('work', SECOND)))
    await team.started()
    team.worker.freeze()
    await team.world.advance(MINUTE)
    assert.equal(team.seen('peer.unlisted').length, 1)
    team.worker.thaw()
    assert.equal((await team.run(calling)).length, 3)
    assert.equal(team.runs.length, 3)
  })

  it('names the provider that crashed, and not one that left, once nobody provides a capability', async () => {
    for (const [end, lost, message] of [
      [({ worker }) => worker.crash(), true, /"worker1" did, and went with no goodbye/],
      [({ worker }) => worker.node.close(), undefined, /^No agent provides "work"\. Start/]
    ]) {
      const team = await startTeam()
      await team.provideWork(team.workers)
      void end(team)
      await team.world.advance(MINUTE)
      assert.equal(team.seen('peer.unlisted')[0].lost, lost)
      await team.fails(team.caller.node.call('work'), 'NO_PROVIDER', 'not-run', message)
    }
  })

  it('notices a closed socket at once', async () => {
    const team = await startTeam()
    await team.link()
    team.worker.crash()
    await team.run(() => team.seen('link.down').length > 0, 10)
  })

  it('avoids a silent peer after 3 s, and counts its result when it comes back', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork()
    await team.link()
    const calling = team.caller.node.call('work', SECOND)
    const { machine } = await team.started()
    machine.freeze()
    assertBetween(await team.time(() => team.run(() => team.seen('link.silent').length > 0)), 3000, 3300)
    assert.deepEqual(new Set(await team.callAll(20, 'work')), new Set([team.otherThan(machine).name]))
    await team.world.advance(MINUTE)
    machine.thaw()
    assert.equal(await team.run(calling), machine.name)
    assert.equal(team.runsAt(machine).length, 1)
  })

  it('counts a result after a partition that outlasts the connection', async () => {
    const team = await startTeam()
    await team.provideWork()
    const calling = team.caller.node.call('work', SECOND, { timeoutMs: 10 * MINUTE })
    await team.started()
    team.world.partition([team.worker])
    await team.world.advance(4 * MINUTE)
    team.world.heal()
    assert.equal(await team.run(calling), 'worker1')
    assert.equal(team.runs.length, 1)
  })

  it('moves idempotent work off a frozen worker, whose late result shows only in the events', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, { idempotent: true })
    const calling = team.caller.node.call('work', 100)
    const { machine } = await team.started()
    machine.freeze()
    assert.equal(await team.run(calling, 4 * SECOND), team.otherThan(machine).name)
    machine.thaw()
    await team.world.advance(SECOND)
    assert.equal(team.seen('call.ended').length, 1)
    assert.deepEqual(
      team.seen('call.late').map(({ peer }) => peer),
      [machine.node.id]
    )
  })

  it('takes the first result, even from the worker that was given up on', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, { idempotent: true })
    const calling = team.caller.node.call('work', 10 * SECOND)
    const { machine } = await team.started()
    machine.freeze()
    const second = await team.started(2)
    machine.thaw()
    assert.equal(await team.run(calling), machine.name)
    await team.run(() => second.ctx.signal.aborted, 100)
  })

  it('does not blame a provider for a pause of the caller', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, { idempotent: true })
    const calling = team.caller.node.call('work', 20 * SECOND)
    await team.started()
    team.caller.freeze()
    await team.world.advance(10 * SECOND)
    team.caller.thaw()
    await team.run(calling)
    assert.equal(team.runs.length, 1)
  })
})
