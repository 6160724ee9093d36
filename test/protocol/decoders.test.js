import assert from 'node:assert/strict'
import fc from 'fast-check'
import { Packr } from 'msgpackr'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { frameMessage, MessageReader } from '../../dist/src/protocol/framing.js'
import { limits } from '../../dist/src/protocol/limits.js'
import { decodeValue, encodeValue } from '../../dist/src/protocol/values.js'
import { holds, junk, mutated, values } from './arbitraries.js'

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex')

/** Nothing if the bytes are refused, and otherwise the result in a list. */
function tryDecoding(decode, bytes) {
  try {
    return [decode(bytes)]
  } catch (error) {
    assert.ok(error instanceof Error)
    return []
  }
}

/** 0x40 to 0x7f are the bytes that a leftover record definition would capture. */
const bystander = { name: 'ada', naïve: [0x40, 0x41, 0x7f], text: 'é'.repeat(40) }
const assertUncoloured = () => assert.deepEqual(unpack(pack(bystander)), bystander)

describe('decoding a value', () => {
  it('gives an error or a value that could be sent, and leaves no mark on the next', () => {
    const check = (bytes) => {
      for (const value of tryDecoding(decodeValue, bytes)) assert.deepEqual(decodeValue(encodeValue(value)), value)
      assertUncoloured()
    }
    holds([fc.oneof(junk, mutated(values.map(encodeValue)))], check, 4000)
  })

  it('refuses every value that is cut short or runs on', () => {
    holds([values, fc.nat()], (value, cut) => {
      const bytes = encodeValue(value)
      assert.throws(() => decodeValue(bytes.subarray(0, cut % bytes.length)))
      assert.throws(() => decodeValue(Buffer.concat([bytes, hex('00')])))
    })
  })

  it('refuses lengths that the bytes do not back', () => {
    const bombs = [
      'dd ffffffff',
      'df ffffffff',
      'db ffffffff',
      'c6 ffffffff',
      'c9 ffffffff 42',
      'dc ffff'.repeat(20_000)
    ]
    for (const bomb of bombs) assert.throws(() => decodeValue(hex(bomb)))
  })

  it('refuses escapes that no sender makes', () => {
    const objectWithKey = (key) => [1, [[key, 1]]]
    for (const escaped of [[9], [0, 1], [1, [1]], [3, false, 'xyz'], objectWithKey([3, false, 'ff'])]) {
      assert.throws(() => decodeValue(Buffer.concat([hex('c1'), pack(escaped)])))
    }
  })
})

describe('unpacking', () => {
  it("refuses the MessagePack library's extensions, which build costly objects from a few bytes", () => {
    const shared = {}
    const extended = [
      [{ useRecords: true }, [{ a: 1 }, { a: 2 }]],
      [{ useRecords: false, structuredClone: true }, [shared, shared]],
      [{ useRecords: false, bundleStrings: true }, ['bundled text']],
      ...[new Error('x'), /x/, new Set([1]), new Date(0), new Float32Array(1), 2n ** 80n].map((value) => [
        { useRecords: false, moreTypes: true },
        value
      ])
    ]
    for (const [options, value] of extended) {
      assert.throws(() => unpack(new Packr(options).pack(value)))
      assertUncoloured()
    }
    assert.throws(() => unpack(hex('91 c1')))
  })

  it('refuses deep nesting by its own limit', () => {
    assert.throws(() => unpack(hex('91'.repeat(1000) + '00')), /nested/)
    assert.throws(() => unpack(hex('81a0'.repeat(200_000) + '00')), /nested/)
  })
})

describe('MessageReader', () => {
  const messages = fc.array(fc.array(fc.oneof(fc.integer(), fc.string({ size: 'medium' }))), { maxLength: 6 })
  const streamOf = (list) => Buffer.concat(list.map(frameMessage))

  function readInChunks(stream, sizes) {
    const reader = new MessageReader()
    const read = []
    let start = 0
    for (const size of [...sizes, stream.length]) read.push(...reader.read(stream.subarray(start, (start += size))))
    return read
  }

  it('gives the same messages however the stream is cut', () => {
    holds([messages, fc.array(fc.nat(12), { maxLength: 60, size: 'max' })], (list, sizes) => {
      assert.deepEqual(readInChunks(streamOf(list), sizes), list)
    })
  })

  it('keeps no view of a chunk, wherever it ends', () => {
    holds([messages, fc.array(fc.nat(12), { maxLength: 60, size: 'max' })], (list, sizes) => {
      const stream = streamOf(list)
      const reader = new MessageReader()
      let start = 0
      const read = [...sizes, stream.length].flatMap((size) => {
        const chunk = stream.subarray(start, (start += size))
        const completed = reader.read(chunk)
        chunk.fill(0xff)
        return completed
      })
      assert.deepEqual(read, list)
    })
  })

  it('takes a message at the limit, and refuses a longer one from its prefix alone', () => {
    const ofSize = (bytes) => frameMessage(new Uint8Array(bytes - 9))
    assert.equal(ofSize(limits.messageBytes).length, limits.messageBytes)
    assert.equal(readInChunks(ofSize(limits.messageBytes), [3, 1000]).length, 1)
    assert.throws(() => new MessageReader().read(ofSize(limits.messageBytes + 1).subarray(0, 4)), /over the limit/)
  })

  it('survives junk, which leaves no mark on other streams', () => {
    const framedJunk = junk.map((bytes) => Buffer.concat([Buffer.of(0, 0, 0, bytes.length), bytes]))
    const check = (stream, sizes) => {
      tryDecoding((bytes) => readInChunks(bytes, sizes), stream)
      assertUncoloured()
    }
    holds([fc.oneof(junk, framedJunk, mutated(messages.map(streamOf))), fc.array(fc.nat(12))], check, 1500)
  })
})
