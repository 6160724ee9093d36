import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { createSimulation } from 'agent-reach/testing'
import { describeViolations } from '../../dist/src/testing/checker/check.js'
import { runRandomScenario, SEARCH_RECORDING } from '../../dist/src/testing/search/run-seed.js'

const BATCH = 60
const root = fileURLToPath(new URL('../..', import.meta.url))
const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: root, maxBuffer: 2 ** 26 })

describe('random workloads among random faults', function () {
  this.timeout(120_000)
  const seen = { faults: new Set(), rules: new Set() }

  for (let first = 1; first <= 300; first += BATCH) {
    it(`keep every promise for the seeds from ${first}`, async () => {
      for (let seed = first; seed < first + BATCH; seed++) {
        const net = await createSimulation({ seed, record: SEARCH_RECORDING })
        const { ok, violations, rules } = await runRandomScenario(net)
        assert.ok(ok, `${describeViolations(violations)}\nReplay it with: npm run seeds -- 1 --from ${seed}`)
        for (const { kind } of net.history.faults) seen.faults.add(kind)
        for (const { rule, checked } of rules) if (checked > 0) seen.rules.add(rule)
      }
      assert.equal(seen.faults.size, 15, 'every kind of fault was injected')
      assert.equal(seen.rules.size, 14, 'every rule had cases to check')
    })
  }

  it('give one history for a seed in any process, whatever ran before, and another for another seed', async () => {
    const script = `
      import { createSimulation } from 'agent-reach/testing'
      import { runRandomScenario } from './dist/src/testing/search/run-seed.js'
      for (const seed of process.argv.slice(1)) {
        const net = await createSimulation({ seed, record: { events: true } })
        await runRandomScenario(net)
        console.log(JSON.stringify({ ...net.history, seed: undefined }))
      }`
    const historiesOf = async (...seeds) =>
      (await node('--input-type=module', '-e', script, ...seeds)).stdout.trim().split('\n')
    const [forwards, backwards] = await Promise.all([historiesOf('a', 'b', 'c'), historiesOf('c', 'b', 'a')])
    assert.ok(JSON.parse(forwards[0]).events.length > 100)
    assert.ok(forwards.every((history, index) => history === backwards[2 - index]))
    assert.equal(new Set(forwards).size, 3)
  })

  it('run from a script, which refuses a count that is no number', async () => {
    assert.match((await node('scripts/seeds.js', '2', '--from', '7')).stdout, /^Ran 2 in .* and 0 failed/)
    await assert.rejects(node('scripts/seeds.js', 'many'), { code: 1, stderr: /Expected a whole number/ })
  })
})
