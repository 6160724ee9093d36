import assert from 'node:assert/strict'
import { assertBetween, assertFailure, errorOf, MINUTE, never, SECOND, startTeam, untilAborted } from './team.js'

describe('ctx.call', () => {
  const idempotent = { idempotent: true }

  async function startChain(options) {
    const team = await startTeam({ workers: 2 })
    await team.provide(team.workers[0], 'outer', {}, ({ ctx }) => (team.inner = ctx.call('inner', 0, options)))
    await team.provide(team.workers[1], 'inner', {}, ({ ctx }) => untilAborted(ctx))
    return team
  }

  it('carries on the trace and cancellation, and proves each caller', async () => {
    const team = await startChain()
    const abort = new AbortController()
    const calling = team.caller.node.call('outer', 0, { signal: abort.signal })
    await team.started(2)
    abort.abort()
    const { traceId } = await team.fails(calling, 'CANCELED', 'unknown')
    const [outer, inner] = team.runs.map(({ ctx }) => ctx)
    await team.run(() => inner.signal.aborted, 20)
    assert.deepEqual([outer.traceId, inner.traceId], [traceId, traceId])
    assert.notEqual(outer.id, inner.id)
    assert.deepEqual([outer.caller.agent, inner.caller.agent], ['caller', 'worker1'])
    await team.fails(outer.call('inner'), 'CANCELED', 'not-run')
  })

  it("has its parent's deadline, whether that is shorter than its own or longer than the default", async () => {
    for (const [timeoutMs, own] of [
      [SECOND, MINUTE],
      [3 * MINUTE, undefined]
    ]) {
      const team = await startChain({ timeoutMs: own })
      void team.caller.node.call('outer', 0, { timeoutMs })
      await team.started(2)
      team.caller.crash()
      assertBetween(
        await team.time(() => team.fails(team.inner, 'DEADLINE', 'unknown')),
        timeoutMs - 50,
        timeoutMs + 100
      )
    }
  })

  it('leaves a parent its retries after a nested failure that had none', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'cache', {}, () => Promise.reject(new Error('miss')))
    await team.provide(team.worker, 'parent', idempotent, async ({ ctx }) => {
      await ctx.call('cache').catch(() => {})
      if (ctx.attempt < 3) throw new Error('unrelated')
      return ctx.attempt
    })
    assert.equal(await team.call('parent'), 3)
  })

  describe('inside idempotent work', () => {
    async function startBank(outer, middle) {
      const team = await startTeam({ workers: 2 })
      const banks = [await team.start('bank1'), await team.start('bank2')]
      await team.provide(banks, 'pay', {}, async ({ input, ctx, sleep }) => {
        const receipt = team.runsOf('pay').length
        await sleep(input)
        ctx.signal.throwIfAborted()
        return receipt
      })
      await team.provide(team.workers, 'outer', idempotent, outer)
      if (middle) await team.provide(team.workers, 'middle', idempotent, middle)
      return team
    }

    it('does not repeat other work when its parent runs again at another agent', async () => {
      const team = await startBank(async ({ ctx }) => {
        const receipts = [await ctx.call('pay', 1), await ctx.call('pay', 1), await ctx.call('pay', 2)]
        return ctx.attempt === 1 ? never() : receipts
      })
      const calling = team.caller.node.call('outer')
      await team.started(4)
      team.runs[0].machine.crash()
      assert.deepEqual(await team.run(calling), [1, 2, 3])
      assert.equal(team.runsOf('pay').length, 3)
    })

    it('nor through a second idempotent level, though another call of the parent does', async () => {
      const team = await startBank(
        async ({ ctx }) => {
          const receipt = await ctx.call('middle')
          assert.equal(ctx.attempt, 3)
          return receipt
        },
        ({ ctx }) => ctx.call('pay', 1)
      )
      assert.deepEqual([await team.call('outer'), team.runsOf('middle').length], [1, 3])
      assert.equal(await team.call('outer'), 2)
    })

    it("nor when the parent's key is repeated", async () => {
      const team = await startBank(async ({ ctx }) => {
        const receipt = await ctx.call('pay', 1)
        return team.runsOf('outer').length === 1 ? assert.fail('too soon') : receipt
      })
      const options = { key: 'K', attempts: 1 }
      assertFailure(await team.run(errorOf(team.caller.node.call('outer', 0, options))), 'HANDLER_FAILED', 'failed')
      assert.equal(await team.call('outer', 0, options), 1)
    })

    it("leaves that work running for the next run, when the parent's node runs out of grace", async () => {
      const team = await startBank(({ ctx }) => ctx.call('pay', SECOND))
      const calling = team.caller.node.call('outer')
      await team.started(2)
      await team.run(team.runs[0].machine.node.close({ graceMs: 0 }))
      assert.equal(await team.run(calling), 1)
    })
  })
})
