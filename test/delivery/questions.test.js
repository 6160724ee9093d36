import assert from 'node:assert/strict'
import { errorOf, limits, never, SECOND, startTeam, times } from './team.js'

const ways = {
  call: ({ caller }, input, options) => caller.node.call('work', input, options),
  task: ({ caller }, input, options) => caller.node.send('work', input, options).then((task) => task.result())
}

/** "work" asks all the questions in its input at once, and awaits the answers one by one. */
async function startAsking() {
  const team = await startTeam()
  await team.provide(team.worker, 'work', {}, async ({ input, ctx }) => {
    const answers = []
    for (const asked of input.map(ctx.ask)) answers.push(await asked)
    return answers
  })
  return team
}

function answerLater() {
  const open = []
  return { open, onAsk: (question) => new Promise((answer) => open.push({ question, answer })) }
}

for (const [way, work] of Object.entries(ways)) {
  describe(`a question in a ${way}`, () => {
    it('gets its own answer, among several that are answered out of order', async () => {
      const team = await startAsking()
      const { open, onAsk } = answerLater()
      const result = work(team, [1n, 2n, 3n], { onAsk })
      await team.run(() => open.length === 3)
      for (const { question, answer } of open.toReversed()) answer(question * 10n)
      assert.deepEqual(await team.run(result), [10n, 20n, 30n])
    })

    it('is put once and answered, wherever a reset falls', async () => {
      const team = await startAsking()
      const large = new Uint8Array(200_000).fill(7)
      for (let afterMs = 0; afterMs < 24; afterMs++) {
        let asked = 0
        const result = work(team, [0, 1], { onAsk: (question) => (asked++, question === 0 ? large : 'small') })
        await team.world.advance(afterMs)
        team.world.reset(team.caller, team.worker)
        assert.deepEqual([await team.run(result, 10 * SECOND), asked], [[large, 'small'], 2])
      }
    })

    it('rejects if `onAsk` throws, or gives what cannot be carried', async () => {
      const team = await startAsking()
      for (const onAsk of [() => assert.fail('No idea.'), () => new Map()]) {
        const { cause } = await team.fails(work(team, [1, 2], { onAsk }), 'HANDLER_FAILED', 'failed', /not answer/)
        assert.equal(cause.code, 'NO_ANSWER')
      }
    })

    it('rejects at the deadline', async () => {
      const team = await startAsking()
      await team.fails(work(team, [1, 2], { onAsk: never, timeoutMs: SECOND }), 'DEADLINE', 'unknown')
      await team.run(() => team.seen('job.ended').length === 1, SECOND)
      assert.equal(team.runs[0].ctx.signal.reason.code, 'DEADLINE')
    })
  })
}

describe('a question', () => {
  it('rejects at once if the caller gave no `onAsk`', async () => {
    const team = await startAsking()
    await team.fails(ways.call(team, [1, 2], { onProgress() {} }), 'HANDLER_FAILED', 'failed', /no `onAsk`/)
  })

  it('rejects when the call is canceled', async () => {
    const team = await startTeam()
    let asking
    await team.provide(team.worker, 'work', {}, ({ ctx }) => (asking = errorOf(ctx.ask('?'))))
    const stop = new AbortController()
    await team.fails(
      ways.call(team, 0, { onAsk: () => (stop.abort(), never()), signal: stop.signal }),
      'CANCELED',
      'unknown'
    )
    assert.equal((await team.run(asking, SECOND)).code, 'CANCELED')
  })

  it('holds up no progress behind it', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, ({ ctx }) => Promise.all([ctx.ask('?'), ctx.progress('hint')]))
    const { open, onAsk } = answerLater()
    assert.equal((await team.call('work', 0, { onAsk, onProgress: (hint) => open[0].answer(hint) }))[0], 'hint')
  })

  it('is refused past the limit', async () => {
    const team = await startAsking()
    const ask = (count) => ways.call(team, times(count, Number), { onAsk: String })
    assert.equal((await team.run(ask(limits.openQuestions))).length, limits.openQuestions)
    await team.fails(ask(limits.openQuestions + 1), 'HANDLER_FAILED', 'failed', /At most 64 questions/)
  })

  it('that was open when its caller was killed is put to the repeat of the key', async () => {
    const team = await startAsking()
    const { open, onAsk } = answerLater()
    void ways.call(team, ['a', 'b'], { key: 'K', onAsk })
    await team.run(() => open.length === 2)
    open[0].answer('first')
    await team.world.advance(100)
    await team.caller.restart()
    const repeat = ways.call(team, ['a', 'b'], { key: 'K', onAsk: (question) => `second ${question}` })
    assert.deepEqual([await team.run(repeat, 10 * SECOND), team.runs.length], [['first', 'second b'], 1])
  })

  it('is left alone by a repeat of the key that cannot answer', async () => {
    const team = await startAsking()
    const replica = await team.start('replica', { agent: 'caller' })
    const { open, onAsk } = answerLater()
    void ways.call(team, ['a'], { key: 'K', onAsk })
    await team.run(() => open.length === 1)
    const repeat = replica.node.call('work', ['a'], { key: 'K', onProgress() {} })
    await team.world.advance(SECOND)
    open[0].answer('yes')
    assert.deepEqual(await team.run(repeat), ['yes'])
  })
})
