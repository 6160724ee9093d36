import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { assertBetween, errorOf, MINUTE, SECOND, startTeam, times } from './team.js'

describe('promise 5: retries cannot snowball', () => {
  const idempotent = { idempotent: true }
  const gaps = ({ runs }) => runs.slice(1).map(({ at }, index) => at - runs[index].at)

  async function startFailing(options = idempotent, error = () => new Error('out of order')) {
    const team = await startTeam()
    await team.provide(team.worker, 'fail', options, () => Promise.reject(error()))
    return team
  }

  it('makes three attempts in all, and one if the work is not idempotent', async () => {
    for (const [options, attempts] of [
      [idempotent, [1, 2, 3]],
      [{}, [1]]
    ]) {
      const team = await startFailing(options)
      await team.fails(team.caller.node.call('fail'), 'HANDLER_FAILED', 'failed', /"worker1": out of order/)
      assert.deepEqual(
        team.runs.map(({ ctx }) => ctx.attempt),
        attempts
      )
    }
  })

  it('doubles the pause up to its cap, with jitter', async () => {
    const team = await startFailing()
    await team.run(errorOf(team.caller.node.call('fail', 0, { attempts: 9, backoff: { initialMs: 500, maxMs: 4000 } })))
    const caps = [500, 1000, 2000, 4000, 4000, 4000, 4000, 4000]
    assert.equal(gaps(team).length, caps.length)
    gaps(team).forEach((gap, index) => assertBetween(gap, caps[index] / 2, caps[index] + 10))
    const capped = gaps(team).slice(3)
    assert.ok(Math.max(...capped) - Math.min(...capped) > 100)
  })

  it('keeps within a budget for the node, which refills', async () => {
    const team = await startTeam()
    // Every other call, so that the breaker stays closed.
    await team.provide(team.worker, 'fail', idempotent, ({ input }) => assert.ok(input))
    await team.run(Promise.allSettled(times(1000, (index) => team.caller.node.call('fail', index % 2))))
    assertBetween(team.runs.length, 1050, 1200)
    await team.world.advance(SECOND)
    team.runs.length = 0
    await team.run(errorOf(team.caller.node.call('fail')))
    assert.equal(team.runs.length, 3)
  })

  it('uses no attempt to wait for a busy provider', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'model', {}, ({ ctx }) => {
      if (team.runs.length > 5) return ctx.attempt
      throw new ReachError('RATE_LIMITED', 'Slow down.', { outcome: 'not-run', retryAfterMs: 2 * SECOND })
    })
    assert.equal(await team.call('model', 0, { attempts: 1 }), 1)
    for (const gap of gaps(team)) assertBetween(gap, 2 * SECOND, 2100)
  })

  it('uses no attempt to reattach', async () => {
    const team = await startTeam()
    await team.provideWork(team.worker, idempotent)
    const calling = team.caller.node.call('work', MINUTE)
    for (const _ of times(6, Number)) {
      await team.world.advance(SECOND)
      team.world.reset(team.caller, team.worker)
    }
    await team.run(calling)
    assert.deepEqual([team.runs.length, team.seen('call.ended')[0].attempts], [1, 1])
  })

  it('paces what uses no attempt, however soon the provider says to come back', async () => {
    for (const retryAfterMs of [undefined, 0, 1]) {
      const team = await startFailing(
        {},
        () => new ReachError('BUSY', 'Not now.', { outcome: 'not-run', retryAfterMs })
      )
      const { outcome } = await team.run(errorOf(team.caller.node.call('fail', 0, { timeoutMs: 10 * SECOND })))
      assert.equal(outcome, 'not-run')
      assertBetween(team.runs.length, 5, 30)
    }
  })

  const middles = {
    'lets the error through': ({ ctx }) => ctx.call('c'),
    'throws another': ({ ctx }) => ctx.call('c').catch(() => assert.fail('no cause')),
    'calls through its node': ({ machine }) => machine.node.call('c')
  }
  for (const [style, middle] of Object.entries(middles)) {
    it(`runs C three times, not nine, when B ${style}`, async () => {
      const team = await startTeam({ workers: 2 })
      await team.provide(team.workers[0], 'b', idempotent, middle)
      await team.provide(team.workers[1], 'c', idempotent, () => assert.fail('C is broken'))
      const error = await team.fails(team.caller.node.call('b'), 'HANDLER_FAILED', 'failed')
      assert.deepEqual([team.runsOf('b').length, team.runsOf('c').length], [1, 3])
      if (style !== 'throws another') assert.match(error.cause.message, /^"c" failed at "worker2": C is broken/)
    })
  }
})
