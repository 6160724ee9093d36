import assert from 'node:assert/strict'
import { MINUTE, never, SECOND, startTeam } from './team.js'

describe('the event stream', () => {
  const story = (team) => team.events.filter(({ call }) => call).map(({ type }) => type)

  it('shows a fast result standing for both acks, with one id and no values', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'echo', {}, ({ input }) => input)
    await team.link()
    await team.call('echo', 'secret')
    assert.deepEqual(story(team), ['call.started', 'call.sent', 'job.started', 'job.ended', 'call.ended'])
    assert.deepEqual(new Set(team.events.map(({ call }) => call)), new Set([team.runs[0].ctx.id]))
    assert.doesNotMatch(JSON.stringify(team.events), /secret/)
  })

  it('shows work being accepted as queued, and then as started', async () => {
    const team = await startTeam()
    await team.provideWork(team.worker, { concurrency: 1 })
    team.worker.node.notify('work', SECOND)
    await team.started()
    await team.call('work', SECOND)
    assert.deepEqual(
      team.seen('call.accepted').map(({ queued }) => queued),
      [true, false]
    )
  })

  it('shows work being accepted even if its admission was slow', async () => {
    const team = await startTeam()
    const validate = (value) => new Promise((resolve) => team.worker.clock.after(100, () => resolve({ value })))
    await team.provideWork(team.worker, { input: { '~standard': { version: 1, validate } } })
    await team.call('work', SECOND)
    assert.equal(team.seen('call.accepted').length, 1)
  })

  it('shows retries, refusals and duplicates', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'flaky', { idempotent: true, input: { const: 0 } }, ({ ctx }) =>
      assert.equal(ctx.attempt, 2)
    )
    await team.callAll(2, 'flaky', 0, { key: 'K' })
    await team.fails(team.caller.node.call('flaky', 1), 'INVALID_INPUT', 'not-run')
    const codes = (type) => team.seen(type).map(({ code }) => code)
    assert.deepEqual(['call.retried', 'job.refused', 'job.duplicate', 'call.ended'].map(codes), [
      ['HANDLER_FAILED'],
      ['INVALID_INPUT'],
      [undefined],
      [undefined, undefined, 'INVALID_INPUT']
    ])
  })

  it('reports a listener that throws, which harms no call, until it is stopped', async () => {
    const team = await startTeam()
    await team.provideWork()
    const stop = team.caller.node.observe(() => assert.fail('bad listener'))
    await team.call('work')
    assert.equal(team.caller.problems[0].code, 'LISTENER_FAILED')
    stop()
    team.caller.problems.length = 0
    await team.call('work')
    assert.deepEqual(team.caller.problems, [])
  })
})

describe('reach.status', () => {
  it("tells an operator any node's identity and load, and its own by default", async () => {
    const team = await startTeam({ caller: { roles: ['operator'] } })
    await team.provide(team.worker, 'stuck', { concurrency: 1 }, never)
    for (const _ of [1, 2]) team.caller.node.notify('stuck')
    await team.world.advance(MINUTE)
    const { id, agent, capabilities, knownPeers, neighbours, uptimeMs } = await team.call('reach.status', undefined, {
      to: 'worker1'
    })
    assert.deepEqual([id, agent, knownPeers, neighbours], [team.worker.node.id, 'worker1', 1, [team.caller.node.id]])
    assert.deepEqual(capabilities, [{ name: 'stuck', concurrency: 1, running: 1, queued: 1 }])
    assert.ok(uptimeMs > MINUTE)
    assert.equal((await team.call('reach.status')).agent, 'caller')
  })

  it('is denied to any other member, even of itself', async () => {
    const team = await startTeam({ caller: { roles: ['admin'] } })
    for (const to of ['worker1', undefined]) {
      await team.fails(team.caller.node.call('reach.status', 0, { to }), 'DENIED', 'not-run', /operator role/)
    }
  })
})
