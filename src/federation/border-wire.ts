/** A link between two teams. Every frame passes a crossing, so the state machines on either side need not know. */
import { Wire, type WireListener } from '../delivery/wire.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { Frame, Garbled, Piece } from '../protocol/envelopes.ts'
import { limits } from '../protocol/limits.ts'
import type { Channel } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'

/** Each gives the frame as the other side is to see it, or nothing. */
export interface Crossing {
  outward(frame: Frame): Frame | undefined
  inward(frame: Frame | Garbled): Frame | Garbled | undefined
}

export class BorderWire extends Wire {
  readonly peer: Principal
  private readonly crossing: Crossing
  private readonly siblings: Set<BorderWire>
  private readonly onClosed: () => void

  /** `siblings` are all the open wires to the same partner. */
  constructor(
    node: NodeContext,
    channel: Channel,
    listener: WireListener,
    crossing: Crossing,
    siblings: Set<BorderWire>
  ) {
    super(node, channel, {
      ...listener,
      frame: (frame) => {
        const crossed = crossing.inward(frame)
        if (crossed) listener.frame(crossed)
      },
      closed: () => this.expel()
    })
    this.peer = channel.peer
    this.crossing = crossing
    this.siblings = siblings.add(this)
    this.onClosed = () => listener.closed()
  }

  override send(frame: Frame): void {
    const crossed = this.crossing.outward(frame)
    if (crossed) super.send(crossed)
  }

  override close(): void {
    this.siblings.delete(this)
    super.close()
  }

  override sever(): void {
    this.siblings.delete(this)
    super.sever()
  }

  /** Ends it as if the other end had. */
  expel(): void {
    if (!this.siblings.has(this)) return
    this.close()
    this.onClosed()
  }

  /** Room for a whole body is set aside at its first piece. */
  protected override addPiece(piece: Piece): void {
    let arriving = piece.totalBytes
    if (piece.offset === 0) for (const other of this.siblings) arriving += other.incoming?.length ?? 0
    if (arriving > limits.partner.heldBytes) this.expel()
    else super.addPiece(piece)
  }
}
