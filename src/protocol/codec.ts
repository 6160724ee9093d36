import { hash } from 'node:crypto'
import { Packr, RESERVE_START_SPACE, RESET_BUFFER_MODE, Unpackr } from 'msgpackr'
import { limits } from './limits.ts'

// Plain MessagePack: no shared structures or references, so each message stands alone.
const options = { useRecords: false, variableMapSize: true, structuredClone: false, useToJSON: false }
const packr = new Packr(options)
const unpackr = new Unpackr(options)

/**
 * A view of the packer's own buffer, good until anything else is packed. `headroom` bytes are left free at the start, for
 * the caller to fill. The packer keeps its buffer however large it has grown: only the part that was written takes
 * memory, and writing to fresh memory is several times slower than a copy.
 */
export function packBriefly(value: unknown, headroom = 0): Buffer {
  return packr.pack(value, RESET_BUFFER_MODE | RESERVE_START_SPACE | headroom)
}

export function pack(value: unknown, headroom = 0): Buffer {
  return copyOf(packBriefly(value, headroom))
}

export function copyOf(bytes: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafe(bytes.length)
  copy.set(bytes)
  return copy
}

/** Throws on bytes that are not plain MessagePack. Byte strings in the result are views of `bytes`. */
export function unpack(bytes: Uint8Array): unknown {
  const buffer = asBuffer(bytes)
  if (skipItems(buffer, 0, 1, 0) !== buffer.length) throw new Error('the message is cut short or runs on')
  return unpackr.unpack(buffer)
}

/** An escaped value takes three levels for each of its own, and a frame adds a few. */
const MAX_DEPTH = 4 * limits.nesting
/** The one extension that `pack` writes for a carriable value. */
const UNDEFINED = 0xd4_00_00

/**
 * Returns where `count` items end, without building them. The library's extensions cannot be turned off for one decoder,
 * and with them each four bytes can cost an Error and its stack, so only what passes here reaches the library.
 */
function skipItems(bytes: Buffer, start: number, count: number, depth: number): number {
  if (depth > MAX_DEPTH) throw new Error('the message is nested too deeply')
  let at = start
  for (let left = count; left > 0; left--) {
    if (at >= bytes.length) return Infinity
    const token = bytes[at++]!
    if (token < 0x80 || token >= 0xe0) continue // a small integer
    if (token < 0x90) at = skipItems(bytes, at, 2 * (token - 0x80), depth + 1)
    else if (token < 0xa0) at = skipItems(bytes, at, token - 0x90, depth + 1)
    else if (token < 0xc0) at += token - 0xa0
    else at = skipTyped(bytes, at, token, depth)
  }
  return at
}

function skipTyped(bytes: Buffer, at: number, token: number, depth: number): number {
  switch (token) {
    case 0xc0: // nil, false, true
    case 0xc2:
    case 0xc3:
      return at
    case 0xc4: // bytes and text, by the size of their length
    case 0xd9:
      return at + 1 + bytes.readUInt8(at)
    case 0xc5:
    case 0xda:
      return at + 2 + bytes.readUInt16BE(at)
    case 0xc6:
    case 0xdb:
      return at + 4 + bytes.readUInt32BE(at)
    case 0xdc: // arrays
      return skipItems(bytes, at + 2, bytes.readUInt16BE(at), depth + 1)
    case 0xdd:
      return skipItems(bytes, at + 4, bytes.readUInt32BE(at), depth + 1)
    case 0xde: // maps
      return skipItems(bytes, at + 2, 2 * bytes.readUInt16BE(at), depth + 1)
    case 0xdf:
      return skipItems(bytes, at + 4, 2 * bytes.readUInt32BE(at), depth + 1)
    default:
      // A number, whose two low bits give its width.
      if (token >= 0xca && token <= 0xd3) return at + (1 << (token & 3))
      if (bytes.readUIntBE(at - 1, 3) === UNDEFINED) return at + 2
      throw new Error('the message uses a MessagePack extension')
  }
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

export function sha256(data: Uint8Array | string): Buffer {
  return hash('sha256', data, 'buffer')
}

/** A 128-bit digest, as text that is safe in store keys and file names. */
export function digestOf(data: Uint8Array | string): string {
  return hash('sha256', data).slice(0, 32)
}
