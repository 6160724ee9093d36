import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import * as fs from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { Worker } from 'node:worker_threads'
import { openLevelStore } from '../../dist/src/store/level-store.js'
import { readLogFile } from '../../dist/src/store/log-file.js'
import { eventually } from '../helpers/real-team.js'
import { createRealKit } from './kits.js'

const SCRIPT = fileURLToPath(new URL('store-process.js', import.meta.url))

describe('a LevelDB folder', () => {
  const kit = createRealKit()
  let folder
  beforeEach(async () => (folder = join(await kit.newFolder(), 'data')))
  afterEach(kit.tidy)

  async function startProcess({ fileBlocks = 'unlimited' } = {}) {
    const command = ['-c', `ulimit -f ${fileBlocks} && exec "$0" "$1"`, process.execPath, SCRIPT]
    const child = spawn('sh', command, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] })
    const exited = once(child, 'exit')
    const kill = () => (child.kill('SIGKILL'), exited)
    kit.later(kill)
    await once(child, 'message')
    const order = async (...message) => (child.send(message), (await once(child, 'message'))[0])
    return { order, kill }
  }

  /** Opens the store, adds each key in a write of its own, and gives all the keys that it then holds. */
  async function visit(...keys) {
    const store = await openLevelStore(folder)
    for (const key of keys) await store.write([[key, Buffer.alloc(key === 'large' ? 70_000 : 20, 1)]], { sync: false })
    const entries = await store.range({ from: '', before: '~' })
    await store.close()
    return entries.map(([key]) => key)
  }

  const fileLike = (pattern) =>
    join(
      folder,
      fs.readdirSync(folder).find((file) => pattern.test(file))
    )
  const rewrite = (pattern, change) => fs.writeFileSync(fileLike(pattern), change(fs.readFileSync(fileLike(pattern))))
  const flipped = (at) => (bytes) => Buffer.from(bytes.map((byte, index) => (index === at ? byte ^ 0x10 : byte)))

  /** LOG and LOG.old are LevelDB's diary, which even a refused open turns over. */
  function dataFiles() {
    const files = fs.readdirSync(folder).filter((file) => !file.startsWith('LOG'))
    return files.map((file) => [file, fs.readFileSync(join(folder, file))])
  }

  const refused = (code, path = folder) =>
    assert.rejects(openLevelStore(path), (error) => {
      assert.equal(error.code, code, error.message)
      return error.message.includes(path)
    })

  it('is made private', async () => {
    await visit()
    assert.equal(fs.statSync(folder).mode & 0o777, 0o700)
  })

  it('cannot be a file', async () => {
    fs.writeFileSync(folder, 'notes')
    await refused('STORE_FAILED')
    assert.equal(fs.readFileSync(folder, 'utf8'), 'notes')
  })

  it('stays locked after a second open in the same process, by any path', async () => {
    const opens = await Promise.allSettled([openLevelStore(folder), openLevelStore(folder)])
    for (const { value } of opens) kit.later(() => value?.close())
    assert.deepEqual(
      opens.flatMap(({ reason }) => reason?.code ?? []),
      ['STORE_LOCKED']
    )
    fs.symlinkSync(folder, `${folder}-link`)
    await refused('STORE_LOCKED', `${folder}-link`)
    assert.equal(await (await startProcess()).order('open', folder), 'STORE_LOCKED')
  })

  it('stays locked after threads of one process have raced for it', async () => {
    const source = `
      const { parentPort, workerData: [module, folder] } = require('node:worker_threads')
      import(module).then(({ openLevelStore }) => openLevelStore(folder)).then(
        (store) => (parentPort.postMessage('done'), parentPort.on('message', () => store)),
        (error) => parentPort.postMessage(error.code)
      )`
    const workerData = [new URL('../../dist/src/store/level-store.js', import.meta.url).href, folder]
    const threads = Array.from({ length: 3 }, () => new Worker(source, { eval: true, workerData }))
    for (const thread of threads) kit.later(() => thread.terminate())
    const outcomes = await Promise.all(threads.map(async (thread) => (await once(thread, 'message'))[0]))
    assert.deepEqual(outcomes.toSorted(), ['STORE_LOCKED', 'STORE_LOCKED', 'done'])
    await refused('STORE_LOCKED')
    assert.equal(await (await startProcess()).order('open', folder), 'STORE_LOCKED')
  })

  it('is refused, and left alone, for a flipped bit anywhere in a table', async () => {
    const keys = Array.from({ length: 3000 }, (_, number) => `a long shared beginning ${number}`)
    await visit(...keys)
    assert.equal((await visit()).length, keys.length)
    const sound = fs.readFileSync(fileLike(/\.ldb$/))
    // The end of the footer is padding and a mark, which LevelDB checks itself.
    const places = Array.from({ length: 20 }, (_, step) => Math.floor(((sound.length - 47) * step) / 19))
    for (const at of places) {
      rewrite(/\.ldb$/, () => flipped(at)(sound))
      const before = dataFiles()
      await refused('STORE_DAMAGED')
      assert.deepEqual(dataFiles(), before)
    }
    rewrite(/\.ldb$/, () => sound)
    assert.equal((await visit()).length, keys.length)
  })

  it('is locked, and never damaged, while another process writes it, and opens once that is killed', async () => {
    const writer = await startProcess()
    await writer.order('open', folder)
    await writer.order('put', 'acknowledged', 10)
    void writer.order('keepWriting')
    for (let tries = 0; tries < 15; tries++) await refused('STORE_LOCKED')
    fs.writeFileSync(join(folder, '999999.log'), 'what a reader might catch half written'.repeat(1000))
    await refused('STORE_LOCKED')
    fs.rmSync(join(folder, '999999.log'))
    await writer.kill()
    assert.equal((await visit())[0], 'acknowledged')
  })

  it('goes to one of two processes that race to make it', async () => {
    const rivals = await Promise.all([startProcess(), startProcess()])
    for (let round = 0; round < 10; round++) {
      const outcomes = await Promise.all(rivals.map(({ order }) => order('open', `${folder}-${round}`)))
      assert.deepEqual(outcomes.toSorted(), ['STORE_LOCKED', 'done'])
      await rivals[outcomes.indexOf('done')].order('close')
    }
  })

  it('keeps what was acknowledged when its disk fills up', async () => {
    const writer = await startProcess({ fileBlocks: 64 })
    await writer.order('open', folder)
    assert.equal(await writer.order('put', 'fits', 100), 'done')
    assert.equal(await writer.order('put', 'too large', 200_000), 'STORE_FAILED')
    assert.equal(await writer.order('put', 'after', 1), 'STORE_FAILED')
    await writer.kill()
    assert.deepEqual(await visit(), ['fits'])
  })

  it('takes writes again once there is room, with no restart, and keeps its lock', async () => {
    const writer = await startProcess({ fileBlocks: 2048 })
    await writer.order('open', folder)
    await writer.order('put', 'before', 100)
    assert.equal(await writer.order('put', 'too large', 3_000_000), 'STORE_FAILED')
    await eventually(async () => (await writer.order('put', 'later', 1)) === 'done')
    await refused('STORE_LOCKED')
    await writer.kill()
    assert.deepEqual(await visit(), ['before', 'later'])
  })

  const harms = {
    'CURRENT is missing': () => fs.rmSync(fileLike(/CURRENT/)),
    'CURRENT is empty': () => rewrite(/CURRENT/, () => ''),
    'the manifest is missing': () => fs.rmSync(fileLike(/MANIFEST/)),
    'the manifest is corrupt': () => rewrite(/MANIFEST/, flipped(20)),
    'the manifest has lost its end': () => rewrite(/MANIFEST/, (bytes) => bytes.subarray(0, -3)),
    'a table is missing': () => fs.rmSync(fileLike(/\.ldb/)),
    'the log is missing': () => fs.rmSync(fileLike(/\.log/)),
    'the log is corrupt': () => rewrite(/\.log/, flipped(40_000)),
    'the log has a hole': () => rewrite(/\.log/, (bytes) => bytes.fill(0, 0, 4096))
  }
  for (const [harm, inflict] of Object.entries(harms)) {
    it(`is refused and left as it was if ${harm}`, async () => {
      await visit('in a table')
      await visit('a', 'large', 'z')
      inflict()
      const before = dataFiles()
      await refused('STORE_DAMAGED')
      await refused('STORE_DAMAGED')
      assert.deepEqual(dataFiles(), before)
    })
  }

  const crashMarks = {
    'a record cut short': (bytes) => bytes.subarray(0, -5),
    'a record cut at the end of a block': (bytes) => bytes.subarray(0, 32_768),
    'zeros in place of the last record': (bytes) => bytes.fill(0, 1000)
  }
  for (const [mark, leave] of Object.entries(crashMarks)) {
    it(`opens with ${mark}`, async () => {
      await visit('a', 'large')
      rewrite(/\.log/, leave)
      assert.deepEqual(await visit(), ['a'])
    })
  }

  it('opens after a crash while it was being made', async () => {
    fs.mkdirSync(folder)
    for (const file of ['LOCK', 'LOG', 'MANIFEST-000001']) fs.writeFileSync(join(folder, file), '')
    assert.deepEqual(await visit('a'), ['a'])
  })

  it('has a log in which any changed byte is noticed, and any torn end is not', async () => {
    await visit('a', 'b', 'c')
    const log = fs.readFileSync(fileLike(/\.log/))
    for (let at = 0; at < log.length; at++) {
      assert.notEqual(readLogFile(flipped(at)(log)).damagedAt, undefined, `byte ${at} changed`)
      assert.equal(readLogFile(log.subarray(0, at)).damagedAt, undefined, `cut at ${at}`)
      assert.equal(readLogFile(Buffer.concat([log.subarray(0, at)], 500)).damagedAt, undefined, `zeros from ${at}`)
    }
  })
})
