import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { assertBetween, DAY, errorOf, limits, MINUTE, SECOND, startTeam, times } from './team.js'

const inputsOf = (team) => team.runs.map(({ input }) => input)
const resultOf = (sending) => sending.then((task) => task.result())

describe('priority', () => {
  async function startBusy() {
    const team = await startTeam()
    await team.provide(team.worker, 'work', { concurrency: 1 }, ({ input, sleep }) => sleep(input ? 10 : SECOND))
    void team.caller.node.call('work')
    await team.started()
    team.runs.length = 0
    return team
  }

  for (const way of ['call', 'send']) {
    const begin = (node, input, priority) => {
      const begun = node[way]('work', input, { priority })
      return way === 'send' ? resultOf(begun) : begun
    }

    it(`orders each ${way} that waits at the caller`, async () => {
      const team = await startBusy()
      const sent = ['low 1', 'normal 1', 'high 1', 'low 2', 'normal 2', 'high 2']
      await team.run(Promise.all(sent.map((input) => begin(team.caller.node, input, input.split(' ')[0]))))
      assert.deepEqual(inputsOf(team), ['high 1', 'high 2', 'normal 1', 'normal 2', 'low 1', 'low 2'])
    })

    it(`orders each ${way} that waits at the provider`, async () => {
      const team = await startBusy()
      const working = []
      for (const priority of ['low', 'normal', 'high']) {
        working.push(begin((await team.start(priority)).node, priority, priority))
        await team.run(() => team.seen('job.queued').length === working.length)
      }
      await team.run(Promise.all(working))
      assert.deepEqual(inputsOf(team), ['high', 'normal', 'low'])
    })
  }

  it('starves none', async () => {
    const team = await startBusy()
    const levels = ['high', 'normal', 'low'].flatMap((priority) => times(60, () => priority))
    await team.run(Promise.all(levels.map((priority) => team.caller.node.call('work', priority, { priority }))))
    const share = (level) =>
      inputsOf(team)
        .slice(0, 54)
        .filter((input) => input === level).length
    assert.deepEqual(['high', 'normal', 'low'].map(share), [45, 6, 3])
  })
})

describe('delayMs', () => {
  it("holds a call back, and its timeout or the capability's counts from then", async () => {
    const team = await startTeam()
    await team.provideWork(team.worker, { timeoutMs: 2 * SECOND })
    const delayMs = 3 * MINUTE
    assertBetween(await team.time(() => team.call('work', SECOND, { delayMs })), delayMs + 1000, delayMs + 1100)
    for (const timeoutMs of [undefined, 500]) {
      const allowed = timeoutMs ?? 2000
      const calling = team.caller.node.call('work', MINUTE, { delayMs, timeoutMs })
      const failing = () => team.fails(calling, 'DEADLINE', 'unknown', new RegExp(`within ${allowed} ms`))
      assertBetween(await team.time(failing), delayMs + allowed, delayMs + allowed + 100)
    }
  })

  it('can be canceled, and sets no timer that is too long for Node', async () => {
    const team = await startTeam()
    await team.provideWork()
    const { clock } = team.caller
    const after = clock.after.bind(clock)
    let longestMs = 0
    clock.after = (ms, action) => ((longestMs = Math.max(longestMs, ms)), after(ms, action))
    const stop = new AbortController()
    const calling = team.caller.node.call('work', 0, { delayMs: 20 * DAY, timeoutMs: 20 * DAY, signal: stop.signal })
    stop.abort()
    await team.fails(calling, 'CANCELED', 'not-run')
    assertBetween(longestMs, limits.timeoutMs - 1, 2 ** 31)
  })

  it("cannot pass its parent's deadline", async () => {
    const team = await startTeam()
    await team.provideWork()
    await team.provide(team.worker, 'outer', {}, ({ ctx }) => ctx.parent)
    const parent = await team.call('outer', 0, { timeoutMs: SECOND })
    const calling = team.caller.node.call('work', 0, { parent, delayMs: MINUTE })
    await team.fails(calling, 'DEADLINE', 'not-run', /`delayMs` of "work" ends after its parent's deadline/)
  })
})

describe('affinity', () => {
  const affinity = 'customer'
  async function startPlaced(options, workers = 3) {
    const team = await startTeam({ workers })
    await team.provideWork(team.workers, options)
    await team.call('work', 0, { affinity })
    return { team, home: team.runs.pop().machine }
  }

  for (const idempotent of [false, true]) {
    it(`runs calls, tasks and keys at one instance, singly and in order, with idempotent: ${idempotent}`, async () => {
      const team = await startTeam({ workers: 3 })
      const running = new Set()
      await team.provide(team.workers, 'work', { idempotent }, async ({ input: [key], sleep }) => {
        assert.ok(!running.has(key))
        running.add(key)
        await sleep(team.world.random.between(1, 30))
        running.delete(key)
      })
      const { node } = team.caller
      const choose = (...choices) => choices[Math.floor(team.world.random.between(0, choices.length))]
      const work = times(120, (index) => {
        const input = [`key${index % 6}`, index]
        const options = {
          affinity: input[0],
          attempts: 1,
          priority: choose('high', 'normal', 'low'),
          key: choose(undefined, undefined, `${index}`),
          delayMs: choose(undefined, undefined, undefined, 200)
        }
        return choose(true, false) ? node.call('work', input, options) : resultOf(node.send('work', input, options))
      })
      await team.run(Promise.all(work))
      for (const key of times(6, Number)) {
        const runs = team.runs.filter(({ input }) => input[0] === `key${key}`)
        assert.deepEqual(
          runs.map(({ input }) => input[1]),
          times(20, (turn) => key + 6 * turn)
        )
        assert.equal(new Set(runs.map(({ machine }) => machine)).size, 1)
      }
      assert.ok(new Set(team.runs.map(({ machine }) => machine)).size > 1)
    })
  }

  it('lets another replica find its keys after a provider has joined', async () => {
    const team = await startTeam()
    await team.provideWork()
    const work = ({ node }) =>
      team.run(
        Promise.all(
          times(16, (index) => {
            const options = { affinity: `${index}`, key: `${index}` }
            return index % 2 ? node.call('work', 0, options) : resultOf(node.send('work', 0, options))
          })
        )
      )
    await work(team.caller)
    await team.provideWork(await team.start('late'))
    const replica = await team.start('replica', { agent: 'caller' })
    await team.world.advance(SECOND)
    assert.deepEqual([await work(replica), team.runs.length], [times(16, () => 'worker1'), 16])
  })

  it('does not overlap a call that timed out and still runs', async () => {
    const { team } = await startPlaced()
    void errorOf(team.caller.node.call('work', 5 * SECOND, { affinity, timeoutMs: 100 }))
    const waiting = errorOf(team.caller.node.call('work', 1, { affinity, timeoutMs: 50 }))
    await team.call('work', 2, { affinity })
    assert.match((await waiting).message, /did not get its turn/)
    assert.deepEqual(inputsOf(team), [5 * SECOND, 2])
    assert.ok(team.runs[1].at >= team.runs[0].at + 5 * SECOND)
  })

  it("waits for its turn as long as the capability's timeout allows", async () => {
    const { team, home } = await startPlaced({ timeoutMs: 9 * MINUTE })
    assert.deepEqual(await team.callAll(2, 'work', 3 * MINUTE, { affinity }), [home.name, home.name])
  })

  it('does not fail over once it has started, though it is idempotent', async () => {
    const { team, home } = await startPlaced({ idempotent: true })
    const calling = team.caller.node.call('work', SECOND, { affinity })
    await team.started()
    home.crash()
    await team.fails(calling, 'UNREACHABLE', 'unknown')
    assert.equal(team.runs.length, 1)
  })

  it('stays through a short silence', async () => {
    const { team, home } = await startPlaced({ idempotent: true })
    home.freeze()
    const calling = Promise.all(times(2, () => team.caller.node.call('work', 0, { affinity })))
    await team.world.advance(8 * SECOND)
    home.thaw()
    assert.deepEqual(await team.run(calling), [home.name, home.name])
  })

  it('stays where it is when providers join, or another capability is elsewhere', async () => {
    const { team, home } = await startPlaced({}, 1)
    for (const number of times(5, Number)) team.workers.push(await team.start(`late${number}`))
    await team.provideWork(team.workers.slice(1))
    await team.provide(team.workers, 'shared', {}, ({ machine }) => machine.name)
    await team.provide(team.workers[1], 'elsewhere', {}, ({ machine }) => machine.name)
    const places = []
    for (const name of ['work', 'shared', 'elsewhere', 'work']) places.push(await team.call(name, 0, { affinity }))
    assert.deepEqual(places, [home.name, home.name, 'late0', home.name])
  })

  for (const [how, leave] of Object.entries({
    closes: ({ node }) => void node.close(),
    crashes: (home) => home.crash()
  })) {
    it(`moves as a whole when its instance ${how}`, async () => {
      const { team, home } = await startPlaced()
      leave(home)
      await team.world.advance(10)
      const [first, ...rest] = await team.callAll(4, 'work', 10, { affinity })
      assert.notEqual(first, home.name)
      assert.deepEqual(rest, [first, first, first])
    })
  }

  it('lets running work end at a draining instance before the next starts elsewhere', async () => {
    const { team, home } = await startPlaced()
    const calling = Promise.all(times(2, () => team.caller.node.call('work', SECOND, { affinity })))
    await team.started()
    void home.node.close()
    assert.deepEqual(
      (await team.run(calling)).map((name) => name === home.name),
      [true, false]
    )
    assert.ok(team.runs[1].at >= team.runs[0].at + SECOND)
  })

  it('names the affinity, and no key, when its only instance is out of reach', async () => {
    const { team, home } = await startPlaced({}, 1)
    const calling = team.caller.node.call('work', 0, { affinity, delayMs: 10, waitForProvider: 200 })
    home.crash()
    const { code, message, outcome } = await team.run(errorOf(calling))
    assert.deepEqual([code, outcome], ['UNREACHABLE', 'not-run'])
    assert.doesNotMatch(message, /key/)
  })
})

describe('a handler that says to come back later', () => {
  it('gets one probe after each pause, and its full load once it recovers', async () => {
    const team = await startTeam()
    let isLimited = true
    await team.provide(team.worker, 'work', { concurrency: 16 }, async ({ sleep }) => {
      if (isLimited) throw new ReachError('RATE_LIMITED', 'Later.', { outcome: 'not-run', retryAfterMs: SECOND })
      await sleep(100)
    })
    const calling = Promise.all(times(160, () => team.caller.node.call('work')))
    await team.world.advance(5500)
    assert.equal(team.runs.length, 16 + 5)
    isLimited = false
    assert.ok((await team.time(() => team.run(calling))) < 2500)
  })
})

describe('a wrong option for order or updates', () => {
  const wrong = [
    { priority: 'urgent' },
    { delayMs: -1 },
    { delayMs: NaN },
    { affinity: '' },
    { affinity: 7 },
    { parent: {} },
    { onAsk: 'yes' },
    { onProgress: 1 },
    { onRestart: 1 }
  ]

  it('is refused by name', async () => {
    const team = await startTeam({ workers: 0 })
    for (const options of wrong) {
      const name = new RegExp(Object.keys(options)[0])
      for (const way of ['call', 'send'])
        await team.fails(team.caller.node[way]('work', 0, options), 'INVALID_OPTION', 'not-run', name)
      assert.throws(() => team.caller.node.notify('work', 0, options), { code: 'INVALID_OPTION', message: name })
    }
  })
})
