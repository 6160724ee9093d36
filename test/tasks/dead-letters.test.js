import assert from 'node:assert/strict'
import { foldersOf, ledgerOf, MINUTE, never, SECOND, startTeam, times } from './team.js'

describe('dead letters', () => {
  async function startWithOneDead() {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, async ({ ctx }) => {
      await ctx.progress(team.runs.length)
      if (team.runs.length > 1) return 'done'
      void ctx.ask('left open')
      throw new Error('no')
    })
    const id = await team.send('work')
    await team.fails(team.task(id).result(), 'HANDLER_FAILED', 'failed')
    return [team, id]
  }

  it('keep input and reason of the 20 in 200 that fail, across a restart, until they are replayed', async () => {
    const team = await startTeam()
    let isMended = false
    await team.provide(team.worker, 'work', { concurrency: 20 }, ({ input }) => {
      if (input % 10 === 0 && !isMended) throw new Error(`bad ${input}`)
      return input
    })
    const ids = await team.sendMany(200, (index) => ['work', index])
    await team.started(100)
    await team.caller.restart()
    const endings = await team.run(Promise.allSettled(ids.map((id) => team.task(id).result())))
    assert.equal(endings.filter(({ value }, index) => value === index).length, 180)
    await team.caller.restart()
    await team.world.advance(MINUTE)
    assert.equal(team.runs.length, 200)

    const dead = await team.dead('list')
    assert.deepEqual(await team.dead('list', { after: dead[4].id, limit: 2 }), dead.slice(5, 7))
    isMended = true
    for (const [index, { id }] of dead.entries()) {
      const { input, attempts, error } = await team.dead('inspect', id)
      assert.deepEqual([input, attempts, error.code, error.outcome], [10 * index, 1, 'HANDLER_FAILED', 'failed'])
      assert.match(error.message, new RegExp(`bad ${input}$`))
      await team.dead('replay', id)
    }
    assert.deepEqual(await team.results(ids), times(200, Number))
    assert.deepEqual([await team.dead('list'), team.runs.length], [[], 220])
  })

  it('need `force` for a replay if the outcome is unknown', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'echo', {}, never)
    const id = await team.send('echo', 1, { key: 'k' })
    await team.started()
    await team.worker.restart()
    await team.provideEcho()
    await team.fails(team.task(id).result(), 'UNREACHABLE', 'unknown')
    await team.fails(team.caller.node.deadLetters.replay(id), 'INVALID_OPTION', 'not-run', /may have run.*force/)
    await team.dead('replay', id, { force: true })
    assert.deepEqual([await team.result(id), team.runs.length], [1, 2])
  })

  it('stay in doubt when a forced replay does not run', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'echo', {}, never)
    const id = await team.send('echo', 1, { timeoutMs: 60_000 })
    await team.started()
    await team.worker.restart()
    await team.fails(team.task(id).result(), 'UNREACHABLE', 'unknown')
    await team.dead('replay', id, { force: true })
    await team.fails(team.task(id).result(), 'NO_PROVIDER', 'unknown')
    await team.fails(team.caller.node.deadLetters.replay(id), 'INVALID_OPTION', 'not-run', /may have run.*force/)
  })

  it('begin a replay with no updates and no questions', async () => {
    const [team, id] = await startWithOneDead()
    assert.deepEqual(await team.updates(id), [1])
    await team.dead('replay', id)
    assert.equal((await team.status(id)).asks, undefined)
    assert.deepEqual(await team.updates(id), [2])
  })

  for (const actions of [
    ['replay', 'replay'],
    ['replay', 'discard'],
    ['discard', 'replay'],
    ['discard', 'discard']
  ]) {
    it(`take only the first of a ${actions.join(' and a ')} at once`, async () => {
      const [team, id] = await startWithOneDead()
      const acting = actions.map((action) => team.caller.node.deadLetters[action](id))
      const [first, second] = await team.run(Promise.allSettled(acting))
      assert.deepEqual([first.status, second.reason?.code], ['fulfilled', 'NO_SUCH_TASK'])
      await team.world.advance(1000)
      assert.equal(team.runs.length, actions[0] === 'replay' ? 2 : 1)
    })
  }

  it('leave nothing behind once discarded', async () => {
    const [team, id] = await startWithOneDead()
    await team.dead('discard', id)
    await team.fails(team.task(id).status(), 'NO_SUCH_TASK', 'unknown')
    assert.deepEqual([foldersOf(team.caller), ledgerOf(team.caller)], [[], { bytes: 0, tasks: 0 }])
  })

  for (const [provider, outcome] of [
    ['answers', 'not-run'],
    ['is cut off', 'unknown']
  ]) {
    it(`are "${outcome}" if they expire in the queue of a provider that ${provider}`, async () => {
      const team = await startTeam()
      await team.provide(team.worker, 'work', { concurrency: 1 }, never)
      await team.accepted(await team.send('work', 1))
      const id = await team.send('work', 2, { timeoutMs: SECOND })
      await team.accepted(id)
      if (outcome === 'unknown') team.world.partition([team.worker])
      await team.run(
        team
          .task(id)
          .result()
          .catch(() => {}),
        4 * SECOND
      )
      await team.fails(team.task(id).result(), 'DEADLINE', outcome, /within 1000 ms/)
      assert.deepEqual(team.inputs(), [1])
    })
  }

  it('are replayed without their key, which still gives a call the old failure', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, () => {
      if (team.runs.length === 1) throw new Error('no')
      return 'done'
    })
    const order = ['work', 1, { key: 'k' }]
    const id = await team.send(...order)
    await team.fails(team.task(id).result(), 'HANDLER_FAILED', 'failed')
    await team.dead('replay', id)
    assert.equal(await team.result(await team.send(...order)), 'done')
    await team.fails(team.caller.node.call(...order), 'HANDLER_FAILED', 'failed')
    assert.equal(team.runs.length, 2)
  })

  it('name the holder that was away, and the whole timeout though the sender has restarted', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, never)
    const id = await team.send('work', 1, { timeoutMs: 20 * SECOND })
    await team.started()
    team.worker.crash()
    await team.world.advance(8 * SECOND)
    await team.caller.restart()
    await team.fails(team.task(id).result(), 'DEADLINE', 'unknown', /within 20000 ms\. It went to "worker1" .* away/)
  })

  it('that found no provider advise what `send` can do', async () => {
    const team = await startTeam()
    const id = await team.send('missing', 1, { timeoutMs: SECOND })
    await team.fails(team.task(id).result(), 'NO_PROVIDER', 'not-run', /replay the task, or .* longer `timeoutMs`/)
  })
})
