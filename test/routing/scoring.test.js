import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import fc from 'fast-check'
import { Field } from '../../dist/src/routing/field.js'
import { timeDecisions } from '../../scripts/bench/routing/decisions.js'
import { assertBetween, MINUTE, SECOND, times, untilAborted } from '../delivery/team.js'
import { startFleet } from './fleet.js'

describe('choosing among providers', () => {
  it('gives a slow and a failing worker under a tenth each, and their share once they recover', async () => {
    const team = await startFleet([{ ms: 20 }, { ms: 20 }, { ms: 200 }, { ms: 20, isBroken: true }])
    const [, , slow, failing] = await team.shares(1000, { atOnce: 4 })
    assertBetween(slow, 0.001, 0.03)
    assertBetween(failing, 0.001, 0.03)
    for (const worker of team.workers) Object.assign(worker, { ms: 20, isBroken: false })
    await team.shares(400)
    for (const share of await team.shares(200, { atOnce: 4 })) assertBetween(share, 0.18, 0.32)
  })

  it('gives them under a tenth each of a first burst, too', async () => {
    const team = await startFleet([{ ms: 20 }, { ms: 20 }, { ms: 200 }, { isBroken: true }])
    const [, , slow, failing] = await team.shares(1000, { atOnce: 1000 })
    assertBetween(slow, 0.001, 0.09)
    assertBetween(failing, 0.001, 0.03)
  })

  it('avoids a worker that fails its calls with a time to come back', async () => {
    const handler = () => Promise.reject(new ReachError('BUSY', 'The model said 429.', { retryAfterMs: MINUTE }))
    const team = await startFleet([{ ms: 20 }, { handler }])
    assertBetween((await team.shares(300, { atOnce: 4 }))[1], 0.001, 0.05)
    assert.deepEqual(team.seen('breaker.opened'), [])
  })

  it('does not take a failing worker for an idle one beside a busy one', async () => {
    const team = await startFleet([{ ms: MINUTE }, { isBroken: true }])
    times(60, () => void team.caller.node.call('work', 0, { to: 'w0' }).catch(() => {}))
    await team.started(60)
    await team.shares(3, { to: 'w1' })
    assertBetween((await team.explain()).candidates.find(({ agent }) => agent === 'w1').share, 0.01, 0.15)
  })

  const uneven = [10, 10, 10, 100].map((ms) => ({ ms, concurrency: 1 }))

  for (const count of [1, 8]) {
    it(`keeps the calls of ${count} from a slow worker at 70% of capacity, and fills every worker at 100%`, async () => {
      const team = await startFleet(uneven)
      const { world } = team
      const callers = [team.caller]
      while (callers.length < count) callers.push(await team.start(`caller${callers.length}`))
      let due = 0
      const timed = (index) =>
        new Promise((resolve) => {
          const { clock, node } = callers[index % count]
          clock.after((due -= Math.log(1 - world.random.fraction()) / 0.217), () => {
            const start = world.now
            resolve(node.call('work').then(() => world.now - start))
          })
        })
      const latencies = (await team.run(Promise.all(times(1000, timed)))).slice(500).toSorted((a, b) => a - b)
      // A queue that the slow worker pulled from would give over 100.
      assertBetween(latencies[494], 10, 80)

      const tookMs = await team.time(() =>
        team.run(Promise.all(times(400, (at) => callers[at % count].node.call('work'))))
      )
      assertBetween(400 / tookMs / 0.31, 0.9, 1)
      assert.ok(team.runs.slice(-400).filter(({ machine }) => machine.number === 3).length >= 8)
    })
  }

  it('uses a slow worker once the quick one is stuck', async () => {
    const team = await startFleet([uneven[0], uneven[3]])
    await team.shares(40, { atOnce: 20 })
    team.workers[0].ms = MINUTE
    void team.caller.node.call('work', 0, { to: 'w0' })
    assert.equal(await team.run(team.caller.node.call('work'), 300), 1)
  })

  it('avoids one that lets calls time out which others answer', async () => {
    const team = await startFleet([{ ms: 100 }, { handler: ({ ctx }) => untilAborted(ctx) }])
    assertBetween((await team.shares(100, { timeoutMs: 150 }))[1], 0.01, 0.15)
  })

  it('does not take equal workers for unequal when their times vary widely', async () => {
    const handler = ({ sleep }) => sleep(-1000 * Math.log(1 - team.world.random.fraction()))
    const team = await startFleet(times(3, () => ({ handler })))
    for (const share of await team.shares(300)) assertBetween(share, 0.22, 0.45)
  })

  it('follows weights under load too, and at once when they change', async () => {
    const team = await startFleet([{ ms: 20, weight: 9 }, { ms: 20 }])
    assertBetween((await team.shares(300, { atOnce: 30 }))[1], 0.07, 0.14)
    team.workers[1].node.setWeight(81)
    await team.world.advance(SECOND)
    assertBetween((await team.shares(300, { atOnce: 30 }))[0], 0.07, 0.14)
  })

  it('gives a canary its share and no more, and everything if nothing else is left', async () => {
    const stable = { version: '1.0.0', ms: 60, concurrency: 1 }
    const team = await startFleet([stable, stable, { ...stable, version: '2.0.0', weight: 0.25, ms: 5 }])
    for (const atOnce of [1, 20]) assertBetween((await team.shares(250, { atOnce }))[2], 0.07, 0.16)
    assert.deepEqual(await team.shares(3, { version: '2' }), [0, 0, 1])
    for (const { handle } of team.workers.slice(0, 2)) handle.setReady(false)
    await team.world.advance(SECOND)
    assert.deepEqual(await team.shares(3), [0, 0, 1])
  })

  it('gives a lighter version its share of a backlog of brief work', async () => {
    const worker = { ms: 20, concurrency: 1 }
    const team = await startFleet([
      { ...worker, version: '1.0.0', weight: 4 },
      { ...worker, version: '2.0.0' }
    ])
    assertBetween((await team.shares(400, { atOnce: 8 }))[1], 0.14, 0.26)
  })

  it('favours its own zone, and leaves it when that is full', async () => {
    const inZone = (zone) => ({ settings: { tags: { zone } } })
    const workers = ['a', 'b'].map((zone) => ({ ...inZone(zone), ms: 100, concurrency: 8 }))
    const team = await startFleet(workers, { caller: inZone('a') })
    assertBetween((await team.shares(150, { atOnce: 4 }))[0], 0.88, 1)
    assertBetween((await team.shares(64, { atOnce: 32 }))[0], 0.45, 0.55)
  })

  it('weighs cost, and prefers cheap or fast when asked', async () => {
    const team = await startFleet([
      { cost: 1, ms: 150, concurrency: 2 },
      { cost: 4, ms: 90 }
    ])
    assertBetween((await team.shares(100))[0], 0.5, 0.85)
    assertBetween((await team.shares(50, { prefer: 'cheap' }))[0], 0.98, 1)
    assertBetween((await team.shares(50, { prefer: 'fast' }))[1], 0.95, 1)
    assert.deepEqual(await team.shares(4, { prefer: 'cheap', atOnce: 4 }), [0.5, 0.5])
  })

  it("lets the user's scorer decide, and carries on if that fails", async () => {
    let scorer = ({ tags, score }) => (tags.gpu ? score : 0)
    const caller = { settings: { scorer: (candidate) => scorer(candidate) } }
    const team = await startFleet([{}, { tags: { gpu: 'yes' }, concurrency: 1, ms: 100 }], { caller })
    assert.deepEqual(await team.shares(10, { atOnce: 5 }), [0, 1])
    const error = await team.fails(team.caller.node.call('work', 0, { to: 'w0' }), 'NO_PROVIDER', 'not-run')
    assert.equal(error.details.constraint, 'scorer')
    for (scorer of [() => assert.fail('oops'), () => NaN, async () => assert.fail()]) await team.call('work')
    assert.deepEqual(
      team.caller.problems.map(({ message }) => message),
      ['The `scorer` threw: oops. The built-in score is used whenever it fails.']
    )
  })

  it('still fits the stand-ins that the benchmark of decisions gives it', () => {
    for (const { kind, microseconds } of timeDecisions(1, 100)) assert.ok(microseconds > 0, kind)
  })

  it('samples many providers in proportion to their standing', () => {
    const standings = fc.array(fc.constantFrom(0.05, 1, 1, 30), { minLength: 17, maxLength: 60 })
    const property = fc.property(standings, (given) => {
      const field = new Field(given.map((standing) => ({ standing, drawn: 0 })))
      const draws = 200
      for (let draw = 0; draw < draws; draw++) {
        for (const bid of field.sample({ fraction: () => (draw + 0.5) / draws })) bid.drawn++
      }
      const total = given.reduce((sum, standing) => sum + standing)
      for (const { standing, drawn } of field.bids) assert.ok(Math.abs(drawn - (16 * draws * standing) / total) <= 2)
    })
    fc.assert(property, { seed: 5, numRuns: 20 })
  })
})
