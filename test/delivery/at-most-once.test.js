import assert from 'node:assert/strict'
import fc from 'fast-check'
import { assertBetween, assertFailure, errorOf, MINUTE, SECOND, startTeam, times } from './team.js'

describe('promise 1: work never runs twice unless it is idempotent', () => {
  async function startCall({ workers = 2, options, input = SECOND } = {}) {
    const team = await startTeam({ workers })
    await team.provideWork(team.workers, options)
    await team.link()
    const calling = team.caller.node.call('work', input)
    calling.catch(() => {})
    return { team, calling, world: team.world, machine: (await team.started()).machine }
  }

  it('answers with the first result when the first ack and the first result are both lost', async () => {
    const { team, world, machine, calling } = await startCall()
    world.block(machine, team.caller)
    await world.advance(2 * SECOND)
    world.reset(team.caller, machine)
    world.heal()
    assert.equal(await team.run(calling), machine.name)
    assert.equal(team.runs.length, 1)
    assert.deepEqual(team.seen('call.accepted'), [])
  })

  it('says "unknown" within 10 s of a crash, and leaves the other provider alone', async () => {
    const { team, world, machine, calling } = await startCall({ input: MINUTE })
    await world.advance(2 * SECOND)
    machine.crash()
    assertBetween(await team.time(() => team.fails(calling, 'UNREACHABLE', 'unknown')), 0, 10 * SECOND)
    assert.equal(team.runs.length, 1)
  })

  for (const folder of ['its own', 'an old copy of its', 'an empty']) {
    it(`does not run it again at a provider that restarts with ${folder} folder`, async () => {
      const team = await startTeam({ worker: { port: 5000 } })
      const backup = team.worker.disk.copy()
      await team.provideWork()
      const failing = errorOf(team.caller.node.call('work', MINUTE))
      await team.started()
      await team.worker.restart({ disk: { 'an empty': 'empty', 'an old copy of its': backup }[folder] })
      await team.provideWork()
      assertFailure(await team.run(failing), 'UNREACHABLE', 'unknown')
      assert.equal(team.runs.length, 1)
    })
  }

  it('gives a result that was stored before a restart, and then deletes it', async () => {
    const { team, world, machine, calling } = await startCall()
    world.block(machine, team.caller)
    await world.advance(2 * SECOND)
    world.reset(team.caller, machine)
    await machine.restart()
    const stored = () => machine.disk.range({ from: '', before: '~' }).filter(([key]) => key.includes('/answer/'))
    assert.notDeepEqual(stored(), [])
    world.heal()
    assert.equal(await team.run(calling), machine.name)
    assert.equal(team.runs.length, 1)
    await team.run(() => stored().length === 0, SECOND)
  })

  it('reroutes work that certainly has not started, even with one attempt', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork()
    team.worker.crash()
    assert.deepEqual(new Set(await team.callAll(20, 'work', 0, { attempts: 1 })), new Set(['worker2']))
  })

  it('fences a request that was stalled on a dead connection', async () => {
    const team = await startTeam()
    const { world, caller, worker } = team
    await team.provideWork()
    await team.link()
    // The request takes 5 s, on a connection that the caller gives up at once.
    const { latencyMs } = world.hub
    world.hub.latencyMs = () => 5 * SECOND
    const calling = caller.node.call('work')
    await world.advance(1)
    world.hub.latencyMs = latencyMs
    world.reset(caller, worker, { deliverLate: true })
    await team.run(calling)
    assert.equal(team.seen('call.sent').length, 2)
    await world.advance(10 * SECOND)
    assert.equal(team.runs.length, 1)
  })

  it('fails idempotent work over at once', async () => {
    const { team, machine, calling } = await startCall({ options: { idempotent: true } })
    machine.crash()
    assertBetween(await team.time(() => team.started(2)), 0, 50)
    assert.equal(await team.run(calling), team.otherThan(machine).name)
    const [first, second] = team.runs.map(({ ctx }) => ctx)
    assert.deepEqual([first.attempt, second.attempt, second.id], [1, 2, first.id])
  })

  for (const key of [undefined, 'K']) {
    it(`never fails ${key ? 'keyed ' : ''}work over to a provider that does not declare it idempotent`, async () => {
      const team = await startTeam({ workers: 2 })
      await team.provideWork(team.worker, { idempotent: true })
      const failing = errorOf(team.caller.node.call('work', MINUTE, { key }))
      await team.started()
      await team.provideWork(team.workers[1])
      team.worker.crash()
      assertFailure(await team.run(failing), 'UNREACHABLE', 'unknown')
      if (key) await team.fails(team.caller.node.call('work', MINUTE, { key }), 'NO_PROVIDER', 'unknown', /idempotent/)
      assert.equal(team.runs.length, 1)
    })

    it(`does not retry ${key ? 'keyed ' : ''}work at a provider that has stopped being idempotent`, async () => {
      const team = await startTeam()
      const handle = await team.provide(team.worker, 'work', { idempotent: true }, () => assert.fail('half done'))
      // With no pause the provider must refuse; with one, the caller has heard of the change.
      const calling = team.caller.node.call('work', 0, { key, backoff: { initialMs: key ? SECOND : 0 } })
      await team.run(() => team.seen('call.retried').length > 0)
      handle.update({ idempotent: false })
      await team.fails(calling, 'HANDLER_FAILED', 'failed')
      assert.equal(team.runs.length, 1)
    })
  }

  it('holds through any mix of faults, and "not-run" is always true', async () => {
    const faults = {
      reset: ({ world, caller }, worker) => world.reset(caller, worker),
      halfReset: ({ world, caller }, worker) => world.reset(caller, worker, { deliverLate: true }),
      mute: ({ world, caller }, worker) => world.block(worker, caller),
      deafen: ({ world, caller }, worker) => world.block(caller, worker),
      heal: ({ world }) => world.heal(),
      crash: (team, worker) => revive(team, worker),
      powerCut: (team, worker) => (worker.powerCut({ lose: 'some' }), revive(team, worker)),
      close: async (team, worker) => (await team.run(worker.node.close({ graceMs: 20 })), revive(team, worker))
    }
    const offer = (team, machines) =>
      team.provide(machines, 'work', { concurrency: 3 }, ({ input, sleep }) =>
        sleep(10 * (input % 7) ** 2).then(() => input)
      )
    const revive = async (team, worker) => (await worker.restart(), offer(team, worker))
    const step = fc.tuple(fc.constantFrom(...Object.keys(faults)), fc.nat(1), fc.constantFrom(0, 1, 3, 8, 60, 4000))
    const property = fc.asyncProperty(fc.nat(), fc.array(step, { minLength: 3, maxLength: 8 }), async (seed, steps) => {
      const team = await startTeam({ workers: 2, seed })
      await offer(team, team.workers)
      await team.link()
      const calls = []
      const call = (input) =>
        team.caller.node.call('work', input, { key: input % 3 ? undefined : String(input) }).catch((error) => error)
      for (const [fault, index, pauseMs] of steps) {
        times(4, () => calls.push(call(calls.length)))
        await team.world.advance(pauseMs)
        await faults[fault](team, team.workers[index])
      }
      team.world.heal()
      const results = await team.run(Promise.all(calls))
      await team.run(
        Promise.all(results.map((_, input) => input % 3 === 0 && results[input].outcome !== 'not-run' && call(input)))
      )
      await team.world.advance(5 * SECOND)
      results.forEach((result, input) => {
        const runs = team.runs.filter((run) => run.input === input).length
        if (result instanceof Error) assert.ok(runs <= (result.outcome === 'not-run' ? 0 : 1), `${input}: ${result}`)
        else assert.deepEqual([result, runs], [input, 1])
      })
    })
    await fc.assert(property, { seed: 1, numRuns: 25, endOnFailure: true })
  })
})
