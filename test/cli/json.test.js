import assert from 'node:assert/strict'
import fc from 'fast-check'
import { asText } from '../../dist/node/common/read-text.js'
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

  it('reads UTF-8 as the built-in decoder does, and refuses what that refuses', () => {
    const decoder = new TextDecoder('utf-8', { fatal: true })
    const pieces = ['a', 'é', '说', '😀', '\uFEFF', [0xff], [0xe8, 0xaf], [0xed, 0xa0, 0x80]].map((one) =>
      Buffer.from(one)
    )
    const outcomeOf = (read, bytes) => {
      try {
        return read(bytes)
      } catch (error) {
        return error.code
      }
    }
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 4 }).map(Buffer.concat), (bytes) =>
        assert.equal(outcomeOf(asText, bytes), outcomeOf(decoder.decode.bind(decoder), bytes))
      ),
      { seed: 1, numRuns: 500 }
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

  it('gives back any value, with integers of any size and bytes', () => {
    const text = fc.string({ unit: fc.constantFrom(...'"\\:[{9-\n说') })
    const large = fc.bigInt({ min: 2n ** 53n }).chain((size) => fc.constantFrom(size, -size))
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        fc.oneof(text, large, fc.uint8Array(), fc.maxSafeInteger(), fc.double({ min: 1e-9, max: 1e15, noNaN: true })),
        fc.array(tie('value')),
        fc.dictionary(fc.oneof(text, fc.constant('__proto__')), tie('value'), { noNullPrototype: true })
      )
    }))
    fc.assert(
      fc.property(value, fc.nat(2), (given, indent) => assert.deepEqual(parseJson(formatJson(given, indent)), given)),
      { seed: 1, numRuns: 300 }
    )
  })

  it('refuses what the built-in parser refuses', () => {
    const pieces = fc.constantFrom(...'{}[]:,"\\-0.e ', '"a"', '9'.repeat(17), '"b":')
    fc.assert(
      fc.property(fc.array(pieces, { maxLength: 7 }), (parts) => {
        try {
          JSON.parse(parts.join(''))
        } catch {
          assert.throws(() => parseJson(parts.join('')), SyntaxError)
        }
      }),
      { seed: 1, numRuns: 2000 }
    )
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
