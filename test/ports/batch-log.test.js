import assert from 'node:assert/strict'
import { cp, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { openLevelStore } from '../../dist/src/store/level-store.js'

const PAGE = 4096
const batchOf = (round) => Array.from({ length: 20 }, (_, at) => [`k/${at}`, Buffer.alloc(8, round)])

describe('the log of batches, on a real disk', () => {
  let root
  before(async () => (root = await mkdtemp(join(tmpdir(), 'batch-log-'))))
  after(() => rm(root, { recursive: true }))

  /** The folder as a crash would leave it. Round 0 begins the lap, so round n is the log's nth page. */
  async function crashed(syncs, change = (log) => log) {
    const folder = await mkdtemp(join(root, 'store-'))
    const store = await openLevelStore(join(folder, 'live'))
    await store.write(batchOf(0), { sync: true })
    for (const [at, sync] of syncs.entries()) await store.write(batchOf(at + 1), { sync })
    const copy = join(folder, 'copy')
    await cp(join(folder, 'live'), copy, { recursive: true })
    await store.close()
    assert.ok(!(await readdir(join(folder, 'live'))).includes('BATCHES'), 'a closed store needs no log')
    const log = change(await readFile(join(copy, 'BATCHES')))
    await (log ? writeFile(join(copy, 'BATCHES'), log) : rm(join(copy, 'BATCHES')))
    return copy
  }

  async function roundIn(folder) {
    const store = await openLevelStore(folder)
    const rounds = new Set((await store.range({ from: '', before: 'l' })).map(([, value]) => value[0]))
    await store.close()
    assert.equal(rounds.size, 1, 'a batch is there whole, or not at all')
    return [...rounds][0]
  }

  const tear = (round) => (log) => log.fill(0, (round - 1) * PAGE + 100, round * PAGE)

  it('gives back every batch after a crash, and again after the close that follows', async () => {
    const folder = await crashed([true, true, false])
    assert.deepEqual([await roundIn(folder), await roundIn(folder)], [3, 3])
  })

  it('opens the folder that version 1 left in a crash', async () => {
    const folder = join(root, 'fixture')
    await cp(new URL('../fixtures/store-v1/crashed', import.meta.url), folder, { recursive: true })
    const store = await openLevelStore(folder)
    const entries = await store.range({ from: '', before: 'l' })
    await store.close()
    assert.deepEqual(new Map(entries), new Map([...batchOf(1).slice(1), ['k/é', Buffer.from('new')]]))
  })

  it('drops a last batch that was torn', async () => {
    assert.equal(await roundIn(await crashed([true, true, true], tear(3))), 2)
  })

  it('drops the unsynced batches from the first that a power cut lost', async () => {
    assert.equal(await roundIn(await crashed([true, false, false, false], tear(3))), 2)
  })

  it('refuses a folder that has lost a synced batch, and leaves the log as it is', async () => {
    const folder = await crashed([true, true, true], tear(2))
    const before = await readFile(join(folder, 'BATCHES'))
    await assert.rejects(openLevelStore(folder), { code: 'STORE_DAMAGED', message: /BATCHES is corrupt at byte 4096/ })
    assert.deepEqual(await readFile(join(folder, 'BATCHES')), before)
  })

  it('refuses a folder that was copied without its log', async () => {
    const folder = await crashed([true], () => undefined)
    await assert.rejects(openLevelStore(folder), { code: 'STORE_DAMAGED', message: /BATCHES/ })
  })

  it('ignores what an earlier lap left in the file', async () => {
    const folder = await crashed([true, true, true])
    const store = await openLevelStore(folder)
    for (const round of [8, 9]) await store.write(batchOf(round), { sync: true })
    await cp(folder, `${folder}-again`, { recursive: true })
    await store.close()
    assert.equal(await roundIn(`${folder}-again`), 9)
  })
})
