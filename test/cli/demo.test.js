import assert from 'node:assert/strict'
import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describeOmissions, readCorpus } from '../../dist/node/demo/corpus.js'
import { splitIntoPassages } from '../../dist/node/demo/text.js'
import { findFaults } from '../../dist/node/demo/verify.js'
import { Sandbox } from './sandbox.js'

describe('reach demo', () => {
  let sandbox, temporary

  beforeEach(() => {
    sandbox = new Sandbox()
    temporary = join(sandbox.folder, 'tmp')
    mkdirSync(temporary)
  })
  afterEach(() => sandbox.remove())

  function assertLeftNothing(stdout) {
    const pids = Array.from(stdout.matchAll(/pid (\d+)/g), ([, pid]) => Number(pid))
    assert.equal(new Set(pids).size, 5)
    for (const pid of pids) assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' })
    assert.deepEqual(readdirSync(temporary), [])
    assert.equal(existsSync(sandbox.home), false)
  }

  it('loses nothing when an analyst is killed, and leaves nothing behind', async () => {
    sandbox.write('notes/bees.txt', 'The bees make honey from clover, and the honey keeps. '.repeat(200))
    sandbox.write('notes/深 处/网络.md', '网络连接世界。网络传递消息。'.repeat(100))
    sandbox.write('notes/photo.png', Buffer.from([0x89, 0x50, 0x4e, 0x47, 0]))
    const env = { TMPDIR: temporary, REACH_INVITE: 'not for the demo' }
    const { code, stdout, stderr } = await sandbox.run(['demo', 'notes'], { env })
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' })
    assert.match(stdout, /(analyst-\d) is killed .* passage (\d+),.*\n.* (?!\1)analyst-\d finishes passage \2\./)
    assert.match(stdout, /bees\.txt +2,000 words +honey, /)
    assert.match(stdout, /网络\.md .* words +网络, /)
    assert.match(stdout, /Left out: 1 not UTF-8 text[^]*Nothing was lost/)
    assertLeftNothing(stdout)
  })

  it('cleans up on Ctrl-C', async () => {
    sandbox.write('notes/long.txt', 'word '.repeat(100_000))
    const run = sandbox.start(['demo', 'notes'], { TMPDIR: temporary })
    await run.shows('stdout', /hands out/)
    run.child.kill('SIGINT')
    const { code, stdout } = await run.ended
    assert.equal(code, 130)
    assertLeftNothing(stdout)
  })

  it('keeps within its bounds, and says what it left out', async () => {
    sandbox.write('tree/a-huge.txt', 'x'.repeat(600 * 1024))
    for (let file = 0; file < 201; file++) sandbox.write(`tree/file-${file}.txt`, 'text')
    symlinkSync('.', join(sandbox.folder, 'tree/a-loop'))
    const corpus = await readCorpus(join(sandbox.folder, 'tree'))
    assert.equal(corpus.documents.length, 200)
    assert.match(describeOmissions(corpus).join(' '), /1 past the bound of 512 KiB.*1 not a regular file.*200 files/)
  })

  it('refuses a folder with no text', () => assert.rejects(readCorpus(temporary), /no text to work on/))

  it('cuts any text into passages that add up to it', () => {
    fc.assert(
      fc.property(fc.string({ unit: 'binary', maxLength: 2000, size: 'max' }), (text) => {
        assert.equal(splitIntoPassages(text).join(''), text)
      })
    )
  })

  it('has a check that fails on lost work, on repeated work, and when nothing failed over', () => {
    const documents = [{ name: 'a.txt', text: 'one two' }]
    const sound = {
      analyses: [{ number: 1, analyst: 'second' }],
      report: [{ file: 'a.txt', words: 2, characters: 7 }],
      casualty: { analyst: 'first', held: { number: 1 } }
    }
    const faultsWith = (change) => findFaults(documents, { ...sound, ...change }).join()
    assert.equal(faultsWith({}), '')
    assert.match(faultsWith({ report: [] }), /a.txt has 2 words .* the report has 0/)
    assert.match(faultsWith({ report: [{ file: 'a.txt', words: 4, characters: 14 }] }), /the report has 4/)
    assert.match(faultsWith({ casualty: undefined }), /no analyst took over/)
  })
})
