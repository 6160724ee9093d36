import assert from 'node:assert/strict'
import { Excuses } from '../../scripts/soak/excuses.js'

const NODES = ['ada', 'bo', 'cy']
const [BEGINS, LIFTED, AGREED] = [100_000, 120_000, 121_000]
const LIFTING = { crash: 'restart', freeze: 'thaw', partition: 'heal' }

/** Every node provides `once` and the idempotent `again`. */
function excusesWith(kind, victim, calls = []) {
  const nodes = kind === 'partition' ? [] : [victim]
  const groups = kind === 'partition' ? [[victim], NODES.filter((node) => node !== victim)] : undefined
  return new Excuses({
    calls,
    lives: NODES.map((node) => ({ node, id: node, provided: ['once', 'again'] })),
    runs: [{ capability: 'again', idempotent: true }],
    faults: [
      { kind, at: BEGINS, nodes, groups },
      { kind: LIFTING[kind], at: LIFTED, nodes }
    ],
    settlings: [{ startedAt: LIFTED, endedAt: AGREED }]
  })
}

function failure({ sentTo = [], startedAt = BEGINS - 5000, endedAt = BEGINS + 5000, ...more }) {
  return {
    node: 'ada',
    capability: 'once',
    startedAt,
    maxAttempts: 3,
    sends: sentTo.map((to, index) => ({ to, at: startedAt, attempt: index + 1 })),
    end: { at: endedAt, ok: false, code: 'UNREACHABLE', outcome: sentTo.length > 0 ? 'unknown' : 'not-run' },
    ...more
  }
}

describe("the soak's verdict", () => {
  for (const kind of Object.keys(LIFTING)) {
    it(`blames a ${kind} only for the calls that it could have failed`, () => {
      const covers = (call) => excusesWith(kind, 'bo').coversCall(failure(call))
      assert.ok(covers({ sentTo: ['bo'] }))
      assert.ok(!covers({ sentTo: ['bo'], end: { at: BEGINS, ok: false, code: 'HANDLER_FAILED', outcome: 'failed' } }))
      assert.ok(covers({ to: 'bo' }))
      assert.ok(covers({ node: 'bo', sentTo: ['cy'] }))
      assert.ok(covers({ capability: 'again', sentTo: ['bo', 'bo', 'bo'] }))
      assert.ok(!covers({ sentTo: ['cy'] }), 'it went to another provider')
      assert.ok(!covers({}), 'another provider could have taken it')
      assert.ok(!covers({ capability: 'again', sentTo: ['bo'] }), 'it should have failed over')
      assert.ok(!covers({ sentTo: ['bo'], endedAt: BEGINS - 2000 }), 'the fault came later')
      assert.ok(!covers({ sentTo: ['bo'], endedAt: AGREED + 11_000 }), 'the provider was back')
    })
  }

  it('blames a deadline on a lost provider only if that held the call until near the end', () => {
    const covers = (movedAt) =>
      excusesWith('partition', 'bo').coversCall({
        ...failure({}),
        sends: [
          { to: 'bo', at: BEGINS, attempt: 1 },
          { to: 'cy', at: movedAt, attempt: 1 }
        ],
        end: { at: AGREED, ok: false, code: 'DEADLINE', outcome: 'unknown' }
      })
    assert.deepEqual([covers(LIFTED), covers(BEGINS + 1000)], [true, false])
  })

  it('lets a key fail while its holder is away, and for good only if that was killed over it', () => {
    const first = failure({ key: 'k', sentTo: ['bo'] })
    const during = failure({ key: 'k', startedAt: BEGINS + 1000 })
    const later = failure({ key: 'k', sentTo: ['bo'], startedAt: 200_000, endedAt: 200_001 })
    const covers = (kind, victim, call) => excusesWith(kind, victim, [first, call]).coversCall(call)
    assert.deepEqual([covers('freeze', 'bo', during), covers('freeze', 'cy', during)], [true, false])
    assert.deepEqual([covers('crash', 'bo', later), covers('freeze', 'bo', later)], [true, false])
  })

  it('expects idempotent work under a key to fail over, unless the key has a result', () => {
    const repeat = failure({ capability: 'again', key: 'k', sentTo: ['bo'] })
    const first = { ...repeat, startedAt: 0, end: { at: 1, ok: true } }
    const covers = (calls) => excusesWith('partition', 'bo', calls).coversCall(repeat)
    assert.deepEqual([covers([first, repeat]), covers([repeat])], [true, false])
  })

  it('blames a dead letter only on the death of its provider', () => {
    const covers = (kind, victim, task) =>
      excusesWith(kind, victim).coversTask(
        { node: 'ada', capability: 'once', outcome: 'unknown', ...task },
        [{ to: 'bo', at: BEGINS - 5000, attempt: 1 }],
        AGREED
      )
    assert.ok(covers('crash', 'bo'))
    assert.ok(!covers('crash', 'ada') && !covers('freeze', 'bo') && !covers('partition', 'bo'))
    assert.ok(!covers('crash', 'bo', { capability: 'again' }) && !covers('crash', 'bo', { outcome: 'not-run' }))
  })
})
