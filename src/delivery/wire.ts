/** Frames over a channel: small ones in batches, large bodies in pieces that take turns with them. */
import type { NodeContext } from '../protocol/context.ts'
import { PIECE, REQUEST } from '../protocol/envelopes.ts'
import { decodeFrame, encodeFrame } from '../protocol/frame-codec.ts'
import type { BodyFrame, Frame, Garbled, Piece } from '../protocol/envelopes.ts'
import { frameBriefly, MessageReader } from '../protocol/framing.ts'
import { free } from '../protocol/free.ts'
import { limits } from '../protocol/limits.ts'
import type { Channel } from '../protocol/ports.ts'

/** A full batch leaves before the turn ends, so that the peer works on it while this node makes the next. */
const BATCH_FRAMES = 32
const BATCH_BYTES = 48 * 1024
const LARGE_BYTES = 128 * 1024
/** With its headers a piece fits one Noise message, so it arrives whole, and is copied straight to its place. */
const PIECE_BYTES = 64 * 1024 - 128
const BYTES_PER_TURN = 4 * PIECE_BYTES
/** Far more than the open exchanges of a sound peer could need. */
const MAX_UNREAD_FRAMES = 32 * limits.exchangesPerLink

/** Bodies that came in pieces, and so have their memory to themselves. */
const joinedBodies = new WeakSet<Uint8Array>()

/** For the last reader of a body that a wire has delivered. */
export function doneWith(body: Uint8Array): void {
  if (body.length > LARGE_BYTES && joinedBodies.delete(body)) free(body)
}

export interface WireListener {
  frame(frame: Frame | Garbled): void
  /** Bytes have come, if not yet a whole frame. */
  heard(): void
  closed(): void
  /** The last chance to add a frame to a batch that is about to leave. */
  flushing?(): void
}

interface Transfer {
  frame: BodyFrame
  sent: number
}

export class Wire {
  /** The peer has yet to read what was sent. Whatever can wait should use `whenDrained`. */
  isCongested = false
  private readonly node: NodeContext
  private readonly channel: Channel
  private readonly listener: WireListener
  private readonly reader = new MessageReader()
  private batch: unknown[] = []
  private batchBytes = 0
  private readonly transfers: Transfer[] = []
  /** How many transfers each exchange has waiting. Its later frames must not overtake them. */
  private readonly transferring = new Map<number, number>()
  protected incoming: Uint8Array | undefined
  private incomingBytes = 0
  private isFlushDue = false
  private readonly awaitingDrain = new Set<() => void>()
  private arePiecesFirst = false
  private unreadFrames = 0
  private isOpen = true

  constructor(node: NodeContext, channel: Channel, listener: WireListener) {
    this.node = node
    this.channel = channel
    this.listener = listener
    channel.listen({
      data: (chunk, isAlone) => this.receive(chunk, isAlone),
      drain: () => this.onDrained(),
      closed: () => this.fail()
    })
  }

  /** Whether a large body has yet to be handed to the channel. */
  get isTransferring(): boolean {
    return this.transfers.length > 0
  }

  send(frame: Frame): void {
    if (!this.isOpen) return
    if ('body' in frame) {
      const { body } = frame
      const isLarge = body instanceof Uint8Array && body.length > LARGE_BYTES
      if (isLarge || (this.transfers.length > 0 && this.transferring.has(frame.id))) {
        this.transfers.push({ frame, sent: 0 })
        this.transferring.set(frame.id, (this.transferring.get(frame.id) ?? 0) + 1)
        return this.flushSoon()
      }
      this.batchBytes += body instanceof Uint8Array ? body.length : BATCH_BYTES / 4
    }
    this.batch.push(encodeFrame(frame))
    if (this.batch.length >= BATCH_FRAMES || this.batchBytes >= BATCH_BYTES) this.flushBatch()
    else this.flushSoon()
  }

  whenDrained(action: () => void): void {
    this.awaitingDrain.add(action)
  }

  /** Adds to the batch that is leaving. Only for `flushing`. */
  append(frame: Frame): void {
    this.batch.push(encodeFrame(frame))
  }

  /** Takes back a large request that has not wholly left, which a later small one could otherwise overtake. */
  retract(id: number): boolean {
    const index = this.transfers.findIndex(({ frame }) => frame.kind === REQUEST && frame.id === id)
    if (index >= 0) this.endTransfer(index)
    return index >= 0
  }

  /** Small frames that were sent still go out. Unfinished transfers do not. */
  close(): void {
    this.flushBatch()
    this.shut('close')
  }

  sever(): void {
    this.shut('sever')
  }

  private shut(how: 'close' | 'sever'): void {
    if (!this.isOpen) return
    this.isOpen = false
    this.transfers.length = 0
    this.channel[how]()
  }

  private fail(how: 'close' | 'sever' = 'close'): void {
    if (!this.isOpen) return
    this.shut(how)
    this.listener.closed()
  }

  private flushSoon(): void {
    if (this.isFlushDue) return
    this.isFlushDue = true
    this.node.clock.soon(this.flushAll)
  }

  private readonly flushAll = (): void => {
    this.isFlushDue = false
    if (this.unreadFrames > MAX_UNREAD_FRAMES) return this.fail('sever')
    this.flushBatch()
    if (this.isCongested) return
    // Pieces and waiting senders take turns to go first, so that neither can keep the channel full for good.
    this.arePiecesFirst = !this.arePiecesFirst
    if (!this.arePiecesFirst) this.resumeNext()
    for (let bytes = 0; this.transfers.length > 0 && !this.isCongested;) {
      if (bytes >= BYTES_PER_TURN) return this.flushSoon()
      bytes += this.sendPiece(this.transfers[0]!)
    }
    while (this.resumeNext());
  }

  /** Returns whether any had its turn. One that fills the channel again goes to the back. */
  private resumeNext(): boolean {
    if (this.awaitingDrain.size === 0 || this.isCongested) return false
    const [action] = this.awaitingDrain
    this.awaitingDrain.delete(action!)
    action!()
    return true
  }

  private onDrained(): void {
    this.isCongested = false
    this.unreadFrames = 0
    if (this.transfers.length + this.awaitingDrain.size > 0) this.flushSoon()
  }

  private flushBatch(): void {
    if (this.batch.length === 0 || !this.isOpen) return
    this.listener.flushing?.()
    const frames = this.batch
    this.batch = []
    this.batchBytes = 0
    this.write(frames)
  }

  /** Returns roughly how many bytes went. */
  private sendPiece(transfer: Transfer): number {
    const { sent: offset, frame } = transfer
    const { body } = frame
    if (!(body instanceof Uint8Array) || body.length <= LARGE_BYTES) {
      this.endTransfer(0)
      this.write([encodeFrame(frame)])
      return LARGE_BYTES / 16
    }
    transfer.sent = Math.min(body.length, offset + PIECE_BYTES)
    const bytes = body.subarray(offset, transfer.sent)
    this.write([encodeFrame({ kind: PIECE, totalBytes: body.length, offset, bytes })])
    if (transfer.sent === body.length) {
      this.endTransfer(0)
      this.write([encodeFrame(frame, true)])
    }
    return transfer.sent - offset
  }

  private endTransfer(index: number): void {
    const { id } = this.transfers.splice(index, 1)[0]!.frame
    const left = this.transferring.get(id)! - 1
    if (left > 0) this.transferring.set(id, left)
    else this.transferring.delete(id)
  }

  private write(frames: unknown[]): void {
    if (this.channel.send(frameBriefly(frames))) return this.isCongested ? this.onDrained() : undefined
    this.isCongested = true
    this.unreadFrames += frames.length
    if (this.unreadFrames > MAX_UNREAD_FRAMES) this.flushSoon()
  }

  private receive(chunk: Uint8Array, isAlone = false): void {
    if (!this.isOpen) return
    this.listener.heard()
    let messages: unknown[]
    try {
      messages = this.reader.read(chunk)
    } catch {
      return this.garbled()
    }
    // A piece is copied, but the body of any other frame is a view of the chunk.
    let isSpent = isAlone
    for (const message of messages) {
      if (!Array.isArray(message)) return this.garbled()
      for (const raw of message) {
        if (!this.isOpen) return
        const frame = decodeFrame(raw, this.takePieces)
        if (frame?.kind === PIECE) this.addPiece(frame)
        else if (frame) {
          isSpent = false
          this.listener.frame(frame)
        }
      }
    }
    if (isSpent) free(chunk)
  }

  /** Whose frames were lost is unknown, so the link ends, and the next one resumes each exchange. */
  private garbled(): void {
    this.node.events.emit?.({ type: 'peer.garbled', peer: this.channel.peer.id })
    this.fail()
  }

  protected addPiece({ totalBytes, offset, bytes }: Piece): void {
    if (offset === 0) {
      this.incoming = totalBytes <= limits.payloadBytes ? Buffer.allocUnsafeSlow(totalBytes) : undefined
      this.incomingBytes = 0
    }
    if (offset !== this.incomingBytes || offset + bytes.length > (this.incoming?.length ?? 0)) this.incoming = undefined
    this.incoming?.set(bytes, offset)
    this.incomingBytes += bytes.length
  }

  private readonly takePieces = (): Uint8Array | undefined => {
    const body = this.incoming?.length === this.incomingBytes ? this.incoming : undefined
    this.incoming = undefined
    if (body) joinedBodies.add(body)
    return body
  }
}
