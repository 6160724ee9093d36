import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { assertFailure, never, SECOND, startTeam, untilAborted } from '../delivery/team.js'

const brief = (outcomes) => outcomes.map(({ agent, ok, result, error }) => [agent, ok ? result : error.code])

describe('callAll', () => {
  let team
  const callAll = (...call) => team.caller.node.callAll(...call)
  beforeEach(async () => (team = await startTeam({ workers: 3 })))

  it('gives one outcome per agent, however many instances it has', async () => {
    const twin = await team.start('twin', { agent: 'worker2' })
    await team.provide([...team.workers, twin], 'work', {}, ({ machine, input }) => [machine.node.name, input])
    assert.deepEqual(
      await team.run(callAll('work', 7n)),
      ['worker1', 'worker2', 'worker3'].map((agent) => ({ agent, ok: true, result: [agent, 7n] }))
    )
    assert.equal(team.runs.length, 3)
  })

  it('leaves the other branches alone when one fails or is out of reach', async () => {
    await team.provide(team.workers, 'work', {}, async ({ machine, sleep, ctx }) => {
      if (machine === team.worker) throw new ReachError('NO_STOCK', 'None left.')
      await sleep(10 * SECOND)
      return ctx.signal.aborted
    })
    await team.link()
    team.workers[2].crash()
    const outcomes = await team.run(callAll('work'))
    assertFailure(outcomes[0].error, 'NO_STOCK', 'failed')
    assert.deepEqual(outcomes[1], { agent: 'worker2', ok: true, result: false })
    assert.deepEqual([outcomes[2].agent, outcomes[2].ok], ['worker3', false])
  })

  it('waits for a first provider, within its one timeout', async () => {
    await team.fails(callAll('work'), 'NO_PROVIDER', 'not-run', /No agent provides "work"/)
    const startedAt = team.world.now
    const calling = callAll('work', 0, { waitForProvider: true, timeoutMs: 8 * SECOND })
    await team.world.advance(5 * SECOND)
    await team.provide(team.worker, 'work', {}, never)
    assert.deepEqual(brief(await team.run(calling)), [['worker1', 'DEADLINE']])
    assert.ok(team.world.now - startedAt < 9 * SECOND)
  })

  it('refuses what is wrong once, before anything is sent', async () => {
    await team.provideWork()
    await team.fails(callAll('work', { when: new Date() }), 'INVALID_INPUT', 'not-run', /input\.when/)
    await team.fails(callAll('work', 0, { to: 'worker1' }), 'INVALID_OPTION', 'not-run', /callAll has no option "to"/)
    await team.fails(callAll('no good'), 'INVALID_OPTION', 'not-run')
    await team.fails(callAll('work', 0, { signal: AbortSignal.abort() }), 'CANCELED', 'not-run')
    assert.equal(team.runs.length, 0)
  })

  it("gives each agent's first result for a repeated key, and runs only at a newcomer", async () => {
    const numbered = () => team.runs.length
    await team.provide(team.workers.slice(0, 2), 'work', {}, numbered)
    const first = await team.run(callAll('work', 0, { key: 'K' }))
    await team.provide(team.workers[2], 'work', {}, numbered)
    assert.deepEqual(await team.run(callAll('work', 0, { key: 'K' })), [
      ...first,
      { agent: 'worker3', ok: true, result: 3 }
    ])
  })

  it('says whose progress and question it is', async () => {
    await team.provide(team.workers, 'work', {}, async ({ ctx, machine }) => {
      await ctx.progress(machine.name)
      return ctx.ask('Who are you?')
    })
    const heard = []
    const onProgress = (update, agent) => heard.push(update === agent)
    const outcomes = await team.run(callAll('work', 0, { onProgress, onAsk: (_, agent) => agent }))
    assert.deepEqual(heard, [true, true, true])
    for (const { agent, result } of outcomes) assert.equal(result, agent)
  })

  it('keeps the finished branches when its signal cancels the rest', async () => {
    await team.provide(team.workers, 'work', {}, ({ ctx, machine }) => machine === team.worker || untilAborted(ctx))
    const stop = new AbortController()
    const calling = callAll('work', 0, { signal: stop.signal })
    await team.world.advance(SECOND)
    stop.abort()
    assert.deepEqual(brief(await team.run(calling)), [
      ['worker1', true],
      ['worker2', 'CANCELED'],
      ['worker3', 'CANCELED']
    ])
  })

  it('carries on the trace and the cancellation of a handler', async () => {
    await team.provide(team.workers.slice(1), 'work', {}, ({ ctx }) => untilAborted(ctx))
    await team.provide(team.worker, 'lead', {}, ({ ctx }) => ctx.callAll('work'))
    const stop = new AbortController()
    const failing = team.caller.node.call('lead', 0, { signal: stop.signal }).catch(() => {})
    await team.started(3)
    stop.abort()
    await team.run(failing)
    await team.run(() => team.runs.every(({ ctx }) => ctx.signal.aborted))
    assert.equal(new Set(team.runs.map(({ ctx }) => ctx.traceId)).size, 1)
  })
})
