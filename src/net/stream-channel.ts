import type { Connection, Stream } from '@libp2p/interface'
import type { Channel, ChannelListener } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { isAlone, sendBorrowed, saveUpWindowUpdates, widenWindow } from './fast-path.ts'

const CLOSE_TIMEOUT_MS = 2000
/** A round trip of 50 ms then carries 160 MB a second. */
const WINDOW_BYTES = 8 * 1024 * 1024

export class StreamChannel implements Channel {
  readonly peer: Principal
  private readonly stream: Stream
  private readonly connection: Connection
  private listener: ChannelListener | undefined
  private ended = false
  private awaitsDrain = false

  constructor(stream: Stream, connection: Connection, peer: Principal) {
    this.stream = stream
    this.connection = connection
    this.peer = peer
    saveUpWindowUpdates(stream)
  }

  listen(listener: ChannelListener): void {
    this.listener = listener
    widenWindow(this.stream, WINDOW_BYTES)
    this.stream.addEventListener('message', ({ data }) => {
      if (data instanceof Uint8Array) this.listener?.data(data)
      else for (const chunk of data) this.listener?.data(chunk, isAlone(chunk))
    })
    // `idle` says that the write buffer is empty. `drain` alone says only that the stream may try again.
    for (const event of ['drain', 'idle'] as const) this.stream.addEventListener(event, () => this.checkDrained())
    // `end` comes once all that was received has been read.
    this.stream.addEventListener('end', () => this.onEnded())
    if (this.stream.readableEnded) this.onEnded()
  }

  send(bytes: Uint8Array): boolean {
    if (this.stream.writeStatus !== 'writable') return true
    try {
      sendBorrowed(this.stream, bytes)
    } catch {
      // The stream has aborted itself, and reports that as its end.
      return true
    }
    this.awaitsDrain = this.stream.writeBufferLength > 0
    return !this.awaitsDrain
  }

  close(): void {
    this.listener = undefined
    this.stream.close({ signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) }).catch((error) => this.stream.abort(error))
  }

  sever(): void {
    this.listener = undefined
    this.connection.abort(new Error('the connection went silent'))
  }

  private checkDrained(): void {
    if (!this.awaitsDrain) return
    queueMicrotask(() => {
      if (!this.awaitsDrain || this.stream.writeBufferLength > 0) return
      this.awaitsDrain = false
      this.listener?.drain()
    })
  }

  private onEnded(): void {
    if (this.ended) return
    this.ended = true
    queueMicrotask(() => {
      const { listener } = this
      this.close()
      listener?.closed()
    })
  }
}
