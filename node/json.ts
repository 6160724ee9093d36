/**
 * JSON for every value that a call carries: large integers as they are, and bytes as `{"$bytes": "<base64>"}`.
 * The built-in parser does the work, and a large integer passes through it as text, marked with `BIG`.
 */
import { randomUUID } from 'node:crypto'
import { parse } from 'lossless-json'

/** Twice what a value may have, which leaves room for any envelope. The library names the exact limit. */
const MAX_DEPTH = 256
/** Reading an integer takes more than linear time. */
const MAX_DIGITS = 10_000
/** The parser that can place a fault is slow. */
const MAX_EXPLAINED_LENGTH = 2 ** 20
/** No text can hold it by design or by chance. */
const BIG = randomUUID()
const BIG_STRING = new RegExp(`"${BIG}(-?\\d+)"`, 'g')
const NUMBER = /(-?\d+)(\.\d+)?([eE][+-]?\d+)?/y
/** Nearly every number. It cannot be a large integer, so it is passed over without being taken apart. */
const SHORT_NUMBER = /-?\d{1,15}(?!\d)(?:\.\d+)?(?:[eE][+-]?\d+)?/y
const [QUOTE, BACKSLASH, COLON, MINUS, ZERO, NINE, ...BRACKETS] = Array.from('"\\:-09[]{}', (mark) =>
  mark.charCodeAt(0)
)
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = BRACKETS

export class OverLimit extends SyntaxError {}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let before = end - 1
    while (text.charCodeAt(before) === BACKSLASH) before--
    if ((end - before) % 2 === 1) return end
  }
  return text.length
}

/** Checks the limits, wraps the large integers, and counts the keys. It leaves the syntax to the parser. */
function prepare(text: string): { wrapped: string; keys: number } {
  let [wrapped, copied, depth, keys] = ['', 0, 0, 0]
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at)
    if (code === QUOTE) at = endOfString(text, at)
    else if (code === COLON) keys++
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--
    else if (code === OPEN_ARRAY || code === OPEN_OBJECT) {
      if (++depth > MAX_DEPTH) throw new OverLimit('It is nested too deeply')
    } else if (code === MINUS || (code >= ZERO! && code <= NINE!)) {
      SHORT_NUMBER.lastIndex = NUMBER.lastIndex = at
      if (SHORT_NUMBER.test(text)) {
        at = SHORT_NUMBER.lastIndex - 1
        continue
      }
      const [number = '-', whole = '', fraction = '', exponent] = NUMBER.exec(text) ?? []
      if (whole.length > MAX_DIGITS) throw new OverLimit(`A number has over ${MAX_DIGITS} digits`)
      const isBig = !exponent && /^-?[1-9]/.test(whole) && !/[1-9]/.test(fraction)
      if (isBig && !Number.isSafeInteger(Number(whole))) {
        wrapped += `${text.slice(copied, at)}{"${BIG}":"${whole}"}`
        copied = at + number.length
      }
      at += number.length - 1
    }
  }
  return { wrapped: wrapped + text.slice(copied), keys }
}

function bytesFrom(text: unknown): Uint8Array {
  const bytes = Buffer.from(typeof text === 'string' ? text : '', 'base64')
  // The decoder skips what it cannot read, so only the way back shows that all of it was base64.
  if (bytes.toString('base64') === text) return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length)
  throw new SyntaxError('"$bytes" must be a string of padded base64, as in {"$bytes": "aGk="}')
}

function revive(value: any, seen: { keys: number }): unknown {
  if (value === Infinity || value === -Infinity) throw new SyntaxError('A number is out of range')
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) value[at] = revive(value[at], seen)
    return value
  }
  const keys = Object.keys(value)
  if (keys[0] === BIG) return BigInt(value[BIG])
  seen.keys += keys.length
  if (keys.length === 1 && keys[0] === '$bytes') return bytesFrom(value.$bytes)
  for (const key of keys) value[key] = revive(value[key], seen)
  return value
}

function explained(text: string, otherwise: string): SyntaxError {
  try {
    if (text.length <= MAX_EXPLAINED_LENGTH) parse(text)
    return new SyntaxError(otherwise)
  } catch (cause) {
    const message = (cause as Error).message.replace(/at position (\d+)$/, (_match, offset: string) => {
      const lines = text.slice(0, Number(offset)).split('\n')
      return `at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`
    })
    return new SyntaxError(message, { cause })
  }
}

/** Throws a `SyntaxError` that says what is wrong, and where. */
export function parseJson(text: string): unknown {
  const { wrapped, keys } = prepare(text)
  let parsed: unknown
  try {
    parsed = JSON.parse(wrapped)
  } catch (error) {
    // The message quotes the text, and must not give `BIG` away.
    throw explained(text, wrapped === text ? (error as Error).message : 'Its syntax is wrong')
  }
  const seen = { keys: 0 }
  const value = revive(parsed, seen)
  if (seen.keys !== keys) throw explained(text, 'An object has the same key twice')
  return value
}

/** What the text says as JSON, or else the text itself. Any other value stays as it is. */
export function jsonOrText(given: unknown): unknown {
  try {
    return typeof given === 'string' ? parseJson(given) : given
  } catch {
    return given
  }
}

function isPlain(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return typeof value !== 'bigint'
  return !(value instanceof Uint8Array) && (Array.isArray(value) ? value : Object.values(value)).every(isPlain)
}

/** It looks in the holder, since a `Buffer` has been through its `toJSON` by now. */
function replace(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key]
  if (original instanceof Uint8Array)
    return { $bytes: Buffer.from(original.buffer, original.byteOffset, original.length).toString('base64') }
  return typeof value === 'bigint' ? BIG + value : value
}

/** JSON has no `undefined`, so a handler that returns nothing gives `null`. */
export function formatJson(value: unknown, indent: number): string {
  if (isPlain(value)) return JSON.stringify(value, undefined, indent) ?? 'null'
  return JSON.stringify(value, replace, indent).replaceAll(BIG_STRING, '$1')
}

export function jsonLines(value: unknown): string[] {
  return formatJson(value, 2).split('\n')
}
