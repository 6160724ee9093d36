import assert from 'node:assert/strict'
import { assertBetween, errorOf, never, SECOND, startTeam, times, untilAborted } from './team.js'

const steps = {
  'ctx.call': (ctx, ...work) => ctx.call(...work),
  'ctx.send': (ctx, ...work) => ctx.send(...work).then((task) => task.result())
}

for (const [name, step] of Object.entries(steps)) {
  describe(`a chain of ${name}`, () => {
    /** "a" leads to "b", and that to "c", which has one slot and runs until it is stopped. */
    async function startChain() {
      const team = await startTeam({ workers: 3 })
      const [a, b, c] = team.workers
      await team.provide(a, 'a', {}, ({ ctx }) => step(ctx, 'b'))
      await team.provide(b, 'b', {}, ({ ctx }) => step(ctx, 'c', 'nested'))
      await team.provide(c, 'c', { concurrency: 1 }, ({ ctx, input, sleep }) =>
        input === 'nested' ? untilAborted(ctx) : sleep(input)
      )
      return team
    }

    it('passes on cancellation and the trace', async () => {
      const team = await startChain()
      const stop = new AbortController()
      const calling = errorOf(team.caller.node.call('a', 0, { signal: stop.signal }))
      await team.started(3)
      stop.abort()
      await team.run(() => team.seen('job.ended').length === 3, SECOND)
      const { traceId } = await calling
      for (const { ctx } of team.runs) assert.deepEqual([ctx.signal.reason.code, ctx.traceId], ['CANCELED', traceId])
    })

    it('passes on the cancellation of a task', async () => {
      const team = await startChain()
      const task = await team.run(team.caller.node.send('a'))
      await team.started(3)
      await team.run(task.cancel())
      await team.run(() => team.seen('job.ended').length === 3, SECOND)
    })

    it('passes on the deadline, even when its caller has been killed', async () => {
      const team = await startChain()
      void team.caller.node.call('a', 0, { timeoutMs: 5 * SECOND })
      const { ctx } = await team.started(3)
      team.caller.crash()
      assertBetween(await team.time(() => team.run(() => ctx.signal.aborted)), 4500, 5500)
      assert.equal(ctx.signal.reason.code, 'DEADLINE')
    })

    it('is canceled ahead of the work that it is queued behind', async () => {
      const team = await startChain()
      const others = Promise.all([team.caller, team.worker].map(({ node }) => node.call('c', 5 * SECOND)))
      await team.started()
      const stop = new AbortController()
      void errorOf(team.caller.node.call('a', 0, { signal: stop.signal }))
      await team.run(() => team.seen('job.queued').length === 2)
      stop.abort()
      await team.run(() => team.seen('job.refused').some(({ code }) => code === 'CANCELED'), SECOND)
      await team.run(others)
      await team.world.advance(SECOND)
      assert.equal(team.runsOf('c').length, 2)
    })

    it('retries only its last step when that always fails', async () => {
      const team = await startTeam({ workers: 2 })
      await team.provide(team.workers[0], 'b', { idempotent: true }, ({ ctx }) => step(ctx, 'c'))
      await team.provide(team.workers[1], 'c', { idempotent: true }, () => assert.fail('C is broken.'))
      const { cause } = await team.fails(step(team.caller.node, 'b'), 'HANDLER_FAILED', 'failed')
      assert.match(cause.message, /^"c" failed at "worker2": C is broken/)
      assert.deepEqual([team.runsOf('b').length, team.runsOf('c').length], [1, 3])
    })

    it('may be 16 deep, and fails at 17 with the path', async () => {
      const team = await startTeam({ workers: 2 })
      await team.provide(team.workers, 'down', { idempotent: true }, ({ ctx, input }) =>
        input === 1 ? 'bottom' : step(ctx, 'down', input - 1)
      )
      assert.equal(await team.call('down', 16), 'bottom')
      await team.fails(team.caller.node.call('down', 17), 'LOOP', 'failed', /is (down \(worker\d\) → ){16}down\.$/)
      assert.equal(team.runs.length, 32)
    })
  })
}

describe('canceled tasks', () => {
  it('end as canceled whether queued, waiting on a child call or deaf, and a late result changes nothing', async () => {
    const team = await startTeam()
    await team.provide(team.caller, 'child', {}, ({ ctx }) => untilAborted(ctx))
    await team.provide(team.worker, 'work', { concurrency: 2 }, ({ ctx, input, sleep }) =>
      input === 'parent' ? ctx.call('child') : sleep(5 * SECOND)
    )
    const tasks = await team.run(
      Promise.all(['parent', 'deaf', 'queued'].map((input) => team.caller.node.send('work', input)))
    )
    await team.run(Promise.all(tasks.map((task) => task.accepted())))
    await team.started(3)
    for (const task of tasks.toReversed()) await team.run(task.cancel())
    await team.run(() => team.runsOf('child')[0].ctx.signal.aborted, SECOND)
    await team.world.advance(10 * SECOND)
    for (const task of tasks) assert.equal((await team.run(task.status())).state, 'canceled')
    assert.deepEqual(
      team.runsOf('work').map(({ input }) => input),
      ['parent', 'deaf']
    )
  })
})

describe("a call that needs its own ancestor's slot", () => {
  const again = ({ ctx, input, machine }) => (input ? ctx.call('a', input - 1) : machine.name)

  it('fails at once on one node, and only when the slots have run out', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'a', { concurrency: 2 }, again)
    assert.equal(await team.call('a', 1), 'worker1')
    const failing = () =>
      team.fails(team.caller.node.call('a', 2), 'LOOP', 'failed', /a \(worker1\) → a \(worker1\) → a/)
    assert.ok((await team.time(failing)) < 100)
  })

  it('fails at once across nodes', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provide(team.workers[0], 'a', { concurrency: 1 }, ({ ctx }) => ctx.call('b'))
    await team.provide(team.workers[1], 'b', {}, ({ ctx }) => ctx.call('a'))
    const failing = () => team.fails(team.caller.node.call('a'), 'LOOP', 'failed', /a \(worker1\) → b \(worker2\) → a/)
    assert.ok((await team.time(failing)) < 100)
  })

  it('goes to another provider while there is one', async () => {
    const team = await startTeam({ workers: 3 })
    await team.provide(team.workers, 'a', { concurrency: 1 }, again)
    // Each must know of the others, and a crowd of changes spreads in steps.
    for (const { node } of team.workers) {
      while ((await team.run(node.find('a')))[0].providers.length < 3) await team.world.advance(100)
    }
    for (const _ of times(5, Number)) await team.call('a', 2)
    await team.fails(team.caller.node.call('a', 3), 'LOOP', 'failed')
  })

  it('waits for another provider that is busy with other work', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provide(team.workers, 'a', { concurrency: 1 }, (run) =>
      run.input > 9 ? run.sleep(run.input) : again(run)
    )
    void team.caller.node.call('a', SECOND, { to: 'worker2' })
    await team.started()
    assert.equal(await team.call('a', 1, { to: 'worker1' }), 'worker2')
  })

  it('fails if it would wait for its affinity key', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'a', {}, ({ ctx, input }) => ctx.call('b', input))
    await team.provide(team.caller, 'b', {}, ({ ctx, input }) => input && ctx.call('a', 0, { affinity: input }))
    assert.equal(await team.call('a', 'other', { affinity: 'mine' }), 0)
    await team.fails(team.caller.node.call('a', 'mine', { affinity: 'mine' }), 'LOOP', 'failed', /same `affinity`/)
  })
})

describe('a `parent` token', () => {
  async function startParent(options) {
    const team = await startTeam({ workers: 2 })
    await team.provide(team.worker, 'outer', { concurrency: 1 }, never)
    await team.provide(team.workers[1], 'inner', {}, ({ ctx }) => untilAborted(ctx))
    void errorOf(team.caller.node.call('outer', 0, options))
    return { team, outer: (await team.started()).ctx }
  }

  for (const [where, index] of Object.entries({ 'the same': 0, another: 1 })) {
    it(`carries the trace, the deadline and the chain at ${where} node`, async () => {
      const { team, outer } = await startParent({ timeoutMs: 5 * SECOND })
      const { node } = team.workers[index]
      const { parent } = outer
      await team.fails(node.call('outer', 0, { parent }), 'LOOP', 'not-run', /outer \(worker1\) → outer/)
      const task = await team.run(node.send('inner', 0, { parent }))
      const calling = () => team.fails(node.call('inner', 0, { parent }), 'DEADLINE', 'unknown')
      assertBetween(await team.time(calling), 4500, 5500)
      assert.equal((await team.run(errorOf(task.result()), SECOND)).code, 'DEADLINE')
      assert.deepEqual(
        team.runs.map(({ ctx }) => ctx.traceId),
        times(3, () => outer.traceId)
      )
    })
  }

  it('carries cancellation at the same node', async () => {
    const stop = new AbortController()
    const { team, outer } = await startParent({ signal: stop.signal })
    const calling = team.worker.node.call('inner', 0, { parent: outer.parent })
    const { ctx } = await team.started(2)
    stop.abort()
    await team.fails(calling, 'CANCELED', 'unknown')
    await team.run(() => ctx.signal.aborted, SECOND)
  })

  it('is refused if it is cut short', async () => {
    const { team, outer } = await startParent()
    for (const parent of ['', 'nonsense', outer.parent.slice(0, -9)]) {
      await team.fails(team.worker.node.call('inner', 0, { parent }), 'INVALID_OPTION', 'not-run', /not a token/)
    }
  })
})
