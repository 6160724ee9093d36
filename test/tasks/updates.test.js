import assert from 'node:assert/strict'
import { never, SECOND, startTeam, times, updatesOf } from './team.js'

describe("a task's updates", () => {
  let team
  beforeEach(async () => (team = await startTeam({ workers: 2 })))

  const provideCount = (machines = team.worker, options = {}) =>
    team.provide(machines, 'count', options, async ({ ctx, input, sleep }) => {
      for (let count = 0; count < input; count++) {
        await ctx.progress(count)
        if (count % 10 === 9) await sleep(100)
      }
      return 'counted'
    })

  it('reach every reader from the first, however late it begins', async () => {
    await provideCount()
    const id = await team.send('count', 50)
    const early = updatesOf(team.task(id))
    await team.world.advance(250)
    const all = [await team.updates(id), await team.run(early), await team.updates(id)]
    assert.deepEqual(
      all,
      times(3, () => times(50, Number))
    )
  })

  for (const [when, awayMs] of [
    ['in mid-stream', 0],
    ['until the provider has finished and restarted', 5 * SECOND]
  ]) {
    it(`have no gap or repeat if the sender loses power ${when}`, async () => {
      await provideCount()
      const id = await team.send('count', 200)
      await team.world.advance(550)
      team.caller.powerCut({ lose: 'some' })
      await team.world.advance(awayMs)
      if (awayMs) {
        team.worker.powerCut()
        await team.worker.restart()
      }
      await team.caller.restart()
      assert.deepEqual(await team.updates(id), times(200, Number))
      assert.deepEqual([await team.result(id), team.runs.length], ['counted', 1])
    })
  }

  it('mark where idempotent work starts again', async () => {
    await provideCount(team.workers, { idempotent: true })
    const id = await team.send('count', 20)
    const { machine } = await team.started()
    await team.world.advance(50)
    machine.crash()
    assert.deepEqual(await team.updates(id), [...times(10, Number), 'restart', ...times(20, Number)])
  })

  const eventsOf = (id, options, most = Infinity) =>
    team.run(
      (async () => {
        const events = []
        for await (const event of team.task(id).events(options)) if (events.push(event) === most) break
        return events
      })()
    )

  it('can be resumed after any event, across a restart', async () => {
    await provideCount(team.workers, { idempotent: true })
    const id = await team.send('count', 15)
    const { machine } = await team.started()
    await team.world.advance(50)
    machine.crash()
    const events = await eventsOf(id)
    assert.equal(events[10].type, 'restart')
    await team.caller.restart()
    for (const [at, { id: after }] of events.entries())
      assert.deepEqual(await eventsOf(id, { after }), events.slice(at + 1))
  })

  it('show the questions that are open, each of which can be answered once by its id', async () => {
    await team.provide(team.worker, 'both', {}, async ({ ctx }) => {
      await ctx.progress('asking')
      return Promise.all([ctx.ask('same'), ctx.ask('same')])
    })
    const id = await team.send('both')
    const [, first, second] = await eventsOf(id, {}, 3)
    await team.run(team.task(id).answer(2, { question: second.id }))
    await assert.rejects(team.run(team.task(id).answer(3, { question: second.id })), { code: 'NO_QUESTION' })
    assert.deepEqual((await team.status(id)).asks, { id: first.id, question: 'same' })
    await team.run(team.task(id).answer(1, { question: first.id }))
    assert.deepEqual(await team.result(id), [1, 2])
    assert.deepEqual(await eventsOf(id), [{ id: '1', type: 'progress', update: 'asking' }])
  })

  describe('that are questions', () => {
    beforeEach(() => team.provide(team.worker, 'ask', {}, async ({ ctx }) => [await ctx.ask(1), await ctx.ask(2)]))

    async function asks(id) {
      await team.world.advance(SECOND)
      return (await team.status(id)).asks?.question
    }

    it('stay open across a restart, and an answer outlasts a power cut and a partition', async () => {
      const id = await team.send('ask')
      assert.equal(await asks(id), 1)
      team.world.partition([team.worker])
      await team.caller.restart()
      assert.equal(await asks(id), 1)
      await team.run(team.task(id).answer('one'))
      team.caller.powerCut()
      await team.caller.restart()
      assert.equal(await asks(id), undefined)
      team.world.heal()
      await team.accepted(id)
      assert.equal(await asks(id), 2)
      await team.run(team.task(id).answer('two'))
      assert.deepEqual([await team.result(id), await team.updates(id)], [['one', 'two'], []])
    })

    it('go to the `onAsk` of a repeated key after a restart', async () => {
      const id = await team.send('ask', 0, { key: 'k', onAsk: never })
      assert.equal(await asks(id), 1)
      await team.caller.restart()
      const asked = []
      await team.sendMany(2, () => ['ask', 0, { key: 'k', onAsk: (question) => -asked.push(question) }])
      assert.deepEqual(await team.result(id), [-1, -2])
      assert.deepEqual(asked, [1, 2])
    })
  })
})
