import assert from 'node:assert/strict'
import { systemRandom } from '../../dist/src/system.js'
import { SeededRandom } from '../../dist/src/testing/seeded-random.js'

for (const [name, random] of Object.entries({ system: systemRandom, seeded: new SeededRandom(1) })) {
  describe(`the Random contract: ${name}`, () => {
    it('gives new bytes of every value, as many as asked', () => {
      assert.deepEqual(
        [0, 1, 33].map((length) => random.bytes(length).length),
        [0, 1, 33]
      )
      assert.notDeepEqual(random.bytes(16), random.bytes(16))
      assert.equal(new Set(random.bytes(20_000)).size, 256)
    })

    it('spreads fractions evenly over [0, 1)', () => {
      const tenths = Array.from({ length: 10 }, () => 0)
      for (let draw = 0; draw < 20_000; draw++) tenths[Math.floor(random.fraction() * 10)]++
      assert.deepEqual(Object.keys(tenths).join(''), '0123456789')
      // Nine standard deviations.
      assert.ok(tenths.every((count) => Math.abs(count - 2000) < 400))
    })
  })
}

describe('SeededRandom', () => {
  it('repeats for a seed, and its forks do not depend on its draws', () => {
    const [used, unused] = [new SeededRandom(7), new SeededRandom(7)]
    assert.deepEqual(used.bytes(32), new SeededRandom(7).bytes(32))
    assert.deepEqual(used.fork('a').bytes(32), unused.fork('a').bytes(32))
    assert.notDeepEqual(used.fork('a').bytes(32), used.fork('b').bytes(32))
    assert.notDeepEqual(unused.bytes(32), new SeededRandom(8).bytes(32))
  })
})
