/** The virtual world as a backend. */
import { DAY, defaults } from '../protocol/limits.ts'
import type { TeamKey } from '../trust/team-key.ts'
import { checkNetworkOptions } from './arguments.ts'
import type { Backend, Machine, MachineSpec, WireOf } from './backend.ts'
import type { NetworkOptions, TestNetwork, Traffic } from './interface.ts'
import type { MemoryDisk } from './memory-disk.ts'
import { addressOf as addressAt, type Host } from './memory-hub.ts'
import { createNetworkOn } from './network.ts'
import type { Seed } from './seeded-random.ts'
import { memoise } from './shared-verifiers.ts'
import type { MachineOptions, VirtualMachine } from './virtual-machine.ts'
import { VirtualWorld } from './virtual-world.ts'

const FIRST_PORT = 1024
/** Keys cost more than the rest of a short run, so all simulations draw on this many sets of them. */
const KEY_SETS = 16

/** No name gives the key of the network's own team. */
const keyOf = (team?: string) => new VirtualWorld('team').teamKey(team && `named ${team}`)

const inviteFor = memoise(
  (agent: string, roles: readonly string[], day: number, team: string | undefined) => {
    const lifeMs = day * DAY + defaults.inviteLifeMs
    return new VirtualWorld('team').invite(agent, {
      roles,
      lifeMs,
      team,
      key: keyOf(team),
      seed: `${agent} ${roles.join()} ${day}${team ?? ''}`
    })
  },
  (...given) => JSON.stringify(given)
)

/** The shipped decision code on virtual time, with an in-memory network and disks. */
export async function createSimulation(options?: NetworkOptions): Promise<TestNetwork> {
  return createNetworkOn(new Simulator(checkNetworkOptions('createSimulation', options).seed), options)
}

type Wrappers = Pick<MachineOptions, 'wrapStore' | 'wrapNetwork'>

export class Simulator implements Backend<SimulatedMachine> {
  readonly kind = 'simulated'
  readonly clock: Backend['clock']
  private readonly world: VirtualWorld
  private readonly wrappers: Wrappers
  private readonly keySet: number
  private readonly names = new Map<Host, string>()

  /** `wrappers` let a test sabotage every node's ports. */
  constructor(seed: Seed, wrappers: Wrappers = {}) {
    const { timeline } = (this.world = new VirtualWorld(seed))
    this.wrappers = wrappers
    this.keySet = Math.floor(this.world.random.between(0, KEY_SETS))
    this.clock = { now: () => timeline.now, after: (delayMs, action) => timeline.after(delayMs, action) }
  }

  keepTimeRunning(): () => void {
    return this.world.timeline.keepRunning()
  }

  teamKey(team: string): TeamKey {
    return keyOf(team)
  }

  addMachine({ name, bootstrap, addressOf, team, ...spec }: MachineSpec<SimulatedMachine>): SimulatedMachine {
    const port = addressOf?.port ?? FIRST_PORT + this.names.size
    const invite = inviteFor(spec.agent, spec.roles, Math.floor(this.world.now / DAY), team)
    const seeds = bootstrap.map((seed) => seed.port)
    const keySeed = `${this.keySet} ${name}`
    const machine = this.world.add(name, { ...spec, ...this.wrappers, port, invite, seeds, keySeed })
    this.names.set(machine.host, name)
    return new SimulatedMachine(machine, port)
  }

  rewire(wireOf: WireOf): void {
    this.world.hub.rewire((from, to) => wireOf(this.names.get(from) ?? '', this.names.get(to) ?? ''))
  }

  reset(first: SimulatedMachine, second: SimulatedMachine): void {
    this.world.reset(first.virtual, second.virtual)
  }

  resetAndDeliverLate(first: SimulatedMachine, second: SimulatedMachine): void {
    this.world.reset(first.virtual, second.virtual, { deliverLate: true })
  }

  async close(): Promise<void> {
    this.world.machines.clear()
  }
}

class SimulatedMachine implements Machine<MemoryDisk> {
  readonly virtual: VirtualMachine
  readonly port: number

  constructor(virtual: VirtualMachine, port: number) {
    this.virtual = virtual
    this.port = port
  }

  get address(): Promise<string> {
    return Promise.resolve(addressAt(this.port))
  }

  get traffic(): Traffic {
    return { ...this.virtual.traffic, connections: this.virtual.connections }
  }

  async start(disk: 'same' | 'empty' | { copy: MemoryDisk }): ReturnType<Machine['start']> {
    const { virtual } = this
    const node = await virtual.boot(disk === 'same' ? virtual.disk : disk === 'empty' ? disk : disk.copy.copy())
    return { node, clock: virtual.clock }
  }

  crash(): void {
    this.virtual.crash()
  }

  freeze(): void {
    this.virtual.freeze()
  }

  thaw(): void {
    this.virtual.thaw()
  }

  copyDisk(): MemoryDisk {
    return this.virtual.disk.copy()
  }

  cutPower(lose: 'all' | 'some'): void {
    this.virtual.powerCut({ lose })
  }

  setDiskFull(isFull: boolean): void {
    this.virtual.disk.isFull = isFull
  }

  stepClock(byMs: number): void {
    this.virtual.stepClock(byMs)
  }
}
