import type { Timer } from '../protocol/ports.ts'
import type { Host, MemoryHub } from './memory-hub.ts'
import { GIVE_UP_MS } from './wires.ts'

interface Packet {
  bytes: number
  dueAt: number
  arrive(): void
}

/** One direction of a connection. Like TCP it keeps order, and holds what is blocked until it gives up. */
export class Pipe {
  readonly to: Host
  private readonly from: Host
  private readonly hub: MemoryHub
  private readonly onGivingUp: () => void
  private packets: Packet[] = []
  /** For the first packet's arrival or, while stalled, for giving up. */
  private timer: Timer | undefined

  constructor(hub: MemoryHub, from: Host, to: Host, onGivingUp: () => void) {
    this.hub = hub
    this.from = from
    this.to = to
    this.onGivingUp = onGivingUp
  }

  send(bytes: number, arrive: () => void): void {
    this.from.traffic.sentBytes += bytes
    const dueAt = this.hub.arrivalTime(this.from, this.to, bytes)
    if (this.packets.push({ bytes, dueAt, arrive }) === 1) this.scheduleFirst()
  }

  /** Counts bytes whose arrival would change nothing, and spares the work of carrying them. */
  count(bytes: number): void {
    this.from.traffic.sentBytes += bytes
    if (this.hub.carries(this.from, this.to)) this.to.traffic.receivedBytes += bytes
  }

  resume(): void {
    if (!this.hub.carries(this.from, this.to)) return
    this.stopWaiting()
    this.scheduleFirst()
  }

  hurry(latestAt: number): void {
    for (const packet of this.packets) packet.dueAt = Math.min(packet.dueAt, latestAt)
    this.resume()
  }

  clear(): void {
    this.stopWaiting()
    this.packets = []
  }

  private stopWaiting(): void {
    this.timer?.cancel()
    this.hub.stalled.delete(this)
  }

  private scheduleFirst(): void {
    const { timeline } = this.hub
    const [first] = this.packets
    this.timer = first && timeline.after(first.dueAt - timeline.now, () => this.deliver(first))
  }

  private deliver(first: Packet): void {
    if (!this.hub.carries(this.from, this.to)) return this.stall()
    this.packets.shift()
    this.scheduleFirst()
    this.to.traffic.receivedBytes += first.bytes
    first.arrive()
  }

  private stall(): void {
    this.hub.stalled.add(this)
    this.timer = this.hub.timeline.after(GIVE_UP_MS, () => {
      this.clear()
      this.onGivingUp()
    })
  }
}
