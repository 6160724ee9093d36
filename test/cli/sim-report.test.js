import assert from 'node:assert/strict'
import { createSimulation } from 'agent-reach/testing'
import { createExpect } from '../../dist/node/sim/expectations.js'
import { Load } from '../../dist/node/sim/load.js'
import { pageOf } from '../../dist/node/sim/page/page.js'
import { Places } from '../../dist/node/sim/places.js'
import { reportOn } from '../../dist/node/sim/report.js'
import { reportLines } from '../../dist/node/sim/text.js'

describe('reach sim: tools and reports', () => {
  let net
  beforeEach(async () => (net = await createSimulation()))
  afterEach(() => net.close())

  async function report() {
    const verdict = await net.verdict()
    return reportOn('test', '', { history: net.history, durationMs: net.now, expectations: [], verdict })
  }

  it('judges each kind of expectation, and fails one with nothing measured', () => {
    const expectations = []
    const expect = createExpect(expectations)
    for (const name of ['equal', 'atLeast', 'atMost', 'withinMs']) {
      for (const measured of [1, 2, 3, NaN]) expect[name](name, measured, 2)
    }
    expect('plain', false)
    assert.equal(expectations.map(({ ok }) => Number(ok)).join(''), '0100' + '0110' + '1100' + '1100' + '0')
    assert.throws(() => expect(true, 'swapped'), /Write expect\('what should hold'/)
    assert.throws(() => expect('not awaited', Promise.resolve(false)), /expected boolean/)
  })

  it('keeps load on schedule while calls are slow, and counts each call in the step where it began', async () => {
    const worker = await net.add('worker', (node) => node.provide('slow', () => node.sleep(700)))
    await net.add('caller')
    await net.converged()
    const options = { from: 'caller', capability: 'slow', perSecond: 10, options: { timeoutMs: 900 } }
    const load = new Load(net, new Places(), options)
    await net.sleep(950)
    const quietAt = net.now
    await net.sleep(20)
    worker.freeze()
    await net.sleep(980)
    const { calls, ok, failed } = await load.stop()
    assert.deepEqual([calls.length, ok.length, failed.length, load.between(quietAt).calls.length], [20, 3, 17, 10])

    const { timeline, series } = await report()
    assert.deepEqual(timeline.map((step) => [step.calls, step.failed]).slice(0, 2), [
      [10, 7],
      [10, 10]
    ])
    assert.equal(
      series.reduce((sum, stretch) => sum + stretch.calls, 0),
      20
    )
  })

  it('fits hundreds of faults and notes on a screen or two', async () => {
    await net.add('ada')
    await net.add('bo')
    for (let round = 0; round < 200; round++) {
      net.note(`round ${round}`)
      net.block('ada', 'bo')
      await net.sleep(50)
      net.heal()
    }
    const lines = reportLines(await report())
    assert.ok(lines.length <= 80, `${lines.length} lines`)
    const blocks = lines.map((line) => Number(/block ada -> bo ×(\d+)/.exec(line)?.[1] ?? 0))
    assert.equal(
      blocks.reduce((sum, count) => sum + count),
      200
    )
  })

  it('makes a page that says so when nothing happened', async () => {
    const page = pageOf(await report())
    assert.match(page, /No call was recorded[^]*Nothing happened/)
    assert.doesNotMatch(page, /NaN|Infinity|undefined|<svg/)
  })
})
