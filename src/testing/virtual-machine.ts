import type { ReachNode } from '../api.ts'
import { assembleNode, type Parts } from '../assemble.ts'
import type { ReachError } from '../protocol/errors.ts'
import { DAY } from '../protocol/limits.ts'
import type { Network, Store } from '../protocol/ports.ts'
import { loadNodeSeed } from '../trust/node-key.ts'
import { MemoryDisk } from './memory-disk.ts'
import { Host, type MemoryHub, type Traffic } from './memory-hub.ts'
import { MemoryNetwork } from './memory-network.ts'
import { MemoryStore } from './memory-store.ts'
import { SeededRandom, type Seed } from './seeded-random.ts'
import { VirtualClock } from './virtual-clock.ts'

export interface MachineOptions {
  /** A fixed port. Without one, each run gets another. */
  port?: number
  disk?: MemoryDisk
  /** How far the machine's date is ahead. */
  skewMs?: number
  /** Decides the node's keys, in place of the world's seed. */
  keySeed?: Seed
  wrapNetwork?: (network: Network) => Network
  wrapStore?: (store: Store) => Store
}

type GivenParts = Omit<Parts, 'clock' | 'random' | 'store' | 'createNetwork' | 'onProblem'>

/** A disk, a date and a place in the network, on which a node runs, dies and runs again. */
export class VirtualMachine {
  readonly name: string
  readonly host = new Host()
  /** What the node has reported, over all its runs. */
  readonly problems: ReachError[] = []
  disk: MemoryDisk
  /** Of the latest run. A crashed node is inert: what it has promised never settles. */
  node!: ReachNode
  clock: VirtualClock
  private readonly hub: MemoryHub
  private readonly random: SeededRandom
  private readonly parts: GivenParts
  private readonly options: MachineOptions
  private store: MemoryStore | undefined
  private network: MemoryNetwork | undefined
  private runs = 0

  constructor(name: string, hub: MemoryHub, random: SeededRandom, parts: GivenParts, options: MachineOptions) {
    this.name = name
    this.hub = hub
    this.random = random
    this.parts = parts
    this.options = options
    this.disk = options.disk ?? new MemoryDisk()
    this.clock = new VirtualClock(hub.timeline, { skewMs: options.skewMs })
  }

  get traffic(): Traffic {
    return this.host.traffic
  }

  /** The connections that the node holds now. */
  get connections(): number {
    return this.network?.ends.size ?? 0
  }

  /** A new process, after crashing any that still runs. Time passes until the node is up. It provides nothing yet. */
  async restart({ disk = this.disk }: { disk?: MemoryDisk | 'empty' } = {}): Promise<ReachNode> {
    return (this.node = await this.hub.timeline.runUntil(this.boot(disk)))
  }

  /** As `restart`, for a caller that moves time itself. */
  async boot(disk: MemoryDisk | 'empty'): Promise<ReachNode> {
    this.crash()
    const { hub, host } = this
    const { port, keySeed, wrapNetwork, wrapStore } = this.options
    const random = this.random.fork(`run ${++this.runs}`)
    const originMs = Math.floor(random.between(0, DAY))
    const clock = (this.clock = new VirtualClock(hub.timeline, { originMs, skewMs: this.clock.skewMs }))
    this.disk = disk === 'empty' ? new MemoryDisk() : disk
    const store = (this.store = new MemoryStore(this.disk, clock, random.fork('disk')))
    if (keySeed !== undefined) await loadNodeSeed(store, new SeededRandom(`${keySeed} ${this.runs}`))
    return assembleNode({
      ...this.parts,
      clock,
      random,
      store: wrapStore?.(store) ?? store,
      createNetwork: ({ id, team, gate }) => {
        const network = (this.network = new MemoryNetwork({ hub, host, clock, id, team, gate, port }))
        return wrapNetwork?.(network) ?? network
      },
      onProblem: (error) => this.problems.push(error)
    })
  }

  /** As SIGKILL: peers see its sockets close, and the disk keeps all that was written. */
  crash(): void {
    this.clock.kill()
    this.network?.kill()
    this.store?.unlock()
    this.network = this.store = undefined
  }

  /** Peers meet silence until the restart. The disk loses all its unsynced writes, or a seeded number of the last. */
  powerCut({ lose = 'all' }: { lose?: 'all' | 'some' } = {}): void {
    this.network?.cutPower()
    this.crash()
    this.disk.cutPower(lose === 'some' ? this.random : undefined)
  }

  /** As SIGSTOP: its timers, its disk and what peers send all wait for `thaw`. */
  freeze(): void {
    this.clock.freeze()
  }

  thaw(): void {
    this.clock.thaw()
  }

  /** Moves the date, and not `now()`. */
  stepClock(byMs: number): void {
    this.clock.skewMs += byMs
  }
}
