/**
 * A batch as the log holds it: the length of its keys, all its keys as one text, and for each change the lengths of
 * its key and value, and the value. One text is several times quicker to write than many.
 */
import type { Change } from '../protocol/ports.ts'

const LENGTH_BYTES = 4
const DELETED = -1

export function encodeChanges(changes: readonly Change[]): Buffer {
  let keys = ''
  let size = LENGTH_BYTES
  for (const [key, value] of changes) {
    keys += key
    size += 2 * LENGTH_BYTES + (value?.length ?? 0)
  }
  const keyBytes = Buffer.byteLength(keys)
  const bytes = Buffer.allocUnsafe(size + keyBytes)
  let at = bytes.writeInt32LE(keyBytes) + bytes.write(keys, LENGTH_BYTES)
  for (const [key, value] of changes) {
    at = bytes.writeInt32LE(value?.length ?? DELETED, bytes.writeInt32LE(key.length, at))
    if (value) bytes.set(value, at)
    at += value?.length ?? 0
  }
  return bytes
}

export function* decodeChanges(bytes: Buffer): Generator<Change> {
  let at = LENGTH_BYTES + bytes.readInt32LE()
  const keys = bytes.toString('utf8', LENGTH_BYTES, at)
  for (let keyAt = 0; at < bytes.length;) {
    const key = keys.slice(keyAt, (keyAt += bytes.readInt32LE(at)))
    const length = bytes.readInt32LE(at + LENGTH_BYTES)
    at += 2 * LENGTH_BYTES
    yield [key, length === DELETED ? undefined : bytes.subarray(at, (at += length))]
  }
}
