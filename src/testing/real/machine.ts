import { assembleNode } from '../../assemble.ts'
import { createLibp2pNetwork } from '../../net/libp2p-network.ts'
import { libraryError } from '../../protocol/errors.ts'
import { systemRandom } from '../../system.ts'
import type { Invite } from '../../trust/invites.ts'
import type { Machine, MachineSpec } from '../backend.ts'
import type { Traffic } from '../interface.ts'
import type { Disk, DiskCopy } from './disk.ts'
import { gateNetwork, gateStore } from './gated-ports.ts'
import { MachineSockets } from './machine-sockets.ts'
import { ProcessClock } from './process-clock.ts'
import type { Port, Switchboard } from './switchboard.ts'

export interface MachineParts {
  board: Switchboard
  disk: Disk
  invite: Invite
  jitter: () => number
}

interface Run {
  clock: ProcessClock
  sockets?: MachineSockets
  network?: ReturnType<typeof gateNetwork>
}

export class RealMachine implements Machine<DiskCopy> {
  readonly name: string
  readonly port: Promise<Port>
  private readonly spec: MachineSpec<RealMachine>
  private readonly parts: MachineParts
  private readonly counts: Traffic = { sentBytes: 0, receivedBytes: 0, dials: 0, connections: 0 }
  private run: Run | undefined

  constructor(spec: MachineSpec<RealMachine>, parts: MachineParts) {
    this.name = spec.name
    this.spec = spec
    this.parts = parts
    this.port = spec.addressOf?.port ?? parts.board.openPort()
  }

  get traffic(): Traffic {
    return { ...this.counts, connections: this.sockets?.open.size ?? 0 }
  }

  get address(): Promise<string> {
    return this.port.then(({ address }) => address)
  }

  get sockets(): MachineSockets | undefined {
    return this.run?.sockets
  }

  async start(from: 'same' | 'empty' | { copy: DiskCopy }): ReturnType<Machine['start']> {
    const { name, settings, bootstrap, observe, onRoster } = this.spec
    const { board, disk, invite, jitter } = this.parts
    const clock = new ProcessClock()
    const run: Run = (this.run = { clock })
    const contents = from === 'same' ? undefined : from === 'empty' ? [] : from.copy
    const [store, port, ...seeds] = await clock.gate(() =>
      Promise.all([disk.open(contents), this.port, ...bootstrap.map((seed) => seed.port)])
    )
    if (port.isTaken) {
      const holder = board.names.get(port.address)
      throw libraryError(
        'INVALID_OPTION',
        `"${name}" cannot listen at its address: "${holder}" has it. Crash that first.`
      )
    }
    port.isTaken = true
    board.names.set(port.address, name)
    const sockets = (run.sockets = new MachineSockets({ name, port, board, jitter, traffic: this.counts }, clock))
    const node = await assembleNode({
      clock,
      random: systemRandom,
      store: gateStore(store, () => disk.close(), clock),
      storeName: disk.folder,
      createNetwork: (self) => {
        const network = createLibp2pNetwork({ ...self, listen: [port.address], announce: [], sockets }, clock)
        return (run.network = gateNetwork(network, clock))
      },
      invite,
      seeds: seeds.map(({ address }) => address),
      settings,
      onRoster,
      // A handler that outlives its process must not speak for the next one.
      observe: (event) => clock.isKilled || observe(event)
    })
    return { node, clock }
  }

  async crash(): Promise<void> {
    const { run } = this
    this.run = undefined
    run?.clock.kill()
    run?.sockets?.kill()
    await Promise.all([this.parts.disk.close(), run?.network?.end()])
  }

  freeze(): void {
    this.run?.clock.freeze()
  }

  thaw(): void {
    this.run?.clock.thaw()
    this.sockets?.review()
  }

  copyDisk(): Promise<DiskCopy> {
    return this.parts.disk.copy()
  }
}
