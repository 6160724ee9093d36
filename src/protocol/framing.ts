/** Messages on a channel: a 32-bit length, then MessagePack. */
import { asBuffer, pack, unpack } from './codec.ts'
import { PIECE } from './envelopes.ts'
import { limits } from './limits.ts'

const PREFIX_BYTES = 4
/** The top bit of a length. */
const FLEETING = 2 ** 31
/** How a message of one piece begins. Only that is copied as it is read: a request's input must not change later. */
const LONE_PIECE = Buffer.of(0x91, 0x94, PIECE)
/** MessagePack's mark for a byte string with a 32-bit length, and the size of an empty one. */
const BYTES_32 = 0xc6
const EMPTY_BYTES_LENGTH = 2

export function frameMessage(message: unknown): Uint8Array {
  const bytes = pack(message, PREFIX_BYTES)
  bytes.writeUInt32BE(bytes.length - PREFIX_BYTES)
  return bytes
}

/**
 * The bytes that go before `tail` to make a message whose last item it is, so that it need not be copied. `message` has
 * an empty byte string in its place. The reader may reuse such a message's memory at its next read.
 */
export function frameBefore(message: unknown, tail: Uint8Array): Uint8Array {
  const head = Buffer.concat([frameMessage(message).subarray(0, -EMPTY_BYTES_LENGTH), Buffer.of(BYTES_32, 0, 0, 0, 0)])
  head.writeUInt32BE(tail.length, head.length - 4)
  head.writeUInt32BE(FLEETING + head.length - PREFIX_BYTES + tail.length)
  return head
}

export class MessageReader {
  /** The start of a length, or else the message, that the last chunk left unfinished. */
  private stub: Buffer | undefined
  private partial: Buffer | undefined
  private filled = 0
  private scratch: Buffer | undefined

  /** Returns the messages that `chunk` completes. After a throw the stream is beyond repair. */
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
    // What was just read from the scratch space is still to be used.
    const isScratchFree = this.partial?.buffer !== this.scratch?.buffer || !this.scratch
    this.partial = undefined
    while (bytes.length - start >= PREFIX_BYTES) {
      const prefix = bytes.readUInt32BE(start)
      const length = prefix % FLEETING
      if (PREFIX_BYTES + length > limits.messageBytes) throw new Error(`a message of ${length} bytes is over the limit`)
      start += PREFIX_BYTES
      if (bytes.length - start < length) {
        const isFleeting = prefix >= FLEETING && LONE_PIECE.equals(bytes.subarray(start, start + LONE_PIECE.length))
        this.partial = isFleeting && isScratchFree ? this.scratchOf(length) : Buffer.allocUnsafe(length)
        this.filled = bytes.copy(this.partial, 0, start)
        return messages
      }
      messages.push(unpack(bytes.subarray(start, (start += length))))
    }
    if (start < bytes.length) this.stub = bytes.subarray(start)
    return messages
  }

  /** Large allocations are what drives the garbage collector during a transfer. */
  private scratchOf(length: number): Buffer {
    if (!this.scratch || this.scratch.length < length) this.scratch = Buffer.allocUnsafeSlow(length)
    return this.scratch.subarray(0, length)
  }
}
