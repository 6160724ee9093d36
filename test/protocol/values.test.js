import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { runInNewContext } from 'node:vm'
import fc from 'fast-check'
import { limits } from '../../dist/src/protocol/limits.js'
import { decodeValue, encodeValue, fingerprintOf, UncarriableValue } from '../../dist/src/protocol/values.js'
import { holds, values } from './arbitraries.js'

const carried = (value) => decodeValue(encodeValue(value))
const assertArrives = (value) => assert.deepEqual(carried(value), value)

function refusalOf(value) {
  try {
    encodeValue(value)
  } catch (error) {
    assert.ok(error instanceof UncarriableValue, error)
    return error
  }
  return assert.fail('the value was accepted')
}

function nested(levels, wrap, core) {
  return Array.from({ length: levels }).reduce((inner) => wrap(inner), core)
}

describe('values', () => {
  it('arrive as sent', () => holds([values], assertArrives, 2000))

  it('keep what MessagePack libraries tend to alter', () => {
    const long = 'x'.repeat(100)
    const keyed = ['__proto__', 'constructor', 'toJSON', 'hasOwnProperty', '\ud800', `\ufeff${long}`].map((key) =>
      Object.fromEntries([[key, { bytes: Uint8Array.of(1) }]])
    )
    const texts = ['\ud800', `${long}\udc00`, '\ufeff', `\ufeff${long}`]
    const numbers = [-0, NaN, -Infinity, 2 ** 53, 0n, 2n ** 63n - 1n, 2n ** 64n, -(7n ** 50_000n)]
    for (const value of [...keyed, ...texts, ...numbers, undefined, { a: undefined }]) {
      assertArrives(value)
      assertArrives([value, [0, 1]])
    }
  })

  it('keep a leading byte-order mark where the optional native decoder is not installed', () => {
    const script = `
      import { decodeValue, encodeValue } from '${new URL('../../dist/src/protocol/values.js', import.meta.url)}'
      console.log(decodeValue(encodeValue('\\ufeff'.padEnd(100))).length)`
    const env = { ...process.env, MSGPACKR_NATIVE_ACCELERATION_DISABLED: 'true', FORCE_COLOR: '0' }
    assert.equal(Number(execFileSync(process.execPath, ['--input-type=module', '-e', script], { env })), 100)
  })

  it('may have more than 65,535 keys', () => {
    const wide = Object.fromEntries(Array.from({ length: 66_000 }, (_, index) => [`k${index}`, index]))
    assertArrives(wide)
    assertArrives({ wide, escaped: -0 })
  })

  it('may be plain objects with no prototype, or from another realm', () => {
    assert.deepEqual(carried(Object.assign(Object.create(null), { a: 1 })), { a: 1 })
    assert.deepEqual(carried(runInNewContext('({ a: [1, { b: 2 }] })')), { a: [1, { b: 2 }] })
  })

  it('give each Uint8Array a buffer of its own', () => {
    for (const beside of [0, -0]) {
      const encoded = encodeValue({ beside, list: [Buffer.from([1, 2, 3])] })
      const [bytes] = decodeValue(encoded).list
      encoded.fill(0)
      assert.deepEqual(bytes, Uint8Array.of(1, 2, 3))
      assert.equal(bytes.buffer.byteLength, 3)
    }
    assert.equal(carried(Uint8Array.of(1)).buffer.byteLength, 1)
  })

  it('are not changed by later encodings', () => {
    const encodings = Array.from({ length: 300 }, (_, index) => encodeValue(String(index).repeat(200)))
    encodings.forEach((bytes, index) => assert.equal(decodeValue(bytes), String(index).repeat(200)))
  })
})

describe('a refused value', () => {
  it('is named by its path and type', () => {
    class Invoice {
      total = 1
    }
    const kinds = { Date: new Date(0), Map: new Map(), Invoice: new Invoice(), Float32Array: new Float32Array(1) }
    for (const [kind, when] of Object.entries({ ...kinds, function: () => {}, symbol: Symbol('s') })) {
      const refusal = refusalOf({ items: [0, 1, { 'odd key': { when } }] })
      assert.ok(refusal.describe('input').startsWith(`input.items[2]["odd key"].when is of type ${kind},`))
      assert.equal(refusal.tooLarge, false)
    }
  })

  it('may be one byte over the payload limit', () => {
    const room = limits.payloadBytes - 5
    for (const ofLength of [(length) => new Uint8Array(length), (length) => 'x'.repeat(length)]) {
      assert.equal(carried(ofLength(room)).length, room)
      assert.match(refusalOf(ofLength(room + 1)).describe('input'), /^input is over the payload limit of 16 MiB/)
    }
    assert.ok(refusalOf('€'.repeat(limits.payloadBytes / 2)).tooLarge)
  })

  it('may be one level too deep, or circular', () => {
    for (const wrap of [(inner) => [inner], (inner) => ({ inner })]) {
      for (const core of [1, '\ud800']) {
        assertArrives(nested(limits.nesting, wrap, core))
        assert.match(refusalOf(nested(limits.nesting + 1, wrap, core)).describe('input'), /limit of 128 levels/)
      }
    }
    const circle = {}
    circle.self = circle
    assert.match(refusalOf(circle).describe('input'), /^input is circular/)
  })

  it('is read no further than the limit, however vast', () => {
    const MiB = 2 ** 20
    for (const part of ['x'.repeat(MiB), new Uint8Array(MiB), 1n << BigInt(8 * MiB)]) {
      let reads = 0
      const counted = {
        get part() {
          assert.ok(++reads <= 16, 'read past the limit')
          return part
        }
      }
      assert.ok(refusalOf(nested(100, (inner) => [inner, inner], counted)).tooLarge)
    }
    assert.ok(refusalOf(Object.assign([], { length: 2 ** 32 - 1 })).tooLarge)
  })
})

describe('fingerprints', () => {
  function withKeysReversed(value) {
    if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value
    if (Array.isArray(value)) return value.map(withKeysReversed)
    const entries = Object.entries(value).map(([key, item]) => [key, withKeysReversed(item)])
    return Object.fromEntries(entries.toReversed())
  }

  it('ignore the order of keys, and survive the journey', () => {
    holds([values], (value) => assert.equal(fingerprintOf(carried(withKeysReversed(value))), fingerprintOf(value)))
  })

  it('differ for different values', () => {
    const alike = [0, -0, 0n, '0', '', null, undefined, false, [], {}, [[]], [4], [0, []], new Uint8Array(0), [1, 2]]
    alike.push([2, 1], { a: 1 }, [['a', 1]], { a: undefined }, '\ud800', '\ud801', '\ufffd', 1n, -1n)
    assert.equal(new Set(alike.map(fingerprintOf)).size, alike.length)
    holds([values, fc.nat()], (value, extra) => assert.notEqual(fingerprintOf([value]), fingerprintOf([value, extra])))
  })
})
