/** Messages on a channel whose other end must keep talking, or lose its connection. */
import { Chores } from './chores.ts'
import { MessageReader } from './framing.ts'
import { SECOND } from './limits.ts'
import type { Channel, Clock } from './ports.ts'

/** In ticks of a second. Ticks are counted, not time, so that a pause of this node is not blamed on the other. */
const PING_EVERY_TICKS = 3
const SILENT_AFTER_TICKS = 10

export type Ending = 'close' | 'sever'

export interface Watcher {
  message(raw: unknown): void
  tick(isPingDue: boolean): void
  drain(): void
  garbled?(): void
  ended(): void
}

export class WatchedChannel {
  private readonly channel: Channel
  private readonly watcher: Watcher
  private readonly chores: Chores
  private readonly reader = new MessageReader()
  private ticks = 0
  private quietTicks = 0

  constructor(clock: Clock, channel: Channel, watcher: Watcher) {
    this.channel = channel
    this.watcher = watcher
    this.chores = new Chores(clock)
    channel.listen({ data: (chunk) => this.receive(chunk), drain: () => watcher.drain(), closed: () => this.end() })
    this.chores.every(SECOND, () => this.tick())
  }

  get hasEnded(): boolean {
    return this.chores.stopped
  }

  end(how: Ending = 'close'): void {
    if (this.hasEnded) return
    this.chores.stop()
    this.channel[how]()
    this.watcher.ended()
  }

  private tick(): void {
    if (++this.quietTicks > SILENT_AFTER_TICKS) return this.end('sever')
    this.watcher.tick(++this.ticks % PING_EVERY_TICKS === 0)
  }

  private receive(chunk: Uint8Array): void {
    this.quietTicks = 0
    let messages: unknown[]
    try {
      messages = this.reader.read(chunk)
    } catch {
      this.watcher.garbled?.()
      return this.end()
    }
    for (const raw of messages) if (!this.hasEnded) this.watcher.message(raw)
  }
}
