import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { assertBetween, DAY, HOUR, MINUTE, never, onWrite, SECOND, startTeam, times } from './team.js'

describe('send', () => {
  it('gives a handle that follows the task from waiting to done, and after a restart', async () => {
    const team = await startTeam()
    const input = { big: 2n ** 70n, bytes: Uint8Array.of(1, 2) }
    const [first, second] = await team.sendMany(2, () => ['echo', input])
    const states = async () => (await team.run(team.caller.node.tasks())).map(({ state }) => state)
    assert.deepEqual(await states(), ['waiting', 'waiting'])
    await team.provideEcho({ concurrency: 1 }, SECOND)
    await team.accepted(first, second)
    assert.deepEqual(await states(), ['running', 'accepted'])
    await team.result(second)
    team.caller.powerCut()
    await team.caller.restart()
    assert.deepEqual(await team.result(first), input)
    const { state, attempts, provider } = await team.status(second)
    assert.deepEqual([state, attempts, provider], ['done', 1, { agent: 'worker1', id: team.worker.node.id }])
    assert.deepEqual(
      team.runs.map(({ ctx }) => ctx.id),
      [first, second]
    )
  })

  it('lists by state and capability, in pages', async () => {
    const team = await startTeam()
    await team.provideEcho()
    const ids = await team.sendMany(80, (index) => [index % 2 ? 'absent' : 'echo', index])
    const [done, waiting] = [0, 1].map((parity) => ids.filter((_, index) => index % 2 === parity))
    await team.results(done)
    const list = async (options) => (await team.run(team.caller.node.tasks(options))).map(({ id }) => id)
    assert.deepEqual(await list({ state: 'done' }), done)
    assert.deepEqual(await list({ capability: 'absent', after: waiting[9], limit: 25 }), waiting.slice(10, 35))
  })

  it('names what is wrong with an id or an option', async () => {
    const team = await startTeam({ workers: 0 })
    const id = await team.send('echo')
    assert.throws(() => team.task('7'), { code: 'INVALID_OPTION', message: /32 hex digits/ })
    await team.fails(team.task(id.slice(0, 8).padEnd(32, '0')).result(), 'NO_SUCH_TASK', 'unknown')
    await team.fails(team.caller.node.send('echo', 1, { delayMs: -1 }), 'INVALID_OPTION', 'not-run', /delayMs/)
    await team.fails(team.task(id).answer(1), 'NO_QUESTION', 'not-run')
  })

  it('runs 50 tasks once each for an agent that was stopped while the sender restarted', async () => {
    const team = await startTeam()
    await team.provideEcho()
    await team.close(team.worker)
    const ids = await team.sendMany(50, (index) => ['echo', index])
    const brief = await team.send('echo', 'brief', { timeoutMs: MINUTE })
    team.caller.powerCut()
    await team.world.advance(2 * MINUTE)
    await team.caller.restart()
    await team.worker.restart()
    await team.provideEcho()
    assert.deepEqual(await team.results(ids), times(50, Number))
    assert.deepEqual(team.inputs(), times(50, Number))
    const { input, error } = await team.dead('inspect', brief)
    assert.deepEqual([input, error.outcome], ['brief', 'not-run'])
    await team.fails(team.task(brief).accepted(), error.code, 'not-run')
  })

  it('waits out a partition, and never moves work that is not idempotent', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideEcho({}, SECOND)
    const id = await team.send('echo', 1)
    const { machine } = await team.started()
    team.world.partition([machine])
    await team.world.advance(MINUTE)
    team.world.heal()
    assert.equal(await team.result(id), 1)
    assert.equal(team.runs.length, 1)
  })

  it('never runs a task again at a provider whose folder is lost, or is a copy from before it started', async () => {
    for (const loss of ['empty', 'copy']) {
      const team = await startTeam()
      const copy = team.worker.disk.copy()
      await team.worker.restart()
      await team.provide(team.worker, 'pay', {}, never)
      const id = await team.send('pay', 1, { timeoutMs: 30 * SECOND })
      await team.started()
      await team.worker.restart({ disk: loss === 'copy' ? copy : loss })
      await team.provide(team.worker, 'pay', {}, never)
      await team.fails(team.task(id).result(), loss === 'copy' ? 'UNREACHABLE' : 'DEADLINE', 'unknown')
      assert.equal(team.runs.length, 1)
    }
  })

  it('takes a task back from the inbox once its invite has expired', async () => {
    const team = await startTeam()
    await team.provideEcho({ concurrency: 1 }, HOUR)
    await team.accepted(...(await team.sendMany(2, (index) => ['echo', index])))
    team.caller.crash()
    team.worker.crash()
    const invite = team.world.invite('worker1', { lifeMs: 1000 * DAY })
    const renewed = await team.start('renewed', { invite, disk: team.worker.disk, skewMs: 400 * DAY })
    await team.provideEcho({}, 0, renewed)
    assert.deepEqual(team.inputs(), [0])
    assert.equal(team.seen('job.refused').at(-1).code, 'DENIED')
  })

  describe('of idempotent work', () => {
    const IDEMPOTENT = { idempotent: true }

    it('fails over, and takes the first result', async () => {
      const team = await startTeam({ workers: 2 })
      await team.provideWork(team.workers, IDEMPOTENT)
      const id = await team.send('work', 10 * SECOND)
      const { machine } = await team.started()
      team.world.partition([machine])
      await team.started(2)
      team.world.heal()
      assert.equal(await team.result(id), machine.name)
      const { attempts, provider } = await team.status(id)
      assert.deepEqual([attempts, provider.agent], [2, machine.name])
    })

    it('goes on when an earlier holder is lost after the later one has failed', async () => {
      const team = await startTeam({ workers: 2 })
      await team.provide(team.workers, 'work', IDEMPOTENT, async ({ sleep }) => {
        if (team.runs.length === 1) await never()
        if (team.runs.length > 2) return 'done'
        await sleep(10 * SECOND)
        throw new Error('not now')
      })
      const id = await team.send('work')
      const { machine } = await team.started()
      machine.freeze()
      await team.started(2)
      machine.thaw()
      await team.world.advance(15 * SECOND)
      machine.crash()
      assert.equal(await team.result(id, MINUTE), 'done')
    })

    for (const attempts of [1, undefined, 5]) {
      it(`that keeps stopping its provider is started there for ${attempts ?? 'the default'} attempts`, async () => {
        const team = await startTeam()
        const id = await team.send('work', 0, { attempts })
        for (let round = 0; round < 6; round++) {
          await team.provide(team.worker, 'work', IDEMPOTENT, never)
          await team.world.advance(SECOND)
          await team.worker.restart()
        }
        await team.fails(team.task(id).result(), 'UNREACHABLE', 'unknown')
        assert.deepEqual(
          team.runs.map(({ ctx }) => ctx.attempt),
          times(attempts ?? 3, (index) => index + 1)
        )
      })
    }

    it('is still retried if its sender asked a restarted holder before that offered it', async () => {
      const team = await startTeam()
      await team.provide(team.worker, 'work', IDEMPOTENT, never)
      const id = await team.send('work')
      await team.started()
      team.caller.crash()
      await team.worker.restart()
      await team.provideEcho()
      await team.caller.restart()
      await team.accepted(id)
      await team.provide(team.worker, 'work', IDEMPOTENT, () => (team.runs.length > 2 ? 'done' : assert.fail()))
      assert.equal(await team.result(id), 'done')
    })

    it('counts attempts across restarts of the sender, and none for a busy provider', async () => {
      const team = await startTeam()
      await team.provide(team.worker, 'work', IDEMPOTENT, () => {
        if (team.runs.length > 2) throw new Error('no')
        throw new ReachError('BUSY', 'later', { outcome: 'not-run', retryAfterMs: 10 })
      })
      const id = await team.send('work', 0, { backoff: { initialMs: 5 * SECOND } })
      await team.started(3)
      await team.world.advance(100)
      await team.caller.restart()
      await team.fails(team.task(id).result(), 'HANDLER_FAILED', 'failed')
      assert.deepEqual([team.runs.length, (await team.status(id)).attempts], [5, 3])
    })
  })

  describe('with a key', () => {
    it('gives one task to every repeat, at once or after restarts, and refuses other input', async () => {
      const team = await startTeam()
      const ids = await team.sendMany(3, () => ['echo', 1, { key: 'k' }])
      await team.provideEcho()
      await team.results(ids)
      await team.caller.restart()
      await team.worker.restart()
      ids.push(await team.send('echo', 1, { key: 'k' }))
      assert.deepEqual([new Set(ids).size, await team.result(ids[3]), team.runs.length], [1, 1, 1])
      await team.fails(team.caller.node.send('echo', 2, { key: 'k' }), 'KEY_CONFLICT', 'not-run')
    })

    it('is free again after "not-run", and the new task has only its own updates', async () => {
      const team = await startTeam()
      await team.provide(team.worker, 'work', {}, async ({ ctx, input }) => {
        await ctx.progress(input)
        if (input === 'old') throw new ReachError('NOPE', 'no', { outcome: 'not-run', final: true })
      })
      const id = await team.send('work', 'old', { key: 'k' })
      await team.fails(team.task(id).result(), 'NOPE', 'not-run')
      assert.equal(await team.send('work', 'new', { key: 'k' }), id)
      assert.deepEqual([await team.updates(id), await team.dead('list')], [['new'], []])
    })

    it('is what keeps ctx.send from repeating when idempotent work runs again elsewhere', async () => {
      const team = await startTeam({ workers: 3 })
      const [payer, ...parents] = team.workers
      await team.provide(payer, 'pay', {}, ({ input }) => `paid ${input}`)
      await team.provide(parents, 'order', { idempotent: true }, async ({ ctx }) => {
        const paid = await (await ctx.send('pay', 5)).result()
        return team.runsOf('order').length === 1 ? never() : paid
      })
      const id = await team.send('order')
      await team.started(2)
      team.runs[0].machine.crash()
      assert.equal(await team.result(id), 'paid 5')
      assert.deepEqual([team.runsOf('order').length, team.runsOf('pay').length], [2, 1])
    })
  })

  describe('and the date', () => {
    for (const stepMs of [-HOUR, 2 * DAY]) {
      it(`is unaffected by a step of ${stepMs / HOUR} h while the nodes run`, async () => {
        const team = await startTeam()
        await team.provideEcho({}, SECOND)
        const sentAt = team.world.now
        const ids = [await team.send('echo', 1), await team.send('echo', 2, { delayMs: 5 * SECOND })]
        for (const machine of [team.caller, team.worker]) machine.stepClock(stepMs)
        assert.deepEqual(await team.results(ids), [1, 2])
        assertBetween(team.runs[1].at - sentAt, 5 * SECOND, 6 * SECOND)
      })

      it(`repeats nothing after a step of ${stepMs / HOUR} h while the sender is down`, async () => {
        const team = await startTeam()
        await team.provideEcho({}, SECOND)
        const [sent, unsent] = [await team.send('echo', 1), await team.send('absent')]
        await team.started()
        team.caller.crash()
        team.caller.stepClock(stepMs)
        await team.world.advance(5 * SECOND)
        await team.caller.restart()
        assert.deepEqual([await team.result(sent), team.runs.length], [1, 1])
        await team.world.advance(100)
        assert.equal((await team.status(unsent)).state, stepMs < 0 ? 'waiting' : 'dead')
      })
    }

    it('does not say "not-run" of a task so old that its provider may have forgotten it', async () => {
      let isDropping = false
      const wrapStore = onWrite((write) => (isDropping ? never() : write()))
      const team = await startTeam({ worker: { wrapStore } })
      await team.provideEcho()
      await team.link()
      isDropping = true
      const id = await team.send('echo')
      team.caller.crash()
      isDropping = false
      await team.worker.restart()
      team.caller.stepClock(9 * DAY)
      await team.caller.restart()
      await team.fails(team.task(id).result(), 'DEADLINE', 'unknown')
    })
  })
})
