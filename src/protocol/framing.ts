/** Messages on a channel: a 32-bit length, then MessagePack. */
import { asBuffer, pack, unpack } from './codec.ts'
import { limits } from './limits.ts'

const PREFIX_BYTES = 4

export function frameMessage(message: unknown): Uint8Array {
  const bytes = pack(message, PREFIX_BYTES)
  bytes.writeUInt32BE(bytes.length - PREFIX_BYTES)
  return bytes
}

export class MessageReader {
  private chunks: Uint8Array[] = []
  private buffered = 0
  private needed = PREFIX_BYTES

  /** Returns the messages that `chunk` completes. After a throw the stream is beyond repair. */
  read(chunk: Uint8Array): unknown[] {
    const messages: unknown[] = []
    this.buffered += chunk.length
    if (this.buffered < this.needed) {
      this.chunks.push(chunk)
      return messages
    }
    const bytes = this.chunks.length === 0 ? asBuffer(chunk) : Buffer.concat([...this.chunks, chunk], this.buffered)
    let start = 0
    for (;;) {
      this.needed = PREFIX_BYTES
      if (bytes.length - start < this.needed) break
      this.needed += bytes.readUInt32BE(start)
      if (this.needed > limits.messageBytes) throw new Error(`a message of ${this.needed} bytes is over the limit`)
      if (bytes.length - start < this.needed) break
      messages.push(unpack(bytes.subarray(start + PREFIX_BYTES, start + this.needed)))
      start += this.needed
    }
    this.buffered = bytes.length - start
    this.chunks = this.buffered === 0 ? [] : [bytes.subarray(start)]
    return messages
  }
}
