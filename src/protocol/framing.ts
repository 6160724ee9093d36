/** Messages on a channel: a 32-bit length, then MessagePack. */
import { asBuffer, copyOf, packBriefly, unpack } from './codec.ts'
import { limits } from './limits.ts'

const PREFIX_BYTES = 4

/** Good until anything else is packed, which is long enough to send it. */
export function frameBriefly(message: unknown): Uint8Array {
  const bytes = packBriefly(message, PREFIX_BYTES)
  bytes.writeUInt32BE(bytes.length - PREFIX_BYTES)
  return bytes
}

export function frameMessage(message: unknown): Uint8Array {
  return copyOf(frameBriefly(message))
}

export class MessageReader {
  /** The start of a length, or else the message, that the last chunk left unfinished. */
  private stub: Buffer | undefined
  private partial: Buffer | undefined
  private filled = 0

  /** Returns the messages that `chunk` completes, which alone may hold views of it. A throw is beyond repair. */
  read(chunk: Uint8Array): unknown[] {
    const messages: unknown[] = []
    const bytes = this.stub ? Buffer.concat([this.stub, chunk]) : asBuffer(chunk)
    let start = 0
    this.stub = undefined
    if (this.partial) {
      start = bytes.copy(this.partial, this.filled)
      if ((this.filled += start) < this.partial.length) return messages
      messages.push(unpack(this.partial))
    }
    this.partial = undefined
    while (bytes.length - start >= PREFIX_BYTES) {
      const length = bytes.readUInt32BE(start)
      if (PREFIX_BYTES + length > limits.messageBytes) throw new Error(`a message of ${length} bytes is over the limit`)
      start += PREFIX_BYTES
      if (bytes.length - start < length) {
        this.partial = Buffer.allocUnsafe(length)
        this.filled = bytes.copy(this.partial, 0, start)
        return messages
      }
      messages.push(unpack(bytes.subarray(start, (start += length))))
    }
    if (start < bytes.length) this.stub = copyOf(bytes.subarray(start))
    return messages
  }
}
