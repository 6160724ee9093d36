import type { Channel, ChannelListener, Clock } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'

class LoopbackEnd implements Channel {
  readonly peer: Principal
  other!: LoopbackEnd
  private readonly clock: Clock
  listener: ChannelListener | undefined

  constructor(clock: Clock, self: Principal) {
    this.clock = clock
    this.peer = self
  }

  listen(listener: ChannelListener): void {
    this.listener = listener
  }

  send(bytes: Uint8Array): boolean {
    const copy = Buffer.from(bytes)
    this.clock.soon(() => this.other.listener?.data(copy))
    return true
  }

  close(): void {
    this.listener = undefined
    this.clock.soon(() => this.other.listener?.closed())
  }

  sever(): void {
    this.close()
  }
}

/** A node's channel to itself, so that its own calls take the same path as any other. */
export function loopbackPair(clock: Clock, self: Principal): [Channel, Channel] {
  const [near, far] = [new LoopbackEnd(clock, self), new LoopbackEnd(clock, self)]
  near.other = far
  far.other = near
  return [near, far]
}
