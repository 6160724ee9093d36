import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { assertBetween, errorOf, MINUTE, never, SECOND, startTeam, times, untilAborted } from './team.js'

describe('a call', () => {
  let team, node
  beforeEach(async () => {
    team = await startTeam({ workers: 2 })
    node = team.caller.node
  })

  it("ends at its own timeout, or the capability's, or after 2 minutes, and tells the handler", async () => {
    await team.provide(team.worker, 'plain', {}, ({ ctx }) => untilAborted(ctx))
    await team.provide(team.worker, 'long', { timeoutMs: 3 * MINUTE }, ({ ctx }) => untilAborted(ctx))
    for (const [name, timeoutMs, expectedMs] of [
      ['plain', undefined, 2 * MINUTE],
      ['long', undefined, 3 * MINUTE],
      ['long', 500, 500]
    ]) {
      const tookMs = await team.time(() =>
        team.fails(node.call(name, 0, { timeoutMs }), 'DEADLINE', 'unknown', /timeoutMs/)
      )
      assertBetween(tookMs, expectedMs, expectedMs + 2)
      const { signal } = team.runs.at(-1).ctx
      await team.run(() => signal.aborted, 10)
      assert.equal(signal.reason.code, 'DEADLINE')
    }
  })

  it("waits for a slot no longer than the capability's timeout, and then has not run", async () => {
    await team.provide(team.worker, 'stuck', { concurrency: 1, timeoutMs: SECOND }, never)
    void node.call('stuck', 0, { timeoutMs: 60 * MINUTE })
    await team.started()
    for (const key of [undefined, 'K']) {
      assertBetween(
        await team.time(() => team.fails(node.call('stuck', 0, { key }), 'DEADLINE', 'not-run')),
        SECOND,
        1002
      )
    }
  })

  it('can be aborted while it runs, while either side queues it, and before it is made', async () => {
    await team.provide(team.worker, 'wait', { concurrency: 1 }, ({ ctx }) => untilAborted(ctx))
    const abort = new AbortController()
    const call = (from) => from.call('wait', 0, { signal: abort.signal })
    const [running, waiting] = [call(node), call(node)]
    const { ctx } = await team.started()
    const queued = call(team.workers[1].node)
    await team.run(() => team.seen('job.queued').length > 0)
    // The queued call's cancellation must arrive first, or it would get the slot.
    team.world.block(team.caller, team.worker)
    abort.abort(new Error('changed my mind'))
    await Promise.all([running, waiting, queued].map(errorOf))
    await team.fails(running, 'CANCELED', 'unknown', /changed my mind/)
    await team.fails(waiting, 'CANCELED', 'not-run')
    await team.fails(call(node), 'CANCELED', 'not-run')
    await team.world.advance(20)
    team.world.heal()
    await team.world.advance(SECOND)
    assert.deepEqual([team.runs.length, ctx.signal.reason.code], [1, 'CANCELED'])
  })

  it('is canceled at the provider even if the link was broken then', async () => {
    await team.provide(team.worker, 'wait', {}, ({ ctx }) => untilAborted(ctx))
    await team.provideWork(team.worker)
    const abort = new AbortController()
    const failing = errorOf(node.call('wait', 0, { signal: abort.signal }))
    const { ctx } = await team.started()
    team.world.reset(team.caller, team.worker)
    abort.abort()
    await team.run(failing)
    await team.call('work')
    assert.equal(ctx.signal.aborted, true)
  })

  it('puts one listener on a signal that many share, and leaves none', async () => {
    await team.provideWork()
    const { signal } = new AbortController()
    const calling = Promise.all(times(30, () => node.call('work', 0, { signal })))
    assert.equal(getEventListeners(signal, 'abort').length, 1)
    await team.run(calling)
    assert.equal(getEventListeners(signal, 'abort').length, 0)
  })

  it('goes to the agent or the instance that `to` names', async () => {
    await team.provideWork()
    for (const to of ['worker2', team.workers[1].node.id]) {
      assert.deepEqual(new Set(await team.callAll(10, 'work', 0, { to })), new Set(['worker2']))
    }
    await team.fails(node.call('work', 0, { to: 'worker' }), 'NO_PROVIDER', 'not-run', /These do: "worker1"/)
  })

  it('calls no name near that is not', async () => {
    const team = await startTeam()
    await team.provideWork()
    const message = /The names on offer include "work"\./
    const { details } = await team.fails(team.caller.node.call('ecko'), 'NO_PROVIDER', 'not-run', message)
    assert.deepEqual(details.nearest, [])
  })

  it('gives NO_PROVIDER within 3 s, with the nearest names', async () => {
    for (const name of ['invoice.verify', 'report.build']) await team.provide(team.worker, name, {}, never)
    const calling = node.call('invoice.verfy')
    assertBetween(await team.time(() => team.fails(calling, 'NO_PROVIDER', 'not-run', /are "invoice.verify"/)), 0, 3000)
    assert.equal((await errorOf(calling)).details.nearest[0], 'invoice.verify')
  })

  it('waits for a provider as long as it is told to', async () => {
    assertBetween(await team.time(() => team.run(errorOf(node.call('work', 0, { waitForProvider: false })))), 0, 100)
    const calling = node.call('work', 0, { waitForProvider: true })
    await team.world.advance(MINUTE)
    await team.provideWork(team.worker)
    assert.equal(await team.run(calling, 100), 'worker1')
  })

  it('to the node itself is checked like any other, and works straight after `provide`', async () => {
    node.provide('double', { input: { type: 'number' } }, (number, ctx) => [2 * number, ctx.caller.id])
    assert.deepEqual(await team.call('double', 21, { waitForProvider: false }), [42, node.id])
    await team.fails(node.call('double', 'one'), 'INVALID_INPUT', 'not-run')
  })

  it('is not held up by a large one, in either direction', async () => {
    await team.provide(team.worker, 'echo', {}, ({ input }) => input)
    await team.link()
    team.world.hub.latencyMs = () => 10
    const large = node.call('echo', new Uint8Array(15_000_000).fill(7))
    let isDone = false
    let smallCalls = 0
    for (void large.then(() => (isDone = true)); !isDone; smallCalls++) {
      assertBetween(await team.time(() => team.call('echo', 1)), 20, 25)
    }
    assert.ok(smallCalls > 10)
    assert.ok((await large).every((byte) => byte === 7))
  })

  it('never runs if it is aborted before its last piece has left', async () => {
    await team.provide(team.worker, 'size', {}, ({ input }) => input.length)
    await team.link()
    const abort = new AbortController()
    const [first, second] = [abort.signal, undefined].map((signal) =>
      node.call('size', new Uint8Array(4_000_000), { signal })
    )
    await team.world.advance(1)
    abort.abort()
    await team.fails(first, 'CANCELED', 'not-run')
    assert.deepEqual([await team.run(second), team.runs.length], [4_000_000, 1])
  })

  it('refuses wrong names and options at once', async () => {
    const wrong = [
      ['no spaces', {}, /not a capability name/],
      [undefined, {}, /not a capability name/],
      ['work', { timeout: 5 }, /Did you mean "timeoutMs"/],
      ['work', { timeoutMs: -1 }, /options\.timeoutMs/],
      ['work', { attempts: 0 }, /options\.attempts/],
      ['work', { key: '' }, /options\.key/],
      ['work', { signal: {} }, /options\.signal/],
      ['work', { backoff: { initialMs: 'soon' } }, /options\.backoff\.initialMs/],
      ['work', 5000, /expected object/]
    ]
    for (const [name, options, message] of wrong) {
      await assert.rejects(node.call(name, 0, options), { code: 'INVALID_OPTION', outcome: 'not-run', message })
    }
    assert.throws(() => node.notify('work', 0, { key: 'K' }), { code: 'INVALID_OPTION' })
    for (const refused of [node.find(5), node.close({ grace: 1 })])
      await assert.rejects(refused, { code: 'INVALID_OPTION' })
  })
})

describe('a notification', () => {
  it('runs once, even if idempotent work fails, and tells its sender nothing', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provide(team.workers, 'log', { idempotent: true }, () => assert.fail('broken'))
    assert.equal(team.caller.node.notify('log', 'hello'), undefined)
    team.caller.node.notify('absent')
    await team.world.advance(10 * SECOND)
    assert.deepEqual(
      team.runs.map(({ input }) => input),
      ['hello']
    )
  })

  it('is not sent again when its provider crashes', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provide(team.workers, 'log', { idempotent: true }, ({ machine }) => machine.crash())
    team.caller.node.notify('log')
    await team.world.advance(10 * SECOND)
    assert.equal(team.runs.length, 1)
  })
})
