import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import {
  assertBetween,
  assertFailure,
  errorOf,
  HOUR,
  MINUTE,
  never,
  onWrite,
  SECOND,
  startTeam,
  times,
  untilAborted
} from './team.js'

const K = { key: 'K' }

describe('promise 2: a repeated key gives the first result', () => {
  /** Each run gives another result. */
  const provideCount = (team, machines = team.workers, options = {}, name = 'count') =>
    team.provide(machines, name, options, async ({ input, sleep }) => {
      const number = team.runs.length
      if (input) await sleep(input)
      return number
    })

  async function startCounting(options, capability) {
    const team = await startTeam(options)
    await provideCount(team, team.workers, capability)
    return team
  }

  async function skip(team, ms) {
    for (const machine of team.world.machines.values()) machine.freeze()
    await team.world.advance(ms)
    for (const machine of team.world.machines.values()) machine.thaw()
    await team.world.advance(5 * SECOND)
  }

  for (const idempotent of [false, true]) {
    it(`across power cuts of either side, for work that is ${idempotent ? '' : 'not '}idempotent`, async () => {
      const team = await startCounting({ workers: 3 }, { idempotent })
      assert.deepEqual(await team.callAll(3, 'count', 5, K), [1, 1, 1])
      for (const machine of [team.runs[0].machine, team.caller]) {
        machine.powerCut()
        await machine.restart()
        assert.equal(await team.call('count', 5, K), 1)
      }
      assert.equal(team.runs.length, 1)
    })
  }

  it('to a caller that was killed once the handler had started', async () => {
    const team = await startCounting({ workers: 3 })
    void team.caller.node.call('count', 10 * SECOND, K)
    await team.started()
    await team.caller.restart()
    assert.equal(await team.call('count', 10 * SECOND, K), 1)
    assert.equal(team.runs.length, 1)
  })

  it('to a caller that closed while the handler ran, since that cancels only work with no key', async () => {
    const team = await startCounting()
    const failing = [K, {}].map((options, index) => errorOf(team.caller.node.call('count', 10_000 + index, options)))
    await team.started(2)
    await team.run(team.caller.node.close({ graceMs: 0 }))
    for (const error of await Promise.all(failing)) assertFailure(error, 'CLOSED', 'unknown')
    await team.caller.restart()
    assert.equal(await team.call('count', 10_000, K), 2)
    assert.deepEqual(
      team.runs.map(({ ctx }) => ctx.signal.aborted),
      [true, false]
    )
  })

  it('for 24 hours after the work ends, and then both sides sweep it', async () => {
    const team = await startCounting()
    await team.call('count', MINUTE, K)
    await skip(team, 24 * HOUR - 30 * SECOND)
    assert.equal(await team.call('count', MINUTE, K), 1)
    await skip(team, 25 * HOUR)
    for (const { disk } of [team.caller, team.worker]) {
      assert.deepEqual(
        disk.range({ from: '', before: '~' }).filter(([key]) => /\/(key|holder|expiry)\//.test(key)),
        []
      )
    }
    assert.equal(await team.call('count', MINUTE, K), 2)
  })

  it('for 24 hours after a repeat that was the first to run it', async () => {
    const team = await startCounting()
    await team.link()
    team.world.block(team.caller, team.worker)
    void team.caller.node.call('count', 0, K)
    await team.run(() => team.seen('call.sent').length > 0)
    team.world.reset(team.caller, team.worker)
    team.caller.crash()
    team.world.heal()
    await team.caller.restart()
    await skip(team, 23 * HOUR)
    assert.equal(await team.call('count', 0, K), 1)
    await provideCount(team, await team.start('newcomer'))
    await skip(team, 2 * HOUR)
    await team.run(team.worker.node.close())
    await team.fails(team.caller.node.call('count', 0, K), 'UNREACHABLE', 'unknown')
  })

  it('even if that was a failure', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'fail', {}, () => assert.fail(`run ${team.runs.length}`))
    for (const _ of [1, 2]) await team.fails(team.caller.node.call('fail', 0, K), 'HANDLER_FAILED', 'failed', /run 1/)
  })

  it('but lets idempotent work that was cut short run again', async () => {
    const team = await startTeam()
    await team.provide(
      team.worker,
      'work',
      { idempotent: true },
      ({ ctx }) => team.runs.length > 1 || untilAborted(ctx)
    )
    await team.fails(team.caller.node.call('work', 0, { ...K, timeoutMs: 100 }), 'DEADLINE', 'unknown')
    await team.world.advance(100)
    assert.equal(await team.call('work', 0, K), true)
  })

  it('and "unknown" for work that was running when its provider lost power', async () => {
    const team = await startCounting()
    const failing = errorOf(team.caller.node.call('count', MINUTE, K))
    await team.started()
    team.worker.powerCut()
    await team.worker.restart()
    await provideCount(team)
    assertFailure(await team.run(failing), 'UNREACHABLE', 'unknown')
    await team.fails(team.caller.node.call('count', MINUTE, K), 'UNREACHABLE', 'unknown', /new key/)
    assert.equal(team.runs.length, 1)
  })

  it('only within one agent and capability', async () => {
    const team = await startCounting()
    await provideCount(team, team.worker, {}, 'other')
    const [stranger, replica] = [await team.start('stranger'), await team.start('replica', { agent: 'caller' })]
    assert.equal(await team.call('count', 0, K), 1)
    assert.equal(await team.call('other', 0, K), 2)
    assert.equal(await team.run(stranger.node.call('count', 0, K)), 3)
    assert.equal(await team.run(replica.node.call('count', 0, K)), 1)
  })

  describe('with other input', () => {
    it('is KEY_CONFLICT, which neither frees the key nor minds the order of fields', async () => {
      const team = await startTeam()
      await team.provide(team.worker, 'count', {}, () => team.runs.length)
      await team.call('count', { a: 1, b: 2 }, K)
      const conflicting = errorOf(team.caller.node.call('count', { a: 1, b: 3 }, K))
      assert.equal(await team.call('count', { b: 2, a: 1 }, K), 1)
      assertFailure(await conflicting, 'KEY_CONFLICT', 'not-run')
    })

    it('is refused without waiting for the first call to end', async () => {
      const team = await startCounting()
      const first = team.caller.node.call('count', MINUTE, K)
      const replica = await team.start('replica', { agent: 'caller' })
      for (const { node } of [team.caller, team.caller, replica]) {
        assertBetween(await team.time(() => team.fails(node.call('count', 1, K), 'KEY_CONFLICT', 'not-run')), 0, 100)
      }
      assert.equal(await team.run(first), 1)
    })
  })

  describe('after "not-run"', () => {
    it('is free again, for any input', async () => {
      const team = await startTeam()
      await team.fails(team.caller.node.call('work', 0, K), 'NO_PROVIDER', 'not-run')
      await team.provide(team.worker, 'work', { input: { type: 'number' } }, ({ input }) => {
        if (input === 1) throw new ReachError('NOT_YET', 'Did nothing.', { outcome: 'not-run', final: true })
        return input
      })
      await team.fails(team.caller.node.call('work', 'text', K), 'INVALID_INPUT', 'not-run')
      await team.fails(team.caller.node.call('work', 1, K), 'NOT_YET', 'not-run')
      assert.equal(await team.call('work', 2, K), 2)
    })

    it('which a repeat never says of work that ran', async () => {
      const team = await startCounting()
      const { node } = team.caller
      await team.call('count', 0, K)
      await team.fails(node.call('count', 0, { ...K, signal: AbortSignal.abort() }), 'CANCELED', 'unknown')
      await team.run(team.worker.node.close())
      await team.fails(node.call('count', 0, K), 'UNREACHABLE', 'unknown', /This key went to "worker1"/)
      await team.run(node.close())
      await team.fails(node.call('count', 0, K), 'CLOSED', 'unknown')
    })

    it('which one provider cannot say of idempotent work that was lost at another', async () => {
      const team = await startTeam({ workers: 2 })
      await team.provide(team.worker, 'work', { idempotent: true }, never)
      void team.caller.node.call('work', 0, K)
      await team.started()
      team.worker.crash()
      await team.caller.restart()
      await team.provide(team.workers[1], 'work', { idempotent: true, input: false }, never)
      await team.fails(team.caller.node.call('work', 0, K), 'INVALID_INPUT', 'unknown')
    })
  })

  describe('among several providers', () => {
    const callKeys = (team, { node }, count) =>
      team.run(Promise.all(times(count, (index) => node.call('count', 0, { key: `K${index}` }))))

    it('from the instance that took it, however many have come since', async () => {
      const team = await startCounting()
      const results = await callKeys(team, team.caller, 20)
      for (const name of 'abcdef') await provideCount(team, await team.start(name))
      await team.caller.restart()
      assert.deepEqual(await callKeys(team, team.caller, 20), results)
    })

    it('to a replica with no memory, though two providers have come since', async () => {
      const team = await startCounting({ workers: 4 })
      const results = await callKeys(team, team.caller, 40)
      assert.ok(team.workers.every((worker) => team.runsAt(worker).length > 0))
      for (const name of 'ab') await provideCount(team, await team.start(name))
      assert.deepEqual(await callKeys(team, await team.start('replica', { agent: 'caller' }), 40), results)
    })

    it('to a replica that waits for the holder rather than rerouting', async () => {
      const team = await startCounting({ workers: 3 })
      await team.call('count', 0, K)
      const replica = await team.start('replica', { agent: 'caller' })
      const holder = team.runs[0].machine
      await team.link(replica)
      holder.freeze()
      replica.node.notify('reach.status', 0, { to: holder.name })
      await team.run(() => team.seen('link.silent').length > 0)
      const calling = replica.node.call('count', 0, K)
      await team.world.advance(2 * SECOND)
      holder.thaw()
      assert.equal(await team.run(calling), 1)
    })

    for (const winner of [1, 2]) {
      it(`from the provider that answered first, if that was number ${winner} of a failover`, async () => {
        const team = await startCounting({ workers: 2 }, { idempotent: true })
        const calling = team.caller.node.call('count', SECOND, K)
        const { machine } = await team.started()
        machine.freeze()
        await (winner === 1 ? team.started(2) : team.run(calling))
        machine.thaw()
        assert.equal(await team.run(calling), winner)
        await team.caller.restart()
        assert.equal(await team.call('count', SECOND, K), winner)
      })
    }
  })

  describe('on disk', () => {
    it('whenever the power is cut, on either side', async () => {
      for (const side of ['caller', 'worker']) {
        for (let cutAfterMs = 0; cutAfterMs <= 36; cutAfterMs += 2) {
          const team = await startTeam({ workers: 2, seed: cutAfterMs })
          await provideCount(team, team.worker)
          await team.link()
          void errorOf(team.caller.node.call('count', 3, K)).catch(() => {})
          await team.world.advance(cutAfterMs)
          const hadResult = team.seen('call.ended').some(({ ok }) => ok)
          team[side].powerCut()
          await team[side].restart()
          // From here on, only the caller's memory can lead it to the holder.
          if (side === 'worker') await provideCount(team, team.worker)
          else await team.run(team.worker.node.close())
          await provideCount(team, team.workers[1])
          const repeat = await team.run(team.caller.node.call('count', 3, K).catch(({ outcome }) => outcome))
          const allowed = hadResult && side === 'worker' ? [1] : [1, 'unknown']
          assert.ok(allowed.includes(repeat) && team.runs.length <= 1, `${side}, ${cutAfterMs} ms: ${repeat}`)
        }
      }
    })

    it('with syncs that are shared', async () => {
      let syncs = 0
      const wrapStore = onWrite((write, _, { sync }) => ((syncs += sync), write()))
      const team = await startCounting({ caller: { wrapStore }, worker: { wrapStore } })
      syncs = 0
      await team.run(Promise.all(times(200, (index) => team.caller.node.call('count', 0, { key: `K${index}` }))))
      assertBetween(syncs, 3, 30)
    })

    it('or not at all: work does not start unless that is recorded, and a result waits for room', async () => {
      const team = await startCounting()
      team.worker.disk.isFull = true
      await team.fails(team.caller.node.call('count', SECOND, K), 'STORE_FAILED', 'not-run', /worker1/)
      team.worker.disk.isFull = false
      const calling = team.caller.node.call('count', SECOND, K)
      await team.started()
      team.worker.disk.isFull = true
      await team.fails(calling, 'STORE_FAILED', 'unknown')
      team.worker.disk.isFull = false
      assert.equal(await team.call('count', SECOND, K), 1)
    })
  })
})
