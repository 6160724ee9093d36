import assert from 'node:assert/strict'
import fc from 'fast-check'
import { Journal, under } from '../../dist/src/protocol/journal.js'
import { openLevelStore } from '../../dist/src/store/level-store.js'
import { MemoryDisk } from '../../dist/src/testing/memory-disk.js'
import { MemoryStore } from '../../dist/src/testing/memory-store.js'
import { SeededRandom } from '../../dist/src/testing/seeded-random.js'
import { createRealKit, createVirtualKit } from './kits.js'

async function onLevel() {
  const kit = createRealKit()
  const folder = await kit.newFolder()
  async function open() {
    const store = await openLevelStore(folder)
    kit.later(() => store.close())
    return store
  }
  return { ...kit, open }
}

function inMemory() {
  const kit = createVirtualKit()
  const disk = new MemoryDisk()
  return { ...kit, disk, open: async () => new MemoryStore(disk, kit.clock, new SeededRandom(1)) }
}

const journalled = (createKit) => async () => {
  const kit = await createKit()
  return { ...kit, open: async () => new Journal(await kit.open()) }
}

const bytes = (text) => Buffer.from(text)
const text = (value) => value && Buffer.from(value).toString()
const asText = (entries) => entries.map(([key, value]) => [key, text(value)])
const put = (store, key, sync = false) => store.write([[key, bytes(key)]], { sync })
const EVERYTHING = { from: '', before: '\u{10ffff}' }
const keysOf = (entries) => entries.map(([key]) => key)

const stores = {
  LevelDB: onLevel,
  memory: inMemory,
  'LevelDB in a Journal': journalled(onLevel),
  'memory in a Journal': journalled(inMemory)
}

for (const [name, createKit] of Object.entries(stores)) {
  describe(`the Store contract: ${name}`, () => {
    function contract(title, check) {
      it(title, async () => {
        const kit = await createKit()
        await kit.run(kit.open().then((store) => check(store, kit.open))).finally(kit.tidy)
      })
    }

    contract('acts as a map that is ordered by UTF-8 bytes', (store) => {
      // In UTF-16 the last two sort the other way round.
      const key = fc.string({ unit: fc.constantFrom('a', '/', '\0', 'é', '\uffff', '😀'), maxLength: 2 })
      const changes = fc.array(fc.tuple(key, fc.option(fc.string(), { nil: undefined })))
      const bounds = fc.record({ from: key, before: key, limit: fc.option(fc.nat(4), { nil: undefined }) })
      const order = (a, b) => Buffer.compare(bytes(a), bytes(b))
      const model = new Map()
      const property = fc.asyncProperty(changes, key, bounds, async (batch, wanted, { from, before, limit }) => {
        await store.write(
          batch.map(([at, value]) => [at, value === undefined ? value : bytes(value)]),
          { sync: false }
        )
        for (const [at, value] of batch) model.set(at, value)
        assert.equal(text(await store.get(wanted)), model.get(wanted))
        const expected = [...model]
          .filter(([at, value]) => value !== undefined && order(at, from) >= 0 && order(at, before) < 0)
          .toSorted(([a], [b]) => order(a, b))
        assert.deepEqual(asText(await store.range({ from, before, limit })), expected.slice(0, limit))
      })
      return fc.assert(property, { seed: 1, numRuns: 100, endOnFailure: true })
    })

    contract('gives all of a long range, and nothing beside its prefix', async (store) => {
      const keys = Array.from({ length: 3000 }, (_, index) => `a/${1000 + index}`)
      await store.write(
        [...keys, 'a', 'a.', 'a0'].map((key) => [key, bytes(key)]),
        { sync: false }
      )
      assert.deepEqual(keysOf(await store.range(under('a/'))), keys)
    })

    contract('shares no memory with its user', async (store) => {
      const view = Uint8Array.of(0, 1, 2, 3).subarray(1, 3)
      await store.write([['key', view]], { sync: false })
      view.fill(9)
      ;(await store.get('key')).fill(9)
      assert.deepEqual([...(await store.get('key'))], [1, 2])
    })

    contract('finishes its writes on closing, and keeps them', async (store, open) => {
      await put(store, 'synced', true)
      await store.write([], { sync: true })
      await Promise.all([put(store, 'under way'), store.close(), store.close()])
      assert.deepEqual(keysOf(await (await open()).range(EVERYTHING)), ['synced', 'under way'])
    })

    contract('refuses work once closed', async (store) => {
      await store.close()
      for (const use of [() => store.get('a'), () => put(store, 'a'), () => store.range(EVERYTHING)]) {
        await assert.rejects(use, { code: 'STORE_FAILED' })
      }
    })

    contract('has one user at a time', async (store, open) => {
      await assert.rejects(open(), { code: 'STORE_LOCKED' })
      await store.close()
      await open()
      await store.close()
      await assert.rejects(open(), { code: 'STORE_LOCKED' })
    })
  })
}

describe('a memory disk', () => {
  async function afterWrites() {
    const kit = inMemory()
    const store = await kit.open()
    await kit.run(put(store, 'a'))
    await kit.run(put(store, 'b', true))
    await kit.run(
      store.write(
        [
          ['a', undefined],
          ['c', bytes('c')]
        ],
        { sync: false }
      )
    )
    await kit.run(put(store, 'd'))
    return { ...kit, store, keys: (disk = kit.disk) => keysOf(disk.range(EVERYTHING)).join('') }
  }

  it('keeps unsynced writes in a crash, and never ends what was under way', async () => {
    const { clock, timeline, store, keys } = await afterWrites()
    put(store, 'e').then(assert.fail, assert.fail)
    clock.kill()
    await timeline.advance(1000)
    assert.equal(keys(), 'bcd')
  })

  it('loses them in a power cut, though a copy does not', async () => {
    const { disk, keys } = await afterWrites()
    const copy = disk.copy()
    disk.cutPower()
    assert.deepEqual([keys(), keys(copy)], ['ab', 'bcd'])
  })

  it('may lose only the last few, each batch whole', async () => {
    const outcomes = new Set()
    for (let seed = 0; seed < 20; seed++) {
      const { disk, keys } = await afterWrites()
      disk.cutPower(new SeededRandom(seed))
      outcomes.add(keys())
    }
    assert.deepEqual(outcomes, new Set(['ab', 'bc', 'bcd']))
  })

  it('refuses writes while it is full', async () => {
    const { disk, store, run, keys } = await afterWrites()
    disk.isFull = true
    await assert.rejects(run(put(store, 'e')), { code: 'STORE_FAILED' })
    disk.isFull = false
    await run(put(store, 'f'))
    assert.equal(keys(), 'bcdf')
  })
})
