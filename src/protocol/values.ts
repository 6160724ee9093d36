/** Inputs and results as bytes. A value either arrives as it was sent or is refused here. */
import { asBuffer, digestOf, pack, unpack } from './codec.ts'
import { inMiB, limits } from './limits.ts'

export class UncarriableValue extends Error {
  readonly tooLarge: boolean
  readonly path: Array<string | number> = []

  constructor(message: string, tooLarge = false) {
    super(message)
    this.tooLarge = tooLarge
  }

  /** For example, `input.items[2].when is a Date, …`. */
  describe(root: string): string {
    return `${this.tooLarge ? root : pathText(root, this.path)} ${this.message}`
  }
}

export function pathText(root: string, path: readonly PropertyKey[]): string {
  const step = (key: PropertyKey) =>
    typeof key === 'string' && /^[\p{L}_$][\p{L}\p{N}_$]{0,63}$/u.test(key)
      ? `.${key}`
      : `[${typeof key === 'string' ? JSON.stringify(key.slice(0, 64)) : String(key)}]`
  return root + path.map(step).join('')
}

const overLimit = () =>
  new UncarriableValue(
    `is over the payload limit of ${inMiB(limits.payloadBytes)}. Send it in parts, or by reference`,
    true
  )

const INT64_LIMIT = 2n ** 63n

/** One pass over a value, which refuses what cannot be carried. It stops at the limits, however large the value. */
class Survey {
  leastBytes = 0
  /** The value holds something that the MessagePack library would silently alter. */
  needsEscaping = false
  hasBytes = false

  visit(value: unknown, depth: number): void {
    if (typeof value === 'string') this.visitText(value)
    else if (typeof value === 'number') this.needsEscaping ||= value === 0 && 1 / value < 0
    else if (typeof value === 'object') {
      if (value !== null) this.visitObject(value, depth)
    } else if (typeof value === 'bigint') this.visitBigInt(value)
    else if (typeof value === 'function' || typeof value === 'symbol') throw unsupported(typeof value)
    if (++this.leastBytes > limits.payloadBytes) throw overLimit()
  }

  private visitText(text: string): void {
    this.leastBytes += text.length
    if (this.leastBytes <= limits.payloadBytes) this.needsEscaping ||= !isPlainText(text)
  }

  private visitBigInt(value: bigint): void {
    if (value >= -INT64_LIMIT && value < INT64_LIMIT) return
    this.needsEscaping = true
    this.leastBytes += value.toString(16).length
  }

  private visitObject(value: object, depth: number): void {
    if (value instanceof Uint8Array) {
      this.hasBytes = true
      this.leastBytes += value.length
      return
    }
    if (depth >= limits.nesting) {
      throw new UncarriableValue(`is circular, or nested deeper than the limit of ${limits.nesting} levels`, true)
    }
    let key: string | number = 0
    const isArray = Array.isArray(value)
    if (!isArray && !isPlainObject(value)) throw unsupported(Object.getPrototypeOf(value)?.constructor?.name || 'class')
    try {
      if (isArray) for (; key < value.length; key++) this.visit(value[key], depth + 1)
      else {
        for (key in value) {
          this.needsEscaping ||= key === '__proto__' || key === 'constructor' || key === 'hasOwnProperty'
          this.visitText(key)
          this.visit((value as Record<string, unknown>)[key], depth + 1)
        }
      }
    } catch (error) {
      if (error instanceof UncarriableValue) error.path.unshift(key)
      throw error
    }
  }
}

/** UTF-8 has no lone surrogates, and without its optional native part the library drops a leading byte-order mark. */
function isPlainText(text: string): boolean {
  return text.isWellFormed() && !text.startsWith('\ufeff')
}

function isPlainObject(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value)
  // The last test admits plain objects of another realm, such as a test runner's sandbox.
  return prototype === Object.prototype || prototype === null || Object.hasOwn(prototype as object, 'isPrototypeOf')
}

function unsupported(kind: string): UncarriableValue {
  return new UncarriableValue(`is of type ${kind}, which cannot be sent. Use JSON values, bigint or Uint8Array`)
}

/** MessagePack never uses this byte, so it can mark the escaped form, in which every array begins with a tag. */
const ESCAPED = 0xc1
const [ARRAY, OBJECT, UTF16, BIGINT, NEGATIVE_ZERO] = [0, 1, 2, 3, 4]

function escape(value: unknown, sortKeys: boolean): unknown {
  if (typeof value === 'string') return isPlainText(value) ? value : [UTF16, Buffer.from(value, 'utf16le')]
  if (typeof value === 'bigint') return [BIGINT, value < 0n, (value < 0n ? -value : value).toString(16)]
  if (Object.is(value, -0)) return [NEGATIVE_ZERO]
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value
  if (Array.isArray(value)) return [ARRAY, Array.from(value, (item) => escape(item, sortKeys))]
  const entries = Object.entries(value)
  if (sortKeys) entries.sort(([a], [b]) => (a < b ? -1 : 1))
  return [OBJECT, entries.map(([key, item]) => [escape(key, sortKeys), escape(item, sortKeys)])]
}

function unescape(value: unknown): unknown {
  if (!Array.isArray(value)) return value
  const [tag, first, second]: unknown[] = value
  if (tag === ARRAY && Array.isArray(first)) return first.map(unescape)
  if (tag === OBJECT && Array.isArray(first)) return Object.fromEntries(first.map(unescapeEntry))
  if (tag === UTF16 && first instanceof Uint8Array) return asBuffer(first).toString('utf16le')
  if (tag === BIGINT && typeof second === 'string') return first ? -BigInt(`0x${second}`) : BigInt(`0x${second}`)
  if (tag === NEGATIVE_ZERO) return -0
  throw new Error('unknown escape')
}

function unescapeEntry(entry: unknown[]): [string, unknown] {
  const [key, item] = entry.map(unescape)
  // Turning a huge bigint into a key would take seconds.
  if (typeof key !== 'string') throw new Error('a key is not text')
  return [key, item]
}

/** Decoded bytes are views of a network buffer that holds other calls' data too. */
function withOwnBytes(value: unknown): unknown {
  if (value instanceof Uint8Array) return new Uint8Array(value)
  if (typeof value === 'object' && value !== null) {
    const container = value as Record<string | number, unknown>
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      if (typeof container[key] === 'object') container[key] = withOwnBytes(container[key])
    }
  }
  return value
}

/** Throws `UncarriableValue`. */
export function checkValue(value: unknown): Survey {
  const survey = new Survey()
  survey.visit(value, 0)
  return survey
}

/** Throws `UncarriableValue`. */
export function encodeValue(value: unknown): Uint8Array {
  const bytes = checkValue(value).needsEscaping ? pack(escape(value, false), 1).fill(ESCAPED, 0, 1) : pack(value)
  if (bytes.length > limits.payloadBytes) throw overLimit()
  return bytes
}

/** Throws on bytes that no sound peer would send. */
export function decodeValue(bytes: Uint8Array): unknown {
  const value = bytes[0] === ESCAPED ? unescape(unpack(bytes.subarray(1))) : unpack(bytes)
  return checkValue(value).hasBytes ? withOwnBytes(value) : value
}

/** The same for equal values, whatever the order of their keys. Takes a value that `encodeValue` has accepted. */
export function fingerprintOf(value: unknown): string {
  return digestOf(pack(escape(value, true)))
}
