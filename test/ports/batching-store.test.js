import assert from 'node:assert/strict'
import { setImmediate as turn } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { withBatching } from '../../dist/src/store/batching-store.js'

const MANY = 512

/** A store and a log. Each holds its unsynced writes apart, so that a power cut can drop them. */
function disk() {
  let synced = new Map()
  const live = new Map()
  const apply = (entries, changes) =>
    changes.forEach(([key, value]) => (value ? entries.set(key, value) : entries.delete(key)))
  const log = {
    entries: [],
    synced: 0,
    bytes: 0,
    failsNext: false,
    read: async (lap) => (log.lap?.equals(lap) ? log.entries : []),
    create: async () => {},
    begin: (lap) => Object.assign(log, { lap, entries: [], synced: 0, bytes: 0 }),
    async append(payload, { sync }) {
      log.entries.push(payload)
      log.bytes += payload.length
      if (sync) log.synced = log.entries.length
      if (!log.failsNext) return
      log.failsNext = false
      throw new Error('the sync failed, though the entry is there')
    },
    close: async () => {}
  }
  return {
    live,
    log,
    written: 0,
    get: async (key) => live.get(key),
    life: 0,
    /** What becomes of a write that no lap waits for. It takes a turn, which the other steps overtake. */
    meanwhile: 'lands',
    async write(changes, { sync }) {
      const { life, meanwhile } = this
      const isMeanwhile = changes.length >= MANY && changes.every(([key]) => key !== '!lap')
      if (isMeanwhile && meanwhile !== 'lands early') await turn()
      if (life !== this.life) return
      this.written += changes.length
      if (!isMeanwhile || meanwhile !== 'fails') apply(live, changes)
      if (sync) synced = new Map(live)
      if (isMeanwhile && meanwhile.startsWith('fails')) throw new Error('the write failed')
    },
    range: async (bounds) => rangeOf(live, bounds),
    close: async () => {},
    cutPower() {
      log.entries.length = log.synced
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
const SAMPLE = ['k/0', 'k/1', 'k/2', 'k/30', 'k/60', 'm/0']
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
  {
    weight: 2,
    arbitrary: fc.record({
      write: fc.nat(255).map((byte) => Array.from({ length: MANY }, (_, number) => [`m/${number}`, [1, byte]])),
      sync: fc.boolean(),
      meanwhile: fc.constantFrom('lands', 'lands early', 'fails', 'fails, but is there')
    })
  },
  fc.constantFrom('crash', 'power cut', 'close', 'log fails')
)

describe('a store that keeps batches whole', () => {
  it('reads as a plain map would, through crashes, power cuts and closes', async () => {
    const behavesAsAMap = async (steps) => {
      const inner = disk()
      let store = await withBatching(inner, inner.log)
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
          inner.meanwhile = next.meanwhile ?? inner.meanwhile
          await store.write(changes, { sync: next.sync })
          durable = [...(next.sync ? [] : durable), new Map(model)]
        } else if (typeof next === 'object') {
          const bounds = { ...next, before: 'l' }
          assert.deepEqual(await store.range(bounds), rangeOf(model, bounds))
        } else if (next === 'log fails') inner.log.failsNext = true
        else {
          if (next === 'close') await store.close()
          inner.life++
          if (next === 'power cut') inner.cutPower()
          store = await withBatching(inner, inner.log)
          if (next !== 'power cut') continue
          model = new Map(await store.range({ from: '', before: 'n' }))
          assert.ok(durable.some((state) => isDeepStrictEqual(state, model)))
          durable = [new Map(model)]
        }
        for (const name of SAMPLE) assert.deepEqual(await store.get(name), model.get(name))
      }
      assert.deepEqual(new Map(await store.range({ from: '', before: 'n' })), model)
    }
    await fc.assert(fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), behavesAsAMap), {
      seed: 1,
      numRuns: 200
    })
  })

  it('spreads nothing meanwhile that a power cut could take from the log', async () => {
    const inner = Object.assign(disk(), { meanwhile: 'lands early' })
    const store = await withBatching(inner, inner.log)
    const batchOf = (count, round) => Array.from({ length: count }, (_, number) => [`k/${number}`, Buffer.of(round)])
    for (const round of [1, 2]) await store.write(batchOf(20, round), { sync: true })
    await store.write(batchOf(MANY, 3), { sync: false })
    inner.cutPower()
    const entries = await (await withBatching(inner, inner.log)).range({ from: '', before: 'l' })
    assert.deepEqual(new Map(entries), new Map(batchOf(20, 2)))
  })

  it('never writes an entry for a new key that is soon deleted, and keeps its log short', async () => {
    const inner = disk()
    const store = await withBatching(inner, inner.log)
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
      assert.ok(inner.log.bytes < 5_000_000)
    }
    await store.close()
    assert.ok(inner.written < 100, `${inner.written} entries for 20,000 changes`)
    assert.equal(inner.live.size, 0)
  })
})
