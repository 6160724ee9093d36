// The dashboard's arithmetic: rates, percentiles and the sides of a partition.
import assert from 'node:assert/strict'
import fc from 'fast-check'
import { History } from '../../dist/node/dashboard/history.js'
import { splitByReach } from '../../dist/node/dashboard/partitions.js'
import { activityBetween, figuresOf, quantile } from '../../dist/node/dashboard/rates.js'

const SEEDED = { seed: 8, numRuns: 200 }
const BOUNDS = [1, 10, 100]

const outcomes = (ok, failed, mistaken, buckets) => ({ ok, failed, mistaken, buckets })
const reading = (uptimeMs, called, incarnation = 'first') => ({
  incarnation,
  uptimeMs,
  capabilities: [{ name: 'work', called, served: called }],
  traffic: []
})
const report = ({ lost = [], neighbours = [] }) => ({ lost: lost.map((id) => ({ id })), neighbours, links: [] })

describe("the dashboard's figures", () => {
  it("gives rates by the node's own clock, and leaves callers' mistakes out of success", () => {
    const before = reading(1000, outcomes(10, 0, 0, [10, 0, 0, 0]))
    const after = reading(3000, outcomes(16, 2, 12, [14, 4, 0, 0]))
    const [{ called }] = activityBetween(before, after).capabilities
    assert.deepEqual(figuresOf([called], BOUNDS), { rate: 10, success: 0.75, p50Ms: 1, p99Ms: 9.82 })
    assert.deepEqual(figuresOf([], BOUNDS), { rate: 0 })
    assert.equal(activityBetween(before, { ...after, incarnation: 'second' }), undefined)
  })

  it('puts a percentile in the bucket of the true one', () => {
    const latencies = fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 1 })
    const bucketOf = (ms) => BOUNDS.findIndex((bound) => ms <= bound)
    const holds = (all, share) => {
      const buckets = BOUNDS.map((_, at) => all.filter((ms) => bucketOf(ms) === at).length)
      const exact = all.toSorted((a, b) => a - b)[Math.ceil(share * all.length) - 1]
      assert.equal(bucketOf(quantile(share, buckets, BOUNDS)), bucketOf(exact))
    }
    fc.assert(fc.property(latencies, fc.constantFrom(0.5, 0.99), holds), SEEDED)
  })

  it('finds the sides of any partition', () => {
    const holds = (sideOf) => {
      const ids = sideOf.map((_, at) => `n${at}`)
      const where = (test) => ids.filter((_, at) => test(sideOf[at]))
      const sides = [...new Set(sideOf)].map((side) => where((other) => other === side))
      // Every node still counts all as neighbours, as it does until its connections time out.
      const reports = sideOf.map((side, at) => [
        ids[at],
        report({ neighbours: ids, lost: where((other) => other !== side) })
      ])
      const sorted = (groups) => groups.map((group) => group.toSorted().join()).toSorted()
      assert.deepEqual(sorted(splitByReach(new Map(reports)).groups), sorted(sides))
    }
    fc.assert(fc.property(fc.array(fc.nat(3), { minLength: 1, maxLength: 20 }), holds), SEEDED)
  })

  it('sees no partition in nodes that only the dashboard joins, or in one broken pair', () => {
    const star = { a: report({ neighbours: ['dashboard'] }), b: report({ neighbours: ['dashboard'] }), c: undefined }
    assert.deepEqual(splitByReach(new Map(Object.entries(star))), { groups: [['a', 'b', 'c']], breaks: [] })
    const pair = { a: report({ lost: ['b', 'gone'] }), b: report({}), c: report({ neighbours: ['a', 'b'] }) }
    assert.deepEqual(splitByReach(new Map(Object.entries(pair))), { groups: [['a', 'c', 'b']], breaks: [['a', 'b']] })
  })

  it('keeps a quarter of an hour of points, in order even if the date steps back', () => {
    const history = new History()
    const view = { totals: { rate: 3 }, capabilities: [{ name: 'work', rate: 2 }] }
    for (let at = 0; at < 3_600_000; at += 2000) history.add(at, view)
    assert.equal(history.of(undefined).length, 450)
    history.add(2_701_000, view)
    assert.deepEqual(history.of('work'), [
      { at: 2_700_000, rate: 2 },
      { at: 2_701_000, rate: 2 }
    ])
  })
})
