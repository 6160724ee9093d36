import { withoutPeerId } from '../net/addresses.ts'
import { libraryError } from '../protocol/errors.ts'
import { SECOND } from '../protocol/limits.ts'
import type { Wire } from './backend.ts'
import { Cuts } from './cuts.ts'
import type { MemoryNetwork } from './memory-network.ts'
import type { Pipe } from './pipe.ts'
import { Rumours } from './rumours.ts'
import type { SeededRandom } from './seeded-random.ts'
import type { Timeline } from './timeline.ts'
import { OPEN_WIRE } from './wires.ts'

const FIRST_FREE_PORT = 32_768
const FREE_PORTS = 28_000

export interface Traffic {
  sentBytes: number
  receivedBytes: number
  dials: number
}

/** A machine. Faults and counts belong to it, so they outlast the processes that it runs. */
export class Host {
  readonly traffic: Traffic = { sentBytes: 0, receivedBytes: 0, dials: 0 }
  network: MemoryNetwork | undefined
  hasPower = true
  /** When each capped wire out of here will have sent all that it has been given. */
  readonly busyUntil = new Map<Host, number>()
}

export interface ResetOptions {
  /** The second host learns of it only when it next sends. */
  tellOnlyFirst?: boolean
  /** Besides that, it still gets the bytes that were on their way to it, once nothing blocks them. */
  deliverLate?: boolean
}

export const addressOf = (port: number) => `/ip4/127.0.0.1/tcp/${port}`

/** The wires between hosts, and their faults. */
export class MemoryHub {
  readonly timeline: Timeline
  readonly random: SeededRandom
  readonly rumours: Rumours
  /** Pipes that wait for a way to open. */
  readonly stalled = new Set<Pipe>()
  /** One way. Replace it to model slow or distant hosts. */
  latencyMs: (from: Host, to: Host) => number = () => this.random.between(0.5, 2)
  private readonly ports = new Map<string, { host: Host; listener?: MemoryNetwork }>()
  private readonly cuts = new Cuts<Host>()
  private wireOf: (from: Host, to: Host) => Wire = () => OPEN_WIRE
  private portsGiven = 0

  constructor(timeline: Timeline, random: SeededRandom) {
    this.timeline = timeline
    this.random = random
    this.rumours = new Rumours(timeline)
  }

  /** Returns the address. Port 0 takes a free one. */
  bind(listener: MemoryNetwork, port: number): string {
    const address = addressOf(port || this.freePort())
    if (this.ports.get(address)?.listener) {
      throw libraryError('INVALID_OPTION', `Cannot listen on ${address}: it is in use. Choose a free port.`)
    }
    this.ports.set(address, { host: listener.host, listener })
    listener.host.network = listener
    this.setPower(listener.host, true)
    return address
  }

  /** The address stays with its host, so a dial to it across a block is still met with silence. */
  unbind({ host }: MemoryNetwork, address: string): void {
    this.ports.set(withoutPeerId(address), { host })
    host.network = undefined
  }

  /** Across a wire that resets, nothing seems to listen. */
  lookUp(address: string, from: Host): { host: Host; listener?: MemoryNetwork } {
    const found = this.ports.get(withoutPeerId(address)) ?? { host: new Host() }
    return this.resets(from, found.host) ? { host: found.host } : found
  }

  resets(from: Host, to: Host): boolean {
    return this.wireOf(from, to).state === 'reset'
  }

  /** When bytes that are sent now will arrive. It books their time on a capped wire. */
  arrivalTime(from: Host, to: Host, bytes: number): number {
    const { latencyMs, jitterMs, bytesPerSecond } = this.wireOf(from, to)
    let sentAt = this.timeline.now
    if (bytesPerSecond < Infinity) {
      sentAt = Math.max(sentAt, from.busyUntil.get(to) ?? 0) + (SECOND * bytes) / bytesPerSecond
      from.busyUntil.set(to, sentAt)
    }
    return sentAt + this.latencyMs(from, to) + latencyMs + (jitterMs && this.random.between(0, jitterMs))
  }

  /** Faults that hold besides the blocks and partitions made here. */
  rewire(wireOf: (from: Host, to: Host) => Wire): void {
    this.wireOf = wireOf
    for (const { host } of this.ports.values()) {
      for (const to of host.busyUntil.keys()) if (wireOf(host, to).bytesPerSecond === Infinity) this.uncap(host, to)
      for (const { pipe } of host.network?.ends ?? []) if (this.resets(host, pipe.to)) this.reset(host, pipe.to)
    }
    this.resume()
  }

  carries(from: Host, to: Host): boolean {
    if (this.wireOf(from, to).state === 'silent') return false
    return to.hasPower && !this.cuts.isSplit(from, to) && !this.cuts.isBlocked(from, to)
  }

  /** Silently, and in this direction only. */
  block(from: Host, to: Host): void {
    this.cuts.block(from, to)
  }

  unblock(from: Host, to: Host): void {
    this.cuts.unblock(from, to)
    this.resume()
  }

  partition(groups: ReadonlyArray<readonly Host[]>): void {
    this.cuts.partition(groups)
    this.resume()
  }

  /** Lifts every block and partition. */
  heal(): void {
    this.cuts.clear()
    this.resume()
  }

  /** Breaks the connections between two hosts, and loses the bytes in flight. */
  reset(first: Host, second: Host, { tellOnlyFirst = false, deliverLate = false }: ResetOptions = {}): void {
    for (const end of first.network?.endsTowards(second) ?? []) {
      end.drop()
      end.far.pipe.clear()
      if (!deliverLate) end.pipe.clear()
    }
    if (!tellOnlyFirst && !deliverLate) this.reset(second, first, { tellOnlyFirst: true })
  }

  setPower(host: Host, hasPower: boolean): void {
    if (host.hasPower === hasPower) return
    host.hasPower = hasPower
    this.resume()
  }

  /** Ports come round again, as a system's do, so an old address may lead to a new node. */
  private freePort(): number {
    for (let tries = 1; ; tries++) {
      const port = FIRST_FREE_PORT + (this.portsGiven++ % FREE_PORTS)
      if (tries === FREE_PORTS || !this.ports.get(addressOf(port))?.listener) return port
    }
  }

  /** What had queued behind a cap goes at once when the cap is lifted. */
  private uncap(from: Host, to: Host): void {
    from.busyUntil.delete(to)
    for (const { pipe } of from.network?.endsTowards(to) ?? []) pipe.hurry(this.arrivalTime(from, to, 0))
  }

  private resume(): void {
    for (const pipe of this.stalled) pipe.resume()
  }
}
