import { withoutPeerId } from '../net/addresses.ts'
import { libraryError } from '../protocol/errors.ts'
import type { MemoryNetwork } from './memory-network.ts'
import type { Pipe } from './pipe.ts'
import { Rumours } from './rumours.ts'
import type { SeededRandom } from './seeded-random.ts'
import type { Timeline } from './timeline.ts'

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
  private readonly blocks = new Map<Host, Set<Host>>()
  private groups = new Map<Host, number>()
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

  lookUp(address: string): { host: Host; listener?: MemoryNetwork } {
    return this.ports.get(withoutPeerId(address)) ?? { host: new Host() }
  }

  carries(from: Host, to: Host): boolean {
    return to.hasPower && this.groups.get(from) === this.groups.get(to) && !this.blocks.get(from)?.has(to)
  }

  /** Silently, and in this direction only. */
  block(from: Host, to: Host): void {
    this.blocks.set(from, (this.blocks.get(from) ?? new Set<Host>()).add(to))
  }

  unblock(from: Host, to: Host): void {
    this.blocks.get(from)?.delete(to)
    this.resume()
  }

  /** Replaces any earlier partition. The hosts that are not listed, later ones too, form one more group. */
  partition(groups: ReadonlyArray<readonly Host[]>): void {
    this.groups = new Map(groups.flatMap((group, index) => group.map((host) => [host, index])))
    this.resume()
  }

  /** Lifts every block and partition. */
  heal(): void {
    this.blocks.clear()
    this.partition([])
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

  private resume(): void {
    for (const pipe of this.stalled) pipe.resume()
  }
}
