import assert from 'node:assert/strict'
import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { withBatching } from '../../dist/src/store/batching-store.js'

/** Holds the unsynced writes apart, so that a power cut can drop any of them. */
function disk() {
  let synced = new Map()
  const live = new Map()
  const apply = (entries, changes) =>
    changes.forEach(([key, value]) => (value ? entries.set(key, value) : entries.delete(key)))
  return {
    live,
    written: 0,
    get: async (key) => live.get(key),
    async write(changes, { sync }) {
      this.written += changes.length
      apply(live, changes)
      if (sync) synced = new Map(live)
    },
    range: async (bounds) => rangeOf(live, bounds),
    close: async () => {},
    cutPower() {
      live.clear()
      apply(live, [...synced])
    }
  }
}

const rangeOf = (entries, { from, before, limit }) =>
  [...entries]
    .filter(([key]) => key >= from && key < before)
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .slice(0, limit)

const key = fc.nat(60).map((number) => `k/${number}`)
const value = fc.option(fc.tuple(fc.constantFrom(1, 1, 1, 1, 50, 9000), fc.nat(255)), { nil: undefined, freq: 3 })
const step = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ write: fc.array(fc.tuple(key, value), { maxLength: 40, size: 'max' }), sync: fc.boolean() })
  },
  {
    weight: 3,
    arbitrary: fc.record({
      from: fc.oneof(key, fc.constant('')),
      limit: fc.option(fc.integer({ min: 1, max: 9 }), { nil: undefined })
    })
  },
  fc.constantFrom('crash', 'power cut', 'close')
)

describe('a store that keeps batches whole', () => {
  it('reads as a plain map would, through crashes, power cuts and closes', async () => {
    const behavesAsAMap = async (steps) => {
      const inner = disk()
      let store = await withBatching(inner)
      let model = new Map()
      // A power cut may keep any state from the last sync on.
      let durable = [new Map()]
      for (const next of steps) {
        if (next.write) {
          const changes = next.write.map(([name, made]) => {
            const change = [name, made && Buffer.alloc(...made), !model.has(name)]
            if (made) model.set(name, change[1])
            else model.delete(name)
            return change
          })
          await store.write(changes, { sync: next.sync })
          durable = [...(next.sync ? [] : durable), new Map(model)]
        } else if (typeof next === 'object') {
          const bounds = { ...next, before: 'l' }
          assert.deepEqual(await store.range(bounds), rangeOf(model, bounds))
        } else {
          if (next === 'close') await store.close()
          if (next === 'power cut') inner.cutPower()
          store = await withBatching(inner)
          if (next !== 'power cut') continue
          model = new Map(await store.range({ from: '', before: 'l' }))
          assert.ok(durable.some((state) => isDeepStrictEqual(state, model)))
          durable = [new Map(model)]
        }
      }
      for (let number = 0; number <= 60; number++)
        assert.deepEqual(await store.get(`k/${number}`), model.get(`k/${number}`))
    }
    await fc.assert(fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), behavesAsAMap), {
      seed: 1,
      numRuns: 200
    })
  })

  it('reads the batches that store version 1 leaves behind in a crash', async () => {
    const inner = disk()
    // ['k/1', <07>, 'k/2', nil]
    inner.live.set('!batch/000000000000001', Buffer.from('94a36b2f31c40107a36b2f32c0', 'hex')).set('k/2', Buffer.of(9))
    const store = await withBatching(inner)
    assert.deepEqual(await store.range({ from: '', before: 'l' }), [['k/1', Buffer.of(7)]])
  })

  it('never writes an entry for a new key that is soon deleted, and keeps few batches', async () => {
    const inner = disk()
    const store = await withBatching(inner)
    for (let round = 0; round < 500; round++) {
      const names = Array.from({ length: 20 }, (_, number) => `k/${round}/${number}`)
      await store.write(
        names.map((name) => [name, Buffer.alloc(500), true]),
        { sync: true }
      )
      await store.write(
        names.map((name) => [name, undefined]),
        { sync: true }
      )
      assert.ok(inner.live.size < 500)
    }
    await store.close()
    assert.ok(inner.written < 2500, `${inner.written} entries for 20,000 changes`)
    assert.equal(inner.live.size, 0)
  })
})
