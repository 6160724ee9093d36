import assert from 'node:assert/strict'
import fc from 'fast-check'
import { BusyMap } from '../../dist/src/protocol/busy-map.js'

describe('a busy map', () => {
  /** Enough comings and goings for several renewals. */
  function churn(map, count) {
    for (let turn = 0; turn < count; turn++) {
      map.set('passing', turn)
      map.delete('passing')
    }
  }

  it('holds and yields what a Map does, through renewals and changes made while it is read', () => {
    const step = fc.tuple(fc.constantFrom('set', 'delete'), fc.nat(12), fc.nat(600))
    const play = (map, before, during) => {
      const apply = ([change, key, count], at) => {
        churn(map, count)
        map[change](key, `${key} ${at}`)
      }
      before.forEach(apply)
      const [seen, left] = [[], [...during]]
      for (const value of map.values()) if (seen.push(value) && left.length > 0) apply(left.shift(), seen.length)
      return { seen, keys: [...map.keys()], size: map.size }
    }
    fc.assert(
      fc.property(fc.array(step), fc.array(step), (before, during) =>
        assert.deepEqual(play(new BusyMap(), before, during), play(new Map(), before, during))
      ),
      { seed: 10, numRuns: 100 }
    )
  })
})
