// Contents are random, so that no system gains by compressing or caching them.
import { randomBytes, randomInt } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'

const DEEP_CHECK_EVERY = 64

const list = (length, make) => Array.from({ length }, (_, index) => make(index))
const ascii = (length) => randomBytes(length).toString('base64url').slice(0, length)
const nested = (depth) => ({ depth, name: ascii(8), child: depth > 1 ? nested(depth - 1) : null })

export const payloads = {
  text: (bytes) => ({ text: ascii(bytes) }),
  // Each of these characters takes three bytes in UTF-8.
  chinese: (bytes) => ({ text: list(bytes / 3, () => String.fromCodePoint(randomInt(0x4e00, 0x9fa6))).join('') }),
  bytes: (bytes) => new Uint8Array(randomBytes(bytes)),
  deep: nested,
  numbers: (count) => ({ values: list(count, Math.random) }),
  objects: (count) => ({
    rows: list(count, (id) => ({ id, name: ascii(12), score: Math.random(), done: id % 2 > 0 }))
  })
}

/** Text and bytes are compared in every reply. Structures are sampled: comparing one costs more than sending it. */
export function matches(reply, input, turn) {
  if (input instanceof Uint8Array) return Buffer.compare(reply, input) === 0
  if ('text' in input) return reply?.text === input.text
  return turn % DEEP_CHECK_EVERY > 0 || isDeepStrictEqual(reply, input)
}
