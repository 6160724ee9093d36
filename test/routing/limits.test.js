import assert from 'node:assert/strict'
import fc from 'fast-check'
import { FairQueue } from '../../dist/src/delivery/providing/fair-queue.js'
import { TokenBucket } from '../../dist/src/protocol/token-bucket.js'
import { assertBetween, limits, MINUTE, SECOND, startTeam, times } from '../delivery/team.js'
import { startFleet } from './fleet.js'

/** No span holds more starts than the burst, and what the span earns. */
function assertWithinRate(starts, { calls, perMs = SECOND, burst = calls }) {
  for (let first = 0; first < starts.length; first++) {
    for (let last = first; last < starts.length; last++) {
      const span = starts[last] - starts[first]
      if (last - first + 1 > burst + (span * calls) / perMs + 1e-6) assert.fail(`${last - first + 1} in ${span} ms`)
    }
  }
}

const startsOf = (team) => team.runs.map(({ at }) => at)
const runsFor = (team, agent) => team.runs.filter(({ ctx }) => ctx.caller.agent === agent)

/** Leaves `count` calls open, whatever becomes of them. */
function flood(machine, count, input) {
  times(count, () => machine.node.call('work', input, { timeoutMs: 10 * MINUTE }).catch(() => {}))
}

describe('a token bucket', () => {
  it('never passes its rate, and has a token when it said that it would', () => {
    const count = fc.integer({ min: 1, max: 20 })
    const rates = fc.record({ calls: count, burst: count, perMs: fc.integer({ min: 1, max: 5000 }) })
    const property = fc.property(rates, fc.array(fc.nat(300), { size: 'medium' }), (rate, gaps) => {
      const bucket = new TokenBucket(rate, 0)
      let now = 0
      const taken = gaps.map((gap) => {
        now += gap % 3 === 0 ? gap : 0
        if (bucket.take(now)) return now
        const waitMs = bucket.waitMs(now)
        assert.equal(bucket.take(now + waitMs - 1), false)
        assert.equal(bucket.take((now += waitMs)), true)
        return now
      })
      assertWithinRate(taken, rate)
    })
    fc.assert(property, { seed: 1, numRuns: 200 })
  })
})

describe('a fair queue', () => {
  it("keeps each caller's order, and serves no caller twice while another waits", () => {
    const property = fc.property(fc.array(fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.boolean())), (arrivals) => {
      const queue = new FairQueue()
      const items = arrivals.map(([caller, leaves], index) => ({ caller, leaves, index }))
      for (const item of items) item.place = queue.add(item, item.caller, 0)
      for (const { leaves, place } of items) if (leaves) queue.remove(place)
      const served = []
      for (let item = queue.first; item; item = queue.first) {
        queue.countTurn()
        queue.remove(item.place)
        served.push(item)
      }
      const of = (list, name) => list.filter(({ caller, leaves }) => caller === name && !leaves)
      for (const name of 'abc') assert.deepEqual(of(served, name), of(items, name))
      const rounds = served.map((item) => of(served, item.caller).indexOf(item))
      assert.ok(rounds.every((round, place) => place === 0 || round >= rounds[place - 1]))
      assert.equal(queue.size, 0)
    })
    fc.assert(property, { seed: 1, numRuns: 100 })
  })
})

describe('a rate limit', () => {
  for (const rateLimit of [{ calls: 10 }, { calls: 6, perMs: MINUTE, burst: 1 }, { calls: 200, burst: 20 }]) {
    it(`of ${JSON.stringify(rateLimit)} is kept and used, and the calls wait`, async () => {
      const { calls, perMs = SECOND, burst = calls } = rateLimit
      const team = await startTeam()
      await team.provideWork(team.workers, { rateLimit })
      const count = Math.min(4 * calls, 150)
      const tookMs = await team.time(() => team.callAll(count, 'work', 5, { attempts: 1, timeoutMs: 10 * MINUTE }))
      assertWithinRate(startsOf(team), rateLimit)
      const idealMs = ((count - burst) * perMs) / calls
      assertBetween(tookMs, idealMs, 1.15 * idealMs + 100)
    })
  }

  it('says when to come back, to a call that cannot wait so long', async () => {
    const team = await startTeam()
    await team.provideWork(team.workers, { rateLimit: { calls: 1, perMs: MINUTE } })
    await team.call('work')
    const calling = team.caller.node.call('work', 0, { timeoutMs: 5 * SECOND })
    const { retryAfterMs } = await team.fails(calling, 'BUSY', 'not-run', /limit of 1 call of "work" in 60000 ms/)
    assertBetween(retryAfterMs, 59 * SECOND, MINUTE)
    await team.world.advance(retryAfterMs)
    assertBetween(await team.time(() => team.call('work')), 0, 100)
  })

  it('says so at once during a pause that other work was given, and a restart ends that pause', async () => {
    const options = { rateLimit: { calls: 1, perMs: 3600 * SECOND } }
    const team = await startFleet([options])
    await team.call('work')
    const task = await team.run(team.caller.node.send('work'))
    await team.world.advance(SECOND)
    const { retryAfterMs } = await team.fails(team.caller.node.call('work'), 'BUSY', 'not-run')
    assertBetween(retryAfterMs, 3590 * SECOND, 3600 * SECOND)
    await team.workers[0].restart()
    await team.serve(team.workers[0], options)
    await team.run(task.result(), 10 * SECOND)
  })

  it('sends the rest to another provider', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.worker, { rateLimit: { calls: 2, perMs: MINUTE } })
    await team.provideWork(team.workers[1])
    await team.link()
    assertBetween(await team.time(() => team.callAll(40, 'work', 10)), 0, SECOND)
    assert.equal(team.runsAt(team.worker).length, 2)
  })

  it('holds for a backlog that has built up behind a slow job', async () => {
    const [team, rateLimit] = [await startTeam(), { calls: 5, burst: 3 }]
    await team.provideWork(team.workers, { rateLimit, concurrency: 1 })
    flood(team.caller, 1, 10 * SECOND)
    for (const name of ['a', 'b', 'c', 'd', 'e', 'f']) flood(await team.start(name), 2)
    await team.started(13)
    assertWithinRate(startsOf(team), rateLimit)
  })

  it('spends nothing on bad input or a repeated key, and gives no new burst on an update', async () => {
    const team = await startTeam()
    const rateLimit = { calls: 1, perMs: MINUTE }
    const handle = await team.provideWork(team.workers, { rateLimit, input: { type: 'number' } })
    await team.fails(team.caller.node.call('work', 'text'), 'INVALID_INPUT', 'not-run')
    const soon = { timeoutMs: SECOND }
    for (let repeat = 0; repeat < 2; repeat++) await team.call('work', 1, { ...soon, key: 'k' })
    handle.update({ description: 'Changed' })
    await team.fails(team.caller.node.call('work', 1, soon), 'BUSY', 'not-run')
    handle.update({ rateLimit: undefined })
    await team.world.advance(100)
    await team.call('work', 1, soon)
  })

  it('paces tasks, and loses none', async () => {
    const [team, rateLimit] = [await startTeam(), { calls: 2 }]
    await team.provideWork(team.workers, { rateLimit })
    await team.run(Promise.all(times(12, async () => (await team.caller.node.send('work')).result())))
    assert.equal(team.runs.length, 12)
    // A task's handler starts a sync after its token is taken.
    assertWithinRate(startsOf(team), { calls: 2, burst: 3 })
  })
})

describe('a greedy caller', () => {
  for (const rateLimit of [{ calls: 1 }, { calls: 50 }]) {
    it(`leaves another a share of ${rateLimit.calls} a second`, async () => {
      const team = await startTeam()
      const other = await team.start('other')
      await team.provideWork(team.workers, { rateLimit, concurrency: 16 })
      flood(team.caller, 20 * rateLimit.calls + 20)
      await team.world.advance(SECOND)
      team.runs.length = 0
      flood(other, 20 * rateLimit.calls)
      await team.world.advance(rateLimit.calls === 1 ? 20 * SECOND : 4 * SECOND)
      assertBetween(runsFor(team, 'other').length / team.runs.length, 0.35, 0.65)
    })
  }

  const { queuedJobs } = limits
  afterEach(() => (limits.queuedJobs = queuedJobs))

  it('that has filled the queue and the slots delays another by one job', async () => {
    limits.queuedJobs = 16
    const team = await startTeam()
    const other = await team.start('other')
    await team.provideWork(team.workers, { concurrency: 1 })
    times(limits.queuedJobs + 20, () => team.caller.node.notify('work', SECOND))
    await team.run(() => team.seen('job.refused').length > 0)
    team.runs.length = 0
    await team.run(other.node.call('work'))
    assertBetween(team.runs.indexOf(runsFor(team, 'other')[0]), 0, 1)
  })
})
