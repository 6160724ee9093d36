import assert from 'node:assert/strict'
import { assertBetween, MINUTE, SECOND, startTeam, times } from './team.js'

describe('concurrency', () => {
  const one = { concurrency: 1 }

  it('is never exceeded, however many callers there are', async () => {
    const team = await startTeam()
    let [running, most] = [0, 0]
    await team.provide(team.worker, 'work', { concurrency: 3 }, async ({ sleep }) => {
      most = Math.max(most, ++running)
      await sleep(50)
      running--
    })
    const callers = [team.caller, team.worker, await team.start('other')]
    const call = (index) => callers[index % 3].node.call('work', 0, index % 2 ? {} : { key: `${index}` })
    await team.run(Promise.all(times(60, call)))
    assert.deepEqual([most, team.runs.length], [3, 60])
  })

  it("gives one caller's excess to the first free provider, in order", async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, one)
    void team.caller.node.call('work', MINUTE)
    await team.started()
    const inputs = times(10, (index) => 100 + index)
    await team.run(Promise.all(inputs.map((input) => team.caller.node.call('work', input))), 1200)
    assert.deepEqual(
      team.runs.slice(1).map(({ input }) => input),
      inputs
    )
  })

  it("moves work that is queued behind another caller's to the first free provider", async () => {
    for (let seed = 1; seed <= 4; seed++) {
      const team = await startTeam({ workers: 3, seed })
      await team.provideWork(team.workers, one)
      const hog = await team.start('hog')
      team.workers.forEach(({ name }, index) => void hog.node.call('work', index === 1 ? SECOND : MINUTE, { to: name }))
      await team.started(3)
      assert.deepEqual(
        await team.run(team.callAll(3, 'work', 10, { attempts: 1 }), 1200),
        times(3, () => 'worker2')
      )
      assert.equal(team.runs.length, 6)
    }
  })

  it('does not leave such work behind while later calls go by', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers, one)
    await team.link()
    void team.worker.node.call('work', MINUTE, { to: 'worker1' })
    await team.started()
    const calls = times(40, () => team.caller.node.call('work', 200))
    await team.run(Promise.all(calls.slice(0, 5)), 1500)
    await team.run(Promise.all(calls), 8 * SECOND)
  })

  it('still counts the work at a provider that was unlisted for a while', async () => {
    const team = await startTeam()
    await team.provideWork(team.worker, one)
    void team.caller.node.call('work', 10 * MINUTE, { timeoutMs: 20 * MINUTE })
    await team.started()
    team.world.partition([team.worker])
    await team.run(() => team.seen('peer.unlisted').some(({ node }) => node === 'caller'))
    team.world.heal()
    await team.world.advance(30 * SECOND)
    await team.fails(team.caller.node.call('work', 0, { timeoutMs: SECOND }), 'DEADLINE', 'not-run')
  })
})

describe('scoring', () => {
  async function shareOf(team, machine, calls, atOnce) {
    team.runs.length = 0
    const loop = async () => {
      for (let left = calls / atOnce; left > 0; left--) await team.caller.node.call('work').catch(() => {})
    }
    await team.run(Promise.all(times(atOnce, loop)))
    return team.runsAt(machine).length / team.runs.length
  }

  async function startWorkers(workers, handler) {
    const team = await startTeam({ workers })
    await team.provide(team.workers, 'work', {}, handler)
    await team.link()
    return team
  }

  it('gives less to a provider that is slow, and so more loaded', async () => {
    const team = await startWorkers(3, ({ machine, sleep }) => sleep(machine.name === 'worker1' ? 200 : 20))
    assertBetween(await shareOf(team, team.worker, 360, 12), 0.01, 0.15)
  })

  it('gives less to a provider that other callers keep busy', async () => {
    const team = await startWorkers(2, ({ input, sleep }) => sleep(input ?? 1))
    times(20, () => void team.worker.node.call('work', MINUTE, { to: 'worker1' }))
    await team.started(20)
    assertBetween(await shareOf(team, team.worker, 100, 1), 0, 0.1)
  })

  it('does not take failing fast for being idle, and forgives', async () => {
    let isBroken = true
    const team = await startWorkers(3, ({ machine, sleep }) =>
      isBroken && machine.name === 'worker1' ? assert.fail() : sleep(20)
    )
    assertBetween(await shareOf(team, team.worker, 360, 6), 0, 0.1)
    isBroken = false
    await team.world.advance(MINUTE / 2)
    assertBetween(await shareOf(team, team.worker, 360, 6), 0.25, 0.42)
  })

  it('follows weights', async () => {
    const team = await startTeam()
    team.workers.push(await team.start('large', { settings: { weight: 4 } }))
    await team.provideWork()
    assertBetween(await shareOf(team, team.worker, 300, 1), 0.12, 0.28)
  })

  it('uses every one of more providers than it scores at a time', async () => {
    const team = await startWorkers(19, () => {})
    await team.callAll(300, 'work')
    for (const worker of team.workers) assertBetween(team.runsAt(worker).length, 8, 24)
  })
})
