import assert from 'node:assert/strict'
import { checkHistory, createSimulation, createTestNetwork } from 'agent-reach/testing'
import { isKeyRecord, rulesOf, sabotaged, sound, withoutSyncOf } from './sabotage.js'

/** Uses each way to reach once, and gives the history of that. */
async function useEveryWay(net) {
  let serial = 0
  const handled = []
  const providing = (node) => {
    node.provide('work', async (ms, ctx) => {
      for (const index of [0, 1, 2]) await ctx.progress([serial, index])
      await node.sleep(ms)
      return ++serial
    })
    node.provide('consult', (topic, ctx) => Promise.all([ctx.ask(`${topic} 1`), ctx.ask(`${topic} 2`)]))
    node.provide('fail', () => assert.fail())
    node.subscribe('news', (value) => handled.push(value))
    node.subscribe('memo', { group: 'desk' }, (value) => handled.push(value))
  }
  await net.add('bank', providing)
  await net.add('fund', providing)
  const shop = await net.add('shop')
  await net.converged()

  const first = await shop.send('work', 20, { affinity: 'a' })
  const second = await shop.send('work', 10, { affinity: 'a' })
  const late = await shop.send('work', 0, { delayMs: 100 })
  await Promise.all([first, second, late].map((task) => task.result()))
  for await (const update of first.updates()) assert.ok(update)

  const consulting = await shop.send('consult', 'task')
  for (const answer of ['yes', 'no']) {
    await net.until(async () => (await consulting.status()).asks)
    await net.sleep(5)
    await consulting.answer(answer)
  }
  assert.deepEqual(await consulting.result(), ['yes', 'no'])
  await shop.call('consult', 'call', { onAsk: (question) => `re: ${question}` })
  await shop.call('work', 1, { onProgress: () => {} })

  const failing = await shop.send('fail')
  await assert.rejects(failing.result())
  await assert.rejects((await shop.deadLetters.replay(failing.id)).result())
  assert.equal((await shop.tasks()).length, 5)

  await shop.callAll('work', 2)
  for (const value of [1, 2]) for (const event of ['news', 'memo']) shop.publish(event, value)
  await net.until(() => handled.length === 6)
  await shop.restart()
  assert.equal((await first.status()).state, 'done')
  const { violations, rules } = await net.verdict()
  assert.deepEqual(violations, [])
  assert.deepEqual(
    rules.filter(({ checked }) => checked === 0).map(({ rule }) => rule),
    ['not-run-is-true']
  )
  return JSON.stringify(net.history)
}

describe('the checker, on tasks, streams and events', () => {
  let net

  afterEach(() => net.close())

  it('records and passes every way to reach among real nodes', async () => {
    await useEveryWay((net = await createTestNetwork()))
  })

  describe('with a sabotaged store', () => {
    async function setUp(replace) {
      net = sabotaged(replace)
      const bank = await net.add('bank', (node) => node.provide('charge', () => node.sleep(1000)))
      const shop = await net.add('shop')
      await net.converged()
      return { bank, shop }
    }

    async function cutPowerOf(node) {
      await node.cutPower()
      await node.restart()
      return rulesOf((await net.verdict()).violations)
    }

    async function cutSender(replace) {
      const { shop } = await setUp(replace)
      await shop.send('charge', 5, { delayMs: 1000 })
      return cutPowerOf(shop)
    }

    async function cutProvider(replace) {
      const { bank, shop } = await setUp(replace)
      await shop.send('charge', 5)
      await net.until(() => net.history.runs.length > 0)
      return cutPowerOf(bank)
    }

    it('passes a sound sender', async () => assert.deepEqual(await cutSender(sound), []))
    it('passes a sound provider', async () => assert.deepEqual(await cutProvider(sound), []))

    it('catches a sender that does not sync a task', async () => {
      assert.deepEqual(await cutSender(withoutSyncOf(([key]) => key.includes('/task/'))), ['tasks-end'])
    })

    it('catches a provider that does not sync a start', async () => {
      assert.deepEqual(await cutProvider(withoutSyncOf(([key]) => isKeyRecord(key))), ['at-most-once'])
    })

    it("excuses a task that is lost with a sender's disk, and not if the copy held it", async () => {
      const { shop } = await setUp(sound)
      const disk = await shop.backUp()
      await shop.send('charge', 5, { delayMs: 1000 })
      await shop.restart({ disk })
      const { ok, excused } = await net.verdict()
      assert.deepEqual([ok, rulesOf(excused)], [true, ['tasks-end']])
      net.history.faults.at(-1).diskAsOf = net.history.tasks[0].endedAt + 1
      assert.deepEqual(rulesOf(checkHistory(net.history).violations), ['tasks-end'])
    })
  })

  describe('with a doctored history', () => {
    let saved

    before(async () => (saved = await useEveryWay((net = await createSimulation()))))

    // The sends are: two with an affinity key, a delayed one, one with questions, one that fails, and its replay.
    const runOf = ({ runs, tasks }, index) => runs.find(({ call }) => call === tasks[index].id)
    const reportsOf = ({ reports, tasks }, index) => reports.filter(({ task }) => task === tasks[index].id)
    const audit = (history, index, changes) => Object.assign(reportsOf(history, index).at(-1), changes)
    const swapAnswers = ({ questions: [a, b] }) => ([a.answer, b.answer] = [b.answer, a.answer])
    const outcomesOf = ({ fanOuts }) => fanOuts[0].end.outcomes
    const cases = {
      'tasks-end': {
        'a task that has vanished': (history) => audit(history, 0, { state: 'missing' }),
        'a task that waits past its deadline': (history) => {
          const last = audit(history, 2, { state: 'waiting', result: undefined, askedAt: 1e9, at: 1e9 })
          history.reports = [last]
        }
      },
      'at-most-once': {
        'a task that ran twice': (history) => history.runs.push({ ...runOf(history, 2) }),
        'a second run with no replay': ({ tasks }) => tasks.pop()
      },
      'not-run-is-true': {
        '"not-run" of a task that ran': (history) => {
          for (const report of reportsOf(history, 4)) report.outcome = 'not-run'
        }
      },
      'endings-stand': {
        'a result that changed': (history) => {
          history.runs.push({ ...runOf(history, 2), call: 'other', end: { at: 0, ok: true, result: 'other' } })
          audit(history, 2, { result: 'other' })
        },
        'a result that became a dead letter': (history) => audit(history, 0, { state: 'dead', result: undefined }),
        'a result that no handler gave': (history) => (runOf(history, 2).end.result = 'other')
      },
      'updates-in-order': {
        'a gap': ({ readings }) => readings[0].stretches[0].splice(1, 1),
        'a repeat': ({ readings }) => readings[0].stretches[0].unshift(readings[0].stretches[0][0]),
        "a task's last update left out": ({ readings }) => readings[0].stretches[0].pop(),
        "a call's last update left out": ({ readings }) => readings[1].stretches[0].pop()
      },
      'answers-match': {
        "a task's answers crossed": (history) => swapAnswers(runOf(history, 3)),
        "a call's answers crossed": ({ runs }) => swapAnswers(runs.findLast(({ questions }) => questions))
      },
      'affinity-holds': {
        'two runs at once': (history) => (runOf(history, 1).startedAt = runOf(history, 0).end.at - 1),
        'runs out of order': ({ tasks }) => (tasks[0].serial = 1000)
      },
      'delays-hold': { 'an early start': ({ tasks }) => (tasks[2].delayMs += 100) },
      'one-outcome-each': {
        'an agent left out': (history) => {
          for (const life of history.lives) Object.assign(life, { startedAt: -20_000, changedAt: -20_000 })
          outcomesOf(history).pop()
        },
        'an agent given twice': (history) => outcomesOf(history).push(outcomesOf(history)[0]),
        "another agent's result": (history) => (outcomesOf(history)[0].result = outcomesOf(history)[1].result)
      },
      'events-once': {
        'an event handled twice': ({ handled }) => handled.push(handled.find(({ group }) => !group)),
        'an event handled at two instances of a group': ({ handled }) =>
          handled.push({ ...handled.find(({ group }) => group), node: 'other' }),
        'events out of order': (history) => (history.handled = history.handled.toReversed())
      }
    }

    it('at-most-once allows the replay of a task whose send never resolved, and no more', () => {
      const history = JSON.parse(saved)
      const [{ id }] = history.tasks.splice(4, 1)
      const isBroken = () => rulesOf(checkHistory(history).violations).includes('at-most-once')
      assert.ok(!isBroken())
      history.runs.push({ ...history.runs.findLast(({ call }) => call === id), key: 'another' })
      assert.ok(isBroken())
    })

    for (const [rule, doctors] of Object.entries(cases)) {
      for (const [name, doctor] of Object.entries(doctors)) {
        it(`${rule} catches ${name}`, () => {
          const history = JSON.parse(saved)
          assert.deepEqual(checkHistory(history).violations, [])
          doctor(history)
          assert.deepEqual(rulesOf(checkHistory(history).violations), [rule])
        })
      }
    }
  })
})
