/** LevelDB's log format (its doc/log_format.md), which both its write-ahead logs and its manifests use. */
import crc32c from 'crc-32/crc32c.js'

const BLOCK_BYTES = 32 * 1024
/** A checksum (4 bytes), a length (2) and a type (1). The checksum covers the type and the payload. */
const HEADER_BYTES = 7
const [WHOLE, FIRST] = [1, 2]

export interface LogFile {
  /** Each record's payload, cut at the end of the block that it begins in. */
  records: Buffer[]
  /** Where the file stops making sense, unless a crash explains that. */
  damagedAt?: number
}

export function readLogFile(bytes: Buffer): LogFile {
  const records: Buffer[] = []
  for (let start = 0; start + HEADER_BYTES <= bytes.length;) {
    const end = endOf(bytes, start)
    if (!isSound(bytes, start)) return isTornTail(bytes, start) ? { records } : { records, damagedAt: start }
    const type = bytes[start + HEADER_BYTES - 1]
    if (type === WHOLE || type === FIRST) records.push(bytes.subarray(start + HEADER_BYTES, end))
    start = afterPadding(end)
  }
  return { records }
}

const endOf = (bytes: Buffer, start: number) => start + HEADER_BYTES + bytes.readUInt16LE(start + 4)
const blockEnd = (offset: number) => offset - (offset % BLOCK_BYTES) + BLOCK_BYTES
const afterPadding = (offset: number) => (blockEnd(offset) - offset < HEADER_BYTES ? blockEnd(offset) : offset)
/** LevelDB stores a checksum rotated and offset. */
export const masked = (crc: number) => (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0

function isSound(bytes: Buffer, start: number): boolean {
  if (start + HEADER_BYTES > bytes.length || endOf(bytes, start) > bytes.length) return false
  return masked(crc32c.buf(bytes.subarray(start + HEADER_BYTES - 1, endOf(bytes, start)))) === bytes.readUInt32LE(start)
}

/** A crash leaves the last record cut short, or ending in zeros that the file system had yet to fill. */
function isTornTail(bytes: Buffer, start: number): boolean {
  const end = endOf(bytes, start)
  const written = bytes.findLastIndex((byte) => byte !== 0) + 1
  return end > written && end <= blockEnd(start) && !hasWrongLength(bytes, start)
}

/** A length that has grown makes a record look cut short, but its checksum still fits the true one. */
function hasWrongLength(bytes: Buffer, start: number): boolean {
  const last = Math.min(bytes.length, blockEnd(start))
  for (let end = start + HEADER_BYTES, crc = 0; end <= last; end++) {
    crc = crc32c.buf(bytes.subarray(end - 1, end), crc)
    if (masked(crc) !== bytes.readUInt32LE(start)) continue
    if (end === bytes.length || isSound(bytes, afterPadding(end))) return true
  }
  return false
}
