import assert from 'node:assert/strict'
import fc from 'fast-check'
import { formatJson, parseJson } from '../../dist/node/json.js'
import { printable } from '../../dist/node/terminal.js'

describe('reach: JSON', () => {
  it('keeps the value of any text that it escapes for the terminal', () => {
    fc.assert(
      fc.property(fc.string({ unit: fc.nat(0x20ff).map((code) => String.fromCharCode(code)) }), (text) => {
        const line = printable(formatJson(text, 0))
        assert.doesNotMatch(line, /[^ -~\u00a0-\u2029\u202f-\u2065\u206a-\uffff]/)
        assert.equal(parseJson(line), text)
      })
    )
  })

  it('makes a bigint only of an integer that a number cannot hold', () => {
    assert.deepEqual(parseJson('[9007199254740991, -9007199254740993.0, 1e20, 0.1]'), [
      9007199254740991,
      -9007199254740993n,
      1e20,
      0.1
    ])
  })

  it('takes an object with more than "$bytes" as it is', () => {
    assert.deepEqual(parseJson('{"$bytes": "aGk=", "n": 1}'), { $bytes: 'aGk=', n: 1 })
  })

  it('refuses what it would have to guess at', () => {
    assert.throws(() => parseJson('{"$bytes": "not base64!"}'), /base64/)
    assert.throws(() => parseJson('{"a": 1, "a": 2}'), /Duplicate key 'a' .* line 1, column 11/)
    assert.throws(() => parseJson('1e999'), /out of range/)
    assert.throws(() => parseJson('['.repeat(100_000)), /nested too deeply/)
  })
})
