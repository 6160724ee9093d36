/** What `createTestNetwork` and `createSimulation` both give, so that a scenario is written once. */
import type { NodeOptions, ReachNode } from '../api.ts'
import type { History, Verdict } from './history.ts'
import type { Seed } from './seeded-random.ts'

export interface NetworkOptions {
  /** Seeds `net.random` and, in a simulation, all else: the same seed gives the same history. Defaults to 1. */
  seed?: Seed
  record?: RecordOptions
}

/** Turn these down for thousands of nodes or days of running. Faults, notes and totals are always kept. */
export interface RecordOptions {
  /** Keep each call, task, event and run of a handler. Without them only views are checked. Defaults to true. */
  calls?: boolean
  /** How often views are sampled, or `false` for never. Defaults to 250 ms. */
  sampleEveryMs?: number | false
  /** How many nodes each sample asks, taking turns. Defaults to 16. */
  sampleNodes?: number
  /** Keep every event of every node too. Defaults to false. */
  events?: boolean
}

type Calling = 'call' | 'callAll' | 'notify'
type Tasks = 'send' | 'task' | 'tasks' | 'deadLetters'

/** A node, or its name. */
export type NodeRef = TestNode | string

export interface AddOptions extends Pick<
  NodeOptions,
  'tags' | 'weight' | 'ready' | 'health' | 'healthEveryMs' | 'minSimilarity' | 'graceMs' | 'maxStoredBytes'
> {
  /** Replicas share an agent name. Defaults to the node's name. */
  agent?: string
  /** A team is made by naming it. Nodes with none are one more team, which has no partners. */
  team?: string
  roles?: readonly string[]
  /** The nodes to join through, which keep their addresses across restarts. Defaults to its team's first node. */
  bootstrap?: readonly NodeRef[]
  /** Listen where this node did, which must be down, as a new machine that is given an old address. */
  addressOf?: NodeRef
}

export interface GrantOptions {
  /** Two teams that `federate` has joined. */
  from: string
  to: string
  capabilities?: readonly string[]
  events?: readonly string[]
}

/** The node's program. It runs at each start, so it is the place for `provide`. */
export type SetUp = (node: NodeProcess) => unknown

/** One run of a node. After a crash nothing in it moves again: its calls and sleeps never settle. */
export interface NodeProcess extends ReachNode {
  /** Takes time on this node's clock, which stops while it is frozen. Rejects with the reason if `signal` aborts. */
  sleep(this: void, ms: number, signal?: AbortSignal): Promise<void>
}

export type NodeState = 'starting' | 'running' | 'frozen' | 'stopping' | 'down'

/** A node's disk as it once was. */
export interface Backup {
  readonly node: string
  readonly at: number
}

export interface RestartOptions {
  /** Defaults to `same`. An empty disk gives the node a new ID. */
  disk?: 'same' | 'empty' | Backup
}

/**
 * A scenario's hold on a node, through all its restarts. Using a node that is frozen or down fails with `NODE_DOWN`,
 * and so does a call whose node crashes before it ends. The handle of a task lasts through restarts too.
 */
export interface TestNode extends Pick<ReachNode, Calling | Tasks | 'publish' | 'subscribe' | 'find' | 'provide'> {
  /** The name given to `add`. */
  readonly name: string
  readonly agent: string
  readonly team: string | undefined
  /** The peer ID of its latest run. */
  readonly id: string
  readonly state: NodeState
  /** Over all its runs, except `connections`, which it holds now. */
  readonly traffic: Traffic

  /** As SIGSTOP: its timers and its disk wait, and peers meet silence. */
  freeze(): void
  thaw(): void
  /** As SIGKILL: peers see its sockets close, and its disk keeps all that was written. */
  crash(): Promise<void>
  /** Drains and says goodbye, as `close` does. */
  stop(options?: { graceMs?: number }): Promise<void>
  /** Crashes the node if it is up, starts it and runs its set-up again. */
  restart(options?: RestartOptions): Promise<void>
  /** Copies its disk, for `restart`. The node may be up or down. */
  backUp(): Promise<Backup>

  /** Simulation only. Peers meet silence, and the disk loses all its unsynced writes (the default) or the last few. */
  cutPower(options?: { lose?: 'all' | 'some' }): Promise<void>
  /** Simulation only. Writes fail until `freeDisk`. */
  fillDisk(): void
  freeDisk(): void
  /** Simulation only. Moves the node's date either way, for good. Before any traffic, this is plain skew. */
  stepClock(byMs: number): void
}

export interface Traffic {
  sentBytes: number
  receivedBytes: number
  dials: number
  connections: number
}

export interface PartitionOptions {
  /** Reset connections across the split and refuse new ones, in place of silence. */
  reset?: boolean
}

export interface ResetOptions {
  /** Simulation only. The second node is not told, and still gets the bytes that were on their way to it. */
  deliverLate?: boolean
}

export interface ShapeOptions {
  /** With neither, every wire is shaped. With one, all wires from or to that node. Each wire runs one way. */
  from?: NodeRef
  to?: NodeRef
  latencyMs?: number
  /** Up to this much more, at random. Bytes stay in order. */
  jitterMs?: number
  /** For each wire, shared by its connections. */
  bytesPerSecond?: number
}

export interface WaitOptions {
  /** Defaults to 60 s. */
  timeoutMs?: number
}

/** The scenario's own seeded choices. */
export interface Dice {
  /** Uniform in [0, 1). */
  fraction(this: void): number
  between(this: void, least: number, most: number): number
  chance(this: void, probability: number): boolean
  pick<T>(this: void, choices: readonly T[]): T
}

/**
 * In a simulation, time runs by itself while any promise from the network or its nodes is pending, and stands still
 * otherwise. Wait with `sleep` and `until`, never with real timers.
 */
export interface TestNetwork {
  readonly kind: 'real' | 'simulated'
  /** Milliseconds since the network was made. Every time in the history is on this scale. */
  readonly now: number
  readonly random: Dice
  /** In the order added, those that are down too. */
  readonly nodes: readonly TestNode[]
  /** Plain data, which grows as the scenario runs. */
  readonly history: History

  /** Resolves once the node is up and its set-up has run. Others may not know of it yet: see `converged`. */
  add(name: string, setUp?: SetUp): Promise<TestNode>
  add(name: string, options: AddOptions, setUp?: SetUp): Promise<TestNode>
  node(name: string): TestNode

  /** Each team adds the other as a partner, under its own name. Nothing is granted yet. */
  federate(first: string, second: string): Promise<void>
  /** Resolves once the granting team's running nodes have the change, or after 2 s if some are cut off. */
  grant(options: GrantOptions): Promise<void>
  withdraw(options: GrantOptions): Promise<void>

  /** Replaces any earlier partition. Nodes that are not listed, later ones too, form one more group. */
  partition(groups: ReadonlyArray<readonly NodeRef[]>, options?: PartitionOptions): void
  /** Silently, and in this direction only. */
  block(from: NodeRef, to: NodeRef): void
  unblock(from: NodeRef, to: NodeRef): void
  /** Breaks the connections between two nodes, once. They may connect again. */
  reset(first: NodeRef, second: NodeRef, options?: ResetOptions): void
  /** Where several shapes cover a wire, the latest value of each setting holds. */
  shape(options: ShapeOptions): void
  /** Lifts every partition, block and shape. Nodes stay as they are. */
  heal(): void

  sleep(ms: number): Promise<void>
  /** Lets time pass until the condition holds or the promise settles. Rejects with `TIMED_OUT`. */
  until(condition: () => unknown, options?: WaitOptions): Promise<void>
  until<T>(promise: PromiseLike<T>, options?: WaitOptions): Promise<T>
  /**
   * Waits until `find` on each running node shows just what the running nodes provide, and gives the milliseconds that
   * took. Rejects with `TIMED_OUT`, naming a difference.
   */
  converged(options?: WaitOptions): Promise<number>
  /** Puts a line in the history. */
  note(text: string): void
  /** Hears each fault and note as it is recorded. Returns the function that stops it. */
  watch(listener: (line: { at: number; text: string }) => void): () => void

  /**
   * Heals the network, thaws nodes and frees disks; waits for open calls to end and, for up to `timeoutMs` each, for views to
   * converge and tasks to end; then checks the history against the promises. Stop any load first.
   */
  verdict(options?: WaitOptions): Promise<Verdict>
  /** As `verdict`, but rejects with `PROMISE_BROKEN` if a promise was broken. */
  check(options?: WaitOptions): Promise<void>
  /** Kills every node and removes their data. The history stays readable. Pending sleeps never settle. */
  close(): Promise<void>
}
