/** LevelDB's table format (its doc/table_format.md). The binding reads tables without looking at their checksums. */
import { createRequire } from 'node:module'
import crc32c from 'crc-32/crc32c.js'
import { masked } from './log-file.ts'

const snappy: { uncompress(bytes: Buffer): Buffer } = createRequire(import.meta.url)('snappyjs')

const FOOTER_BYTES = 48
const MAGIC = 0xdb47_7524_8b80_fb57n
const SNAPPY = 1

interface Block {
  start: number
  end: number
}

class Cursor {
  at: number
  private readonly bytes: Buffer

  constructor(bytes: Buffer, at: number) {
    this.bytes = bytes
    this.at = at
  }

  varint(): number {
    let number = 0
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.bytes.readUInt8(this.at++)
      number += (byte & 0x7f) * scale
    }
    return number
  }

  block(): Block {
    const start = this.varint()
    return { start, end: start + this.varint() }
  }
}

/** A table with no footer is one that a crash left unfinished. If it is needed after all, LevelDB says so itself. */
export function isTableDamaged(bytes: Buffer): boolean {
  if (bytes.length < FOOTER_BYTES || bytes.readBigUInt64LE(bytes.length - 8) !== MAGIC) return false
  // Each block is followed by its kind of compression, and a checksum of both.
  const isSound = ({ start, end }: Block) =>
    masked(crc32c.buf(bytes.subarray(start, end + 1))) === bytes.readUInt32LE(end + 1)
  try {
    const footer = new Cursor(bytes, bytes.length - FOOTER_BYTES)
    return ![footer.block(), footer.block()].every((index) => isSound(index) && blocksIn(bytes, index).every(isSound))
  } catch {
    // The footer points outside the file.
    return true
  }
}

/** Both indexes are blocks whose values locate other blocks: the filters, and the data. */
function blocksIn(table: Buffer, { start, end }: Block): Block[] {
  const index = table[end] === SNAPPY ? snappy.uncompress(table.subarray(start, end)) : table.subarray(start, end)
  const entriesEnd = index.length - 4 * (index.readUInt32LE(index.length - 4) + 1)
  const blocks: Block[] = []
  for (const cursor = new Cursor(index, 0); cursor.at < entriesEnd;) {
    // How much of the key is shared, how much follows, and the length of the value.
    const [, keyBytes] = [cursor.varint(), cursor.varint(), cursor.varint()]
    cursor.at += keyBytes
    blocks.push(cursor.block())
  }
  return blocks
}
