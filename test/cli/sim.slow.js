import assert from 'node:assert/strict'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { checkHistory } from 'agent-reach/testing'
import { Sandbox } from './sandbox.js'

const BUILT_IN = 'churn flapping-link one-way-link retry-storm rolling-restart seed-loss split-brain two-teams'.split(
  ' '
)
const MARKUP = '</title><script src="//x">\u001b[2J'

/** `body` begins on line 5. */
const scenario = (body) => `export const description = 'A test.'
export default async function (net, { load, expect }) {
  const ada = await net.add('ada', (node) => node.provide('echo', (value) => value))
  const bo = await net.add('bo')
  ${body}
}`

describe('reach sim', () => {
  let sandbox
  before(() => {
    sandbox = new Sandbox()
    // A folder with no agent-reach in it, and one where a .js file is not even a module.
    sandbox.write('package.json', '{ "type": "commonjs" }')
  })
  after(() => sandbox.remove())

  function sim(file, source, ...flags) {
    if (source !== undefined) sandbox.write(file, source)
    return sandbox.run(['sim', file, ...flags])
  }

  it('lists the built-in scenarios', async () => {
    const { code, stdout } = await sandbox.run(['sim'])
    assert.equal(code, 0)
    assert.deepEqual(stdout.match(/^[a-z-]+(?= +\S)/gm), BUILT_IN)
  })

  it('plays a built-in scenario, quietly when piped', async () => {
    const { code, stdout, stderr } = await sim('seed-loss')
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' })
    assert.match(
      stdout,
      /The seed is killed\.\n +\* crash seed\n +> \d+ calls, none failed.*\n +> views .* agreed after/
    )
    assert.match(stdout, /\nPASSED\. .* 8 of 8 expectations held\.\n$/)
  })

  it("names the cause of a load's failures, and ends though its caller is left frozen", async () => {
    const source = scenario(`await net.converged()
      load({ from: bo, capability: 'ecko' })
      await net.sleep(3000)
      bo.freeze()`)
    const { code, stdout } = await sim('slips.js', source)
    assert.equal(code, 0)
    assert.match(stdout, /The first NO_PROVIDER: No agent provides "ecko"/)
  })

  it('gives the same JSON for the same seed, with nothing of what the scenario logs or leaves running', async () => {
    const source = scenario(`console.log('hello')
      setInterval(() => {}, 1000)
      await net.converged()
      load({ from: bo, capability: 'echo' })
      await net.sleep(net.random.between(500, 1000))`)
    sandbox.write('seeded.js', source)
    const runs = await Promise.all(['7', '7'].map((seed) => sim('seeded.js', undefined, '--json', '--seed', seed)))
    assert.deepEqual(runs[0], { code: 0, stdout: runs[1].stdout, stderr: 'hello\n' })
    const { seed, ok, verdict, history } = JSON.parse(runs[0].stdout)
    assert.deepEqual([seed, ok], [7, true])
    assert.ok(history.calls.length >= 10)
    assert.deepEqual(checkHistory(history), verdict)
  })

  it('fails on an unmet expectation, and keeps text as text in the terminal and on the page', async () => {
    const source = scenario(`expect.atMost(${JSON.stringify(MARKUP)}, 3, 2)
      net.note(${JSON.stringify(MARKUP)})
      const { ReachError } = await import('agent-reach')
      ada.provide('fail', () => { throw new ReachError('OWN_CODE', 'no') })
      await net.converged()
      load({ from: bo, capability: 'fail' })
      net.partition([[ada], [bo]])
      await net.sleep(1000)
      net.heal()
      await net.sleep(1000)`)
    const { code, stdout, stderr } = await sim('unmet.js', source, '--html', 'page.html')
    assert.deepEqual({ code, stderr }, { code: 1, stderr: 'Wrote page.html\n' })
    assert.match(stdout, /FAILED .*\\u001b\[2J \(3, at most 2\)\n +at unmet\.js:5\n/)
    assert.match(stdout, /failed \(OWN_CODE\)/)
    const page = readFileSync(join(sandbox.folder, 'page.html'), 'utf8')
    assert.ok(!page.includes('<script') && !page.includes('\u001b') && page.includes('&#60;script'))
    assert.doesNotMatch(page, /NaN|Infinity|undefined|(src|href)="(?!#|data:)/)
    for (const drawn of [/class="line line-0" d="M/g, /<line class="fault"/g, /<line class="mending"/g]) {
      assert.equal(page.match(drawn).length, 4)
    }
  })

  it('fails on a broken promise, with no expectation of its own', async () => {
    // The product keeps its promises, so the history is made to say that it did not.
    const source = scenario(`await bo.call('echo', 1)
      net.history.runs.push(net.history.runs[0])`)
    const { code, stdout } = await sim('broken.js', source)
    assert.equal(code, 1)
    assert.match(stdout, /FAILED +Nothing runs twice.*\n +Work that is not idempotent ran/)
  })

  it('plays on real nodes, refuses a fault that they cannot have, and clears up', async () => {
    const temporary = join(sandbox.write('temporary/keep', ''), '..')
    sandbox.write('real.js', scenario(`await bo.call('echo', 1, { waitForProvider: true })\nawait ada.cutPower()`))
    const { code, stdout, stderr } = await sandbox.run(['sim', 'real.js', '--real'], { env: { TMPDIR: temporary } })
    assert.equal(code, 2)
    assert.match(stdout, /on real libp2p[^]*1 call, none failed/)
    assert.match(stderr, /^error: real\.js:6: .*`cutPower`.*without --real\.\n$/)
    assert.deepEqual(readdirSync(temporary), ['keep'])
  })

  const mistakes = [
    ['splitbrain', undefined, /Did you mean "split-brain"/],
    ['absent.js', undefined, /no file ".*absent\.js"/],
    ['syntax.js', scenario('const = 3'), /syntax\.js:5: SyntaxError/],
    ['bare.js', 'export const timeoutMs = 1', /bare\.js: It has no default export/],
    ['node.js', scenario("net.block('adda', bo)"), /node\.js:5: .*no node "adda"/],
    ['loose.js', scenario("bo.call('ecko')\nawait net.sleep(9000)"), /loose\.js:5: NO_PROV/],
    ['stuck.js', scenario('await new Promise(() => {})'), /stuck\.js:4: .*nothing can/],
    [
      'loop.js',
      `${scenario('for (;;) await net.sleep(100)')}\nexport const timeoutMs = 2000`,
      /loop\.js:5: .*not ended after 2 s/
    ]
  ]
  it('names the cause of a mistake in one line, with its place', async () => {
    const check = async ([file, source, message]) => {
      const { code, stderr } = await sim(file, source)
      assert.match(stderr, message)
      assert.match(stderr, /^error: .*\n$/)
      assert.equal(code, 2, file)
    }
    await Promise.all(mistakes.map(check))
  })
})
