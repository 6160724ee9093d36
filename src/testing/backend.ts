/**
 * What real sockets and the simulator each supply. `createNetworkOn(backend, options)` adds all the rest: it checks
 * arguments and states, so a backend is never asked to thaw a node that is down, or to start one that is up.
 */
import type { ReachNode } from '../api.ts'
import type { Parts } from '../assemble.ts'
import type { Settings } from '../options.ts'
import type { Clock } from '../protocol/ports.ts'
import type { TeamKey } from '../trust/team-key.ts'
import type { Traffic } from './interface.ts'

/** One direction between two machines. */
export interface Wire {
  /** `silent`: nothing arrives until it opens again. `reset`: connections break, and dials are refused. */
  readonly state: 'open' | 'silent' | 'reset'
  readonly latencyMs: number
  readonly jitterMs: number
  /** `Infinity` for no cap. */
  readonly bytesPerSecond: number
}

/** By the machines' names. */
export type WireOf = (from: string, to: string) => Wire

export interface Backend<M extends Machine = Machine> {
  readonly kind: 'real' | 'simulated'
  /** The scenario's clock, which no fault touches. */
  readonly clock: Pick<Clock, 'now' | 'after'>
  /** Keeps time running until the function that it returns is called. Only for time that does not run by itself. */
  keepTimeRunning?(): () => void
  teamKey(team: string): TeamKey
  /** Starts nothing yet. */
  addMachine(spec: MachineSpec<M>): M
  /** Called after each change to the wires, which are all open and unshaped at first. It covers later machines too. */
  rewire(wireOf: WireOf): void
  /** Breaks the connections between two machines, and loses the bytes in flight. */
  reset(first: M, second: M): void
  /** As `reset`, but `second` is not told, and still gets what was on its way. */
  resetAndDeliverLate?(first: M, second: M): void
  /** Called once, after every machine has been crashed. Leaves no file, socket or timer. */
  close(): Promise<void>
}

export interface MachineSpec<M extends Machine = Machine> {
  name: string
  agent: string
  /** Without one, the network's own. */
  team?: string | undefined
  roles: readonly string[]
  settings: Settings
  /** Each has been started before. */
  bootstrap: readonly M[]
  /** A machine that is down, whose address this one takes. */
  addressOf?: M
  /** For `assembleNode`, at each start. */
  observe: NonNullable<Parts['observe']>
  onRoster?: Parts['onRoster']
}

/** A disk and an address, both of which outlast the processes that run there. */
export interface Machine<DiskCopy = unknown> {
  readonly traffic: Traffic
  /** A multiaddr with no peer ID. */
  readonly address: Promise<string>
  /** `clock` is the one that the node was given: it waits while the machine is frozen, and dies with the process. */
  start(disk: 'same' | 'empty' | { copy: DiskCopy }): Promise<{ node: ReachNode; clock: Pick<Clock, 'after'> }>
  /**
   * Silences the process before it returns, and resolves once the machine can start again. Also called on a frozen
   * process, on one whose node has closed, and on one that is starting, whose `start` then need not settle.
   */
  crash(): void | Promise<void>
  freeze(): void
  thaw(): void
  /** Of a machine that is up, frozen or down. A copy may be started from many times. */
  copyDisk(): DiskCopy | Promise<DiskCopy>

  /** In place of `crash`. */
  cutPower?(lose: 'all' | 'some'): void
  setDiskFull?(isFull: boolean): void
  stepClock?(byMs: number): void
}
