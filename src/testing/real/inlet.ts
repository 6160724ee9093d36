import { SECOND } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'
import { systemClock } from '../../system.ts'
import type { Wire } from '../backend.ts'
import { GIVE_UP_MS } from '../wires.ts'

/** A capped wire passes this much of its time's worth at once, so a large read trickles in. */
const SLICE_MS = 20

/** Bytes, or the end of them: in good order, or by a fault. */
export type Arrival = Buffer | 'end' | Error

export interface InletOwner {
  wire(): Wire
  /** Books time on a capped wire, and returns when that time ends. */
  book(durationMs: number): number
  jitter(): number
  /** False while the process reads nothing. */
  isReading(): boolean
  deliver(arrival: Arrival): void
  giveUp(): void
}

/** What a socket has received and the wire has yet to let through. Like TCP it keeps order, and loses nothing. */
export class Inlet {
  heldBytes = 0
  private readonly owner: InletOwner
  private readonly queue: Array<{ arrival: Arrival; sentAt: number; jitter: number }> = []
  private booked: { bytes: number; until: number } | undefined
  private timer: Timer | undefined
  private givingUp: Timer | undefined
  private isStopped = false

  constructor(owner: InletOwner) {
    this.owner = owner
  }

  add(arrival: Arrival): void {
    if (Buffer.isBuffer(arrival)) this.heldBytes += arrival.length
    if (this.queue.push({ arrival, sentAt: systemClock.now(), jitter: this.owner.jitter() }) === 1) this.flow()
  }

  /** Call after any change to the wire or the reader. */
  flow(): void {
    this.timer?.cancel()
    for (let [first] = this.queue; first && !this.isStopped; [first] = this.queue) {
      const { state, latencyMs, jitterMs, bytesPerSecond } = this.owner.wire()
      if (state !== 'open') {
        this.givingUp ??= systemClock.after(GIVE_UP_MS, () => this.owner.giveUp())
        return
      }
      this.givingUp?.cancel()
      this.givingUp = undefined
      const { arrival, sentAt, jitter } = first
      if (!this.owner.isReading() || this.waitsUntil(sentAt + latencyMs + jitter * jitterMs)) return
      if (!Buffer.isBuffer(arrival)) {
        this.stop()
        return this.owner.deliver(arrival)
      }
      const bytes = bytesPerSecond === Infinity ? arrival.length : this.bytesPaidFor(arrival.length, bytesPerSecond)
      if (bytes === 0) return
      this.booked = undefined
      this.heldBytes -= bytes
      if (bytes < arrival.length) first.arrival = arrival.subarray(bytes)
      else this.queue.shift()
      this.owner.deliver(arrival.subarray(0, bytes))
    }
  }

  stop(): void {
    this.isStopped = true
    this.timer?.cancel()
    this.givingUp?.cancel()
  }

  private bytesPaidFor(wanted: number, bytesPerSecond: number): number {
    const bytes = Math.min(wanted, Math.ceil((bytesPerSecond * SLICE_MS) / SECOND))
    this.booked ??= { bytes, until: this.owner.book((SECOND * bytes) / bytesPerSecond) }
    return this.waitsUntil(this.booked.until) ? 0 : this.booked.bytes
  }

  private waitsUntil(time: number): boolean {
    const leftMs = time - systemClock.now()
    if (leftMs > 0) this.timer = systemClock.after(leftMs, () => this.flow())
    return leftMs > 0
  }
}
