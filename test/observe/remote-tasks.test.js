import assert from 'node:assert/strict'
import { KEEPER_TAG, ReachError } from 'agent-reach'
import { errorOf, HOUR, MINUTE, SECOND, startTeam, times } from '../delivery/team.js'

async function collect(updates) {
  const seen = []
  for await (const update of updates) seen.push(update)
  return seen
}

describe("another node's task", () => {
  let team, twin, operator, send

  beforeEach(async () => {
    team = await startTeam()
    twin = await team.start('twin', { agent: 'caller' })
    operator = await team.start('operator', { roles: ['operator'] })
    await team.provideWork()
    send = async (...order) => (await team.run(team.caller.node.send(...order))).id
  })

  it('is followed and answered by another instance of its agent, and canceled by an operator', async () => {
    await team.provide(team.worker, 'chat', {}, async ({ ctx }) => {
      await ctx.progress('one')
      await ctx.progress({ restart: true })
      return [await ctx.ask('Go on?'), 2n ** 60n]
    })
    const task = twin.node.task(await send('chat'))
    const updates = collect(task.updates())
    await team.run(task.accepted())
    await team.world.advance(SECOND)
    assert.equal((await team.run(task.status())).asks.question, 'Go on?')
    await team.run(task.answer('yes'))
    assert.deepEqual(await team.run(task.result()), ['yes', 2n ** 60n])
    assert.deepEqual(await team.run(updates), ['one', { restart: true }])
    await team.fails(task.answer('again'), 'NO_QUESTION', 'not-run')

    const unwanted = operator.node.task(await send('absent'))
    const unfinished = async () =>
      (await team.run(operator.node.call('reach.status', null, { to: team.caller.node.id }))).unfinishedTasks
    assert.equal(await unfinished(), 1)
    assert.equal((await team.run(unwanted.cancel())).state, 'canceled')
    assert.equal(await unfinished(), 0)
  })

  it('fails as it does at home, even with the code of an absent node, and is replayed and discarded', async () => {
    await team.provide(team.worker, 'fail', {}, () => {
      const cause = new ReachError('EMPTY', 'no ledger')
      throw new ReachError('UNREACHABLE', 'no bank', { outcome: 'unknown', final: true, details: { iban: 7 }, cause })
    })
    const id = await send('fail', { amount: 5 })
    const [here, there] = await team.run(
      Promise.all([team.caller, twin].map(({ node }) => errorOf(node.task(id).result())))
    )
    assert.deepEqual([{ ...there }, there.message, there.cause.code], [{ ...here }, 'no bank', 'EMPTY'])
    const { deadLetters } = operator.node
    assert.deepEqual((await team.run(deadLetters.inspect(id))).input, { amount: 5 })
    await team.fails(deadLetters.replay(id), 'INVALID_OPTION', 'not-run', /may have run/)
    await team.fails((await team.run(deadLetters.replay(id, { force: true }))).result(), 'UNREACHABLE', 'unknown')
    assert.equal(team.runs.length, 2)
    await team.run(deadLetters.discard(id))
    await team.fails(team.caller.node.task(id).status(), 'NO_SUCH_TASK', 'unknown')
  })

  it('looks to any other member like a task that does not exist', async () => {
    const id = await send('absent')
    const madeUp = id.slice(0, 8).padEnd(32, 'f')
    const answersTo = async ({ node }, taskId) => {
      const task = node.task(taskId)
      const asked = [
        task.status(),
        task.result(),
        task.accepted(),
        collect(task.updates()),
        task.answer(1),
        task.cancel()
      ]
      asked.push(...['inspect', 'replay', 'discard'].map((action) => node.deadLetters[action](taskId)))
      const errors = await team.run(Promise.all(asked.map(errorOf)))
      return errors.map((error) => ({ ...error, message: error.message.replace(taskId, 'ID') }))
    }
    const answers = await answersTo(team.worker, id)
    assert.deepEqual(answers, await answersTo(operator, madeUp))
    assert.deepEqual(new Set(answers.map(({ code }) => code)), new Set(['NO_SUCH_TASK']))
    await team.fails(team.worker.node.call('reach.tasks.list', {}, { to: team.caller.node.id }), 'DENIED', 'not-run')
    assert.equal((await team.run(twin.node.task(id).status())).state, 'waiting')
  })

  for (const [how, stop] of [
    ['crash', (machine) => machine.crash()],
    ['power cut', (machine) => machine.powerCut()],
    ['close', (machine) => team.run(machine.node.close())]
  ]) {
    it(`is awaited past a call's timeout and its node's ${how}`, async () => {
      await team.provide(team.worker, 'slow', {}, async ({ ctx, sleep }) => {
        await ctx.progress(1)
        await sleep(5 * MINUTE)
        await ctx.progress(2)
        return 'done'
      })
      const owner = await team.start('owner')
      const task = operator.node.task((await team.run(owner.node.send('slow'))).id)
      const waits = Promise.all([task.result(), collect(task.updates())])
      await team.world.advance(3 * MINUTE)
      assert.ok((await team.time(() => stop(owner))) < 3 * SECOND, 'the waits held up the close')
      await team.world.advance(MINUTE)
      await owner.restart()
      assert.deepEqual(await team.run(waits, HOUR), ['done', [1, 2]])
    })
  }

  it('is reported out of reach promptly, and to an earlier wait once its node has stayed away', async () => {
    const task = twin.node.task(await send('absent'))
    const earlier = errorOf(task.result())
    await team.world.advance(SECOND)
    await team.run(team.caller.node.close())
    const notRunning = ['UNREACHABLE', 'unknown', /kept by "caller" .* not running/]
    assert.ok((await team.time(() => team.fails(operator.node.task(task.id).result(), ...notRunning))) < 5 * SECOND)
    await team.fails(task.cancel(), ...notRunning)
    await team.fails(twin.node.task('0'.repeat(32)).status(), 'NO_SUCH_TASK', 'unknown', /No running node/)
    assert.equal((await team.run(earlier, 6 * MINUTE)).code, 'UNREACHABLE')
  })

  it('is answered promptly beside more long waits than a capability has slots, which end at close', async () => {
    const stuck = twin.node.task(await send('absent'))
    const waits = Promise.all(times(300, () => errorOf(stuck.result())))
    await team.world.advance(2 * SECOND)
    const quick = twin.node.task(await send('work', 100))
    assert.ok((await team.time(() => team.run(quick.result()))) < 2 * SECOND)
    assert.ok((await team.time(() => team.run(twin.node.close()))) < 3 * SECOND)
    assert.deepEqual(new Set((await team.run(waits)).map(({ code }) => code)), new Set(['CLOSED']))
  })

  it('is held by a keeper, which lends its name only to operators, and never for a key', async () => {
    const settings = { tags: { [KEEPER_TAG]: 'true' } }
    const keeper = await team.start('keeper', { agent: 'caller', settings })
    const privileged = await team.start('privileged', { agent: 'caller', roles: ['audit'], settings })
    await team.world.advance(SECOND)
    const hold = (from, at, options) =>
      from.node.call('reach.tasks.hold', { capability: 'later', input: from.name, options }, { to: at.node.id })
    await team.fails(hold(team.worker, keeper), 'DENIED', 'not-run', /operator role/)
    await team.fails(hold(operator, twin), 'DENIED', 'not-run', /holds no tasks/)
    await team.fails(hold(twin, privileged), 'DENIED', 'not-run', /role "audit"/)
    await team.fails(hold(operator, keeper, { key: 'k' }), 'DENIED', 'not-run', /key belongs to one agent/)
    await team.fails(hold(twin, keeper, { attempts: 0 }), 'INVALID_OPTION', 'not-run', /attempts/)

    const ids = [await team.run(hold(operator, keeper)), await team.run(hold(twin, keeper, { key: 'k' }))]
    await team.world.advance(3 * MINUTE)
    await team.provide(team.worker, 'later', {}, ({ input, ctx }) => `${input} as ${ctx.caller.agent}`)
    const results = await team.run(Promise.all(ids.map((id) => twin.node.task(id).result())))
    assert.deepEqual(results, ['operator as caller', 'twin as caller'])
    const listed = await team.run(operator.node.call('reach.tasks.list', { state: 'done' }, { to: keeper.node.id }))
    assert.deepEqual(new Set(listed.map(({ id }) => id)), new Set(ids))
  })
})
