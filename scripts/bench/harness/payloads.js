// Contents are random, so that no system gains by compressing or caching them.
import { randomBytes, randomInt } from 'node:crypto'

/** Just under the limit on a value, once encoded. */
export const LARGEST = 16 * 2 ** 20 - 64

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

/** Every reply is compared whole. `isDeepStrictEqual` would cost more than sending it. */
export function matches(reply, input) {
  if (typeof input !== 'object' || input === null) return reply === input
  if (typeof reply !== 'object' || reply === null) return false
  if (input instanceof Uint8Array) return Buffer.compare(reply, input) === 0
  if (Array.isArray(input)) return reply.length === input.length && input.every((item, at) => matches(reply[at], item))
  for (const key in input) if (!matches(reply[key], input[key])) return false
  return true
}

/** The one reply that all of `count` providers gave. */
export function sameFromAll(replies, count) {
  const alike = replies.filter((reply) => matches(reply, replies[0])).length
  if (alike !== count) throw new Error(`${alike} of ${count} providers gave the same reply`)
  return replies[0]
}
