import assert from 'node:assert/strict'
import { assertBetween, DAY, HOUR, MINUTE, SECOND, startTeam, untilAborted } from './team.js'

describe('promise 9: nodes never compare clocks', () => {
  it('says so when its own invite has expired', async () => {
    const team = await startTeam()
    const brief = await team.start('brief', { invite: team.world.invite('brief', { lifeMs: MINUTE }), seeds: [] })
    await team.world.advance(2 * MINUTE)
    assert.deepEqual(
      brief.problems.map(({ code }) => code),
      ['INVALID_INVITE']
    )
    await team.fails(brief.node.call('work'), 'NO_PROVIDER', 'not-run', /invite expired/)
  })

  for (const skewMs of [-10 * MINUTE, 10 * MINUTE]) {
    it(`keeps deadlines with a provider ${skewMs < 0 ? 'behind' : 'ahead'}, though both clocks step`, async () => {
      const team = await startTeam({ worker: { skewMs } })
      await team.provide(team.worker, 'wait', {}, ({ ctx }) => untilAborted(ctx))
      await team.link()
      void team.caller.node.call('wait', 0, { timeoutMs: 5 * SECOND })
      const { ctx } = await team.started()
      // With no caller to cancel it, only the provider's own count can end it.
      team.caller.crash()
      team.worker.stepClock(-Math.sign(skewMs) * HOUR)
      assertBetween(await team.time(() => team.run(() => ctx.signal.aborted)), 5 * SECOND, 5100)

      await team.caller.restart()
      const calling = team.caller.node.call('wait', 0, { timeoutMs: 5 * SECOND })
      team.caller.stepClock(Math.sign(skewMs) * HOUR)
      assertBetween(await team.time(() => team.fails(calling, 'DEADLINE', 'unknown')), 5 * SECOND, 5001)
    })
  }

  for (const stepMs of [-HOUR, 30 * DAY]) {
    it(`does not repeat a key after a step ${stepMs < 0 ? 'back' : 'forward'}, or a restart after it`, async () => {
      const team = await startTeam()
      await team.provideWork()
      await team.call('work', 0, { key: 'K' })
      for (const machine of [team.caller, team.worker]) machine.stepClock(stepMs)
      await team.world.advance(2 * MINUTE)
      for (const machine of [team.caller, team.worker]) await machine.restart()
      await team.provideWork()
      await team.call('work', 0, { key: 'K' })
      assert.equal(team.runs.length, 1)
    })
  }
})
