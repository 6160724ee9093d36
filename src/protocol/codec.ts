import { createHash } from 'node:crypto'
import { Packr, RESERVE_START_SPACE, Unpackr } from 'msgpackr'

// Plain MessagePack: no shared structures or references, so each message stands alone.
const options = { useRecords: false, variableMapSize: true, structuredClone: false, useToJSON: false }
const packr = new Packr(options)
let unpackr = new Unpackr(options)

const SLAB_BYTES = 64 * 1024
const LARGEST_SLAB_KEPT = 4 * 1024 * 1024
packr.useBuffer(Buffer.allocUnsafeSlow(SLAB_BYTES))

/** `headroom` bytes are left free at the start, for the caller to fill. */
export function pack(value: unknown, headroom = 0): Buffer {
  const bytes = packr.pack(value, headroom === 0 ? undefined : RESERVE_START_SPACE | headroom)
  // The packer sizes each new slab like its last, so one huge value would make all later ones huge.
  if (bytes.buffer.byteLength > LARGEST_SLAB_KEPT) packr.useBuffer(Buffer.allocUnsafeSlow(SLAB_BYTES))
  return bytes
}

/** Throws on bytes that are not MessagePack. Byte strings in the result are views of `bytes`. */
export function unpack(bytes: Uint8Array): unknown {
  try {
    return unpackr.unpack(asBuffer(bytes))
  } catch (error) {
    // Nothing that a broken message left in the decoder may colour the next one.
    unpackr = new Unpackr(options)
    throw error
  }
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

export function sha256(data: Uint8Array | string): Buffer {
  return createHash('sha256').update(data).digest()
}

/** A 128-bit digest, as text that is safe in store keys and file names. */
export function digestOf(data: Uint8Array | string): string {
  return sha256(data).toString('hex', 0, 16)
}
