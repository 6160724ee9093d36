import assert from 'node:assert/strict'
import { checkHistory } from 'agent-reach/testing'
import { runRandomScenario, SEARCH_RECORDING } from '../../dist/src/testing/search/run-seed.js'
import { transcript } from '../../dist/src/testing/search/transcript.js'
import { isKeyRecord, rulesOf, sabotaged, sound, withoutSyncOf } from './sabotage.js'

const withoutDedup = (store) => ({ get: async (key) => (isKeyRecord(key) ? undefined : store.get(key)) })
const holds = (value, text) => value !== undefined && Buffer.from(value).includes(text)
const withoutResultSync = withoutSyncOf(([key, value]) => isKeyRecord(key) && holds(value, 'run'))

describe('the checker', () => {
  let net, serial

  const charging = (node) => node.provide('charge', () => ({ run: ++serial }))
  const charge = (node, options) => node.call('charge', 5, { key: 'k', waitForProvider: true, ...options })

  async function setUp(replace) {
    net = sabotaged(replace)
    serial = 0
    const bank = await net.add('bank', charging)
    const shop = await net.add('shop')
    await net.converged()
    return { bank, shop }
  }

  afterEach(() => net.close())

  describe('with a sabotaged store', () => {
    async function repeatAcrossPowerCut(replace) {
      const { bank, shop } = await setUp(replace)
      await charge(shop)
      await bank.cutPower()
      await bank.restart()
      await net.sleep(11_000)
      // The first may go out on the dead connection, and end as unknown.
      for (const _ of [1, 2]) await charge(shop).catch(() => {})
      return rulesOf((await net.verdict()).violations)
    }

    it('passes a sound one', async () => assert.deepEqual(await repeatAcrossPowerCut(sound), []))

    it('catches dedup switched off', async () => {
      const { shop } = await setUp(withoutDedup)
      await charge(shop)
      await charge(shop)
      await assert.rejects(net.check(), {
        code: 'PROMISE_BROKEN',
        message: /with the seed 1:\n- at-most-once: .* ran at "bank" .* key "k" .*\n- nothing-lost: .* another result/
      })
    })

    it('catches a key that is never synced', async () => {
      const broken = await repeatAcrossPowerCut(withoutSyncOf(([key]) => isKeyRecord(key)))
      assert.deepEqual(broken, ['at-most-once', 'nothing-lost'])
    })

    it('catches a result that is not synced', async () => {
      assert.deepEqual(await repeatAcrossPowerCut(withoutResultSync), ['nothing-lost'])
    })

    for (const [name, replace] of Object.entries({ withoutDedup, withoutResultSync })) {
      it(`catches ${name} in the random search too, and tells the story`, async () => {
        for (let seed = 1; seed <= 200; seed++) {
          net = sabotaged(replace, { seed, record: SEARCH_RECORDING })
          const { ok, violations } = await runRandomScenario(net)
          if (!ok) return assert.match(transcript(net.history, violations), /calls \w+.* runs at p.* BROKEN/s)
        }
        assert.fail('no seed caught it')
      })
    }
  })

  it('takes the nested calls of two tasks for two pieces of work', async () => {
    const { bank } = await setUp(sound)
    bank.provide('plan', { idempotent: true }, (_, ctx) => ctx.call('charge', 5, { delayMs: 200_000 }))
    await net.add('sender', async (node) => {
      for (const _ of [1, 2]) await net.until((await node.send('plan')).result(), { timeoutMs: 300_000 })
    })
    assert.equal(serial, 2)
    await net.check()
  })

  it('catches views that never meet', async () => {
    await setUp(sound)
    await net.add('hermit', { bootstrap: [] })
    const { violations } = await net.verdict({ timeoutMs: 5000 })
    assert.deepEqual(rulesOf(violations), ['views-converge'])
    assert.match(violations[0].message, /"hermit" does not see "charge" at "bank"/)
  })

  describe('with a doctored history', () => {
    const refused = (at, code = 'UNREACHABLE') => ({ at, ok: false, code, outcome: 'not-run' })
    // The calls are: unkeyed, keyed, its repeat, an idempotent parent, and its nested call, which fails.
    const cases = [
      ['a result that no handler gave', ['nothing-lost'], ({ calls }) => (calls[0].end.result = 'other')],
      ["a key's result given for other input", ['nothing-lost'], ({ calls }) => (calls[2].input = 'other')],
      ['a call that ran twice', ['at-most-once'], ({ runs }) => runs.push({ ...runs[0] })],
      [
        'a call that ran twice, even across a lost disk',
        ['at-most-once'],
        ({ runs, faults }) => {
          runs.push({ ...runs[0], startedAt: runs[0].startedAt + 2 })
          faults.push({ at: runs[0].startedAt + 1, kind: 'restart', nodes: ['bank'], diskAsOf: 0 })
        }
      ],
      ['"not-run" of a call that ran', ['not-run-is-true'], ({ calls }) => (calls[0].end = refused(calls[0].end.at))],
      [
        '"not-run" of a key that the caller knows to have run',
        ['not-run-is-true'],
        ({ calls }) => (calls[2].end = refused(calls[2].end.at, 'CANCELED'))
      ],
      ['a call that never ends', ['calls-end'], ({ calls }) => delete calls[0].end],
      ['a call that ends late', ['calls-end'], ({ calls }) => (calls[0].end.at += calls[0].timeoutMs + 10)],
      ['a fourth attempt', ['attempts-bounded'], ({ calls }) => (calls[0].sends[0].attempt = 4)],
      [
        'a retry of work whose nested call had failed after a retry',
        ['attempts-bounded'],
        ({ runs }) => {
          runs[3].idempotent = true
          runs.push({ ...runs[3], attempt: 2 }, { ...runs[2], attempt: 2, startedAt: runs[2].end.at + 1 })
        }
      ],
      [
        'a nested call repeated by a second run of its parent',
        ['at-most-once'],
        ({ calls, runs }) => {
          const parent = runs.push({ ...runs[2], attempt: 2 }) - 1
          calls.push({ ...calls[4], id: 'twin', parent })
          runs.push({ ...runs[3], call: 'twin' })
        }
      ]
    ]

    for (const [name, rules, doctor] of cases) {
      it(`catches ${name}`, async () => {
        const { bank, shop } = await setUp(sound)
        bank.provide('fail', () => assert.fail())
        bank.provide('plan', { idempotent: true }, (_, ctx) => ctx.call('fail'))
        await net.check()
        await shop.call('charge')
        await charge(shop)
        await charge(shop)
        await assert.rejects(shop.call('plan'))
        const history = JSON.parse(JSON.stringify(net.history))
        assert.deepEqual(checkHistory(history).violations, [])
        doctor(history)
        assert.deepEqual(rulesOf(checkHistory(history).violations), rules)
      })
    }
  })

  describe('excuses', () => {
    /** Returns the excuse, having checked that the same history is a violation once `undo` has removed its ground. */
    async function excuseUnless(undo) {
      const { ok, excused } = await net.verdict()
      assert.ok(ok)
      assert.deepEqual(rulesOf(excused), ['at-most-once', 'nothing-lost'])
      const history = structuredClone(net.history)
      undo(history)
      assert.deepEqual(rulesOf(checkHistory(history).violations), ['at-most-once', 'nothing-lost'])
      return excused[0].excuse
    }

    it('a disk from before the key, and not one from after it', async () => {
      const { bank, shop } = await setUp(sound)
      const backup = await bank.backUp()
      await charge(shop)
      await net.sleep(100)
      await bank.restart({ disk: backup })
      await net.converged()
      await charge(shop)
      const excuse = await excuseUnless(({ faults, calls }) => (faults.at(-1).diskAsOf = calls[0].end.at + 50))
      assert.equal(excuse, '"bank" had lost its disk')
    })

    describe('a caller with no memory while the holder is out of reach', () => {
      beforeEach(async () => {
        const { bank, shop } = await setUp(sound)
        await charge(shop)
        await net.add('spare', charging)
        const replica = await net.add('replica', { agent: 'shop' })
        await net.check()
        net.partition([[bank]])
        await net.sleep(30_000)
        await charge(replica)
      })

      it('and not while it is in reach', async () => {
        const excuse = await excuseUnless((history) => (history.faults = []))
        assert.match(excuse, /"replica" had no memory of the key, and its holder "bank" was out of reach/)
      })

      it('and not a caller with memory', () => excuseUnless(({ calls }) => (calls[1].node = 'shop')))

      it('and not long after the healing', () =>
        excuseUnless(({ faults, calls }) => (faults.at(-1).at = calls[1].startedAt - 11_000)))
    })

    it('a call that ends late because its node was frozen', async () => {
      const { shop } = await setUp(sound)
      const call = shop.call('charge', 5, { timeoutMs: 100 }).catch(() => {})
      shop.freeze()
      await net.sleep(5000)
      await net.check()
      await call
      assert.deepEqual(rulesOf(checkHistory({ ...net.history, faults: [] }).violations), ['calls-end'])
    })
  })
})
