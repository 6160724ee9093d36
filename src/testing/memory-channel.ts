import type { Channel, ChannelListener, Random } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import type { ConnectionEnd } from './connection-end.ts'

/** Unread bytes past which `send` returns false. */
const WINDOW_BYTES = 1024 * 1024
/** The reader reports its progress in steps of this. */
const RECEIPT_BYTES = WINDOW_BYTES / 4
/** Noise hands over nothing until a whole frame has come, and under a bandwidth cap that shows. */
const FRAME_BYTES = 64 * 1024
/** How often a chunk arrives in two, so that no reader comes to rely on chunk boundaries. */
const SPLIT_CHANCE = 0.125

export class MemoryChannel implements Channel {
  readonly peer: Principal
  far!: MemoryChannel
  private readonly end: ConnectionEnd
  private readonly random: Random
  private listener: ChannelListener | undefined
  private isOpen = true
  private unreadBytes = 0
  private unreportedBytes = 0
  private awaitsDrain = false

  constructor(end: ConnectionEnd, peer: Principal, random: Random) {
    this.end = end
    this.peer = peer
    this.random = random
    end.attach(this)
  }

  listen(listener: ChannelListener): void {
    this.listener = listener
  }

  send(bytes: Uint8Array): boolean {
    if (!this.isOpen || !this.end.owner) return true
    const cut = Math.floor((this.random.fraction() / SPLIT_CHANCE) * bytes.length)
    for (let start = 0; start < bytes.length;) {
      const chunk = Buffer.from(bytes.subarray(start, Math.min(start + FRAME_BYTES, start < cut ? cut : Infinity)))
      this.end.send(chunk.length, () => this.far.onData(chunk))
      start += chunk.length
    }
    this.unreadBytes += bytes.length
    this.awaitsDrain ||= this.unreadBytes > WINDOW_BYTES
    return !this.awaitsDrain
  }

  close(): void {
    if (this.shut()) this.end.send(0, () => this.far.onEnded())
  }

  sever(): void {
    this.shut()
    this.end.hangUp()
  }

  onEnded(): void {
    if (this.shut()) this.listener?.closed()
  }

  onData(chunk: Uint8Array): void {
    if (!this.isOpen) return
    if (!this.listener) throw new Error('Bytes reached a channel with no listener. Call `listen` at once.')
    this.unreportedBytes += chunk.length
    if (this.unreportedBytes >= RECEIPT_BYTES) {
      const read = this.unreportedBytes
      this.unreportedBytes = 0
      this.end.send(0, () => this.far.onReceipt(read))
    }
    this.listener.data(chunk)
  }

  onReceipt(read: number): void {
    this.unreadBytes -= read
    if (!this.isOpen || !this.awaitsDrain || this.unreadBytes >= RECEIPT_BYTES) return
    this.awaitsDrain = false
    this.listener?.drain()
  }

  /** Returns whether the channel was open. */
  private shut(): boolean {
    const { isOpen } = this
    this.isOpen = false
    this.end.detach(this)
    return isOpen
  }
}
