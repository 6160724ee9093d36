/** A scenario's hold on one machine: its states, and the faults that move it between them. */
import type { ReachNode, Task } from '../api.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { libraryError, quote, type Outcome, type ReachError } from '../protocol/errors.ts'
import { qualify } from '../protocol/names.ts'
import type { Roster } from '../trust/roster.ts'
import { mistake, needsSimulation, schemas } from './arguments.ts'
import type { Backend, Machine, MachineSpec } from './backend.ts'
import { gateDeadLetters, gateTask, type Gate } from './gated-tasks.ts'
import type { FaultKind, FaultRecord } from './history.ts'
import type { Backup, NodeProcess, NodeState, RestartOptions, SetUp, TestNode, Traffic } from './interface.ts'
import { Process } from './process.ts'
import type { Recorder } from './recorder.ts'
import type { Who } from './witness.ts'

const UP: readonly NodeState[] = ['starting', 'running', 'frozen', 'stopping']

export class NodeHandle implements TestNode {
  readonly name: string
  readonly agent: string
  readonly team: string | undefined
  id = ''
  /** Of its latest run. */
  roster: Roster | undefined
  state: NodeState = 'down'
  isDiskFull = false
  readonly #backend: Backend
  readonly #recorder: Recorder
  readonly #machine: Machine
  readonly #setUp: SetUp | undefined
  readonly #copies = new WeakMap<object, unknown>()
  #process: Process | undefined
  /** The node as the backend gave it, with nothing recorded. */
  #node: ReachNode | undefined
  #halting: void | Promise<void> = undefined
  #isRetired = false

  constructor(backend: Backend, recorder: Recorder, spec: Omit<MachineSpec, 'observe'>, setUp: SetUp | undefined) {
    this.name = spec.name
    this.agent = spec.agent
    this.team = spec.team
    this.#backend = backend
    this.#recorder = recorder
    this.#setUp = setUp
    this.#machine = backend.addMachine({
      ...spec,
      onRoster: (roster) => (this.roster = roster),
      observe: (event) => this.#process?.witness.observe(event)
    })
  }

  get machine(): Machine {
    return this.#machine
  }

  get traffic(): Traffic {
    return this.#machine.traffic
  }

  /** Of a running node. */
  get unwatched(): ReachNode {
    return this.#node!
  }

  /** As a history has it. */
  get who(): Who {
    return { node: this.name, agent: this.team === undefined ? this.agent : qualify(this.team, this.agent) }
  }

  get provided(): Iterable<string> {
    return this.#process?.provided ?? []
  }

  readonly provide: ReachNode['provide'] = (name: string, second: any, third?: any) =>
    this.#face().provide<any, any>(name, second, third)

  readonly notify: ReachNode['notify'] = (...request) => this.#face().notify(...request)

  readonly call: ReachNode['call'] = (...request) => this.#use((face) => face.call(...request))

  readonly callAll: ReachNode['callAll'] = (...request) => this.#use((face) => face.callAll(...request))

  readonly send: ReachNode['send'] = async (...request) =>
    this.task((await this.#use((face) => face.send(...request))).id)

  readonly #gate: Gate = (work) => this.#use(work)

  readonly task = (id: string): Task => gateTask(id, () => this.#face().task(id), this.#gate)

  readonly tasks: ReachNode['tasks'] = (options) => this.#use((face) => face.tasks(options))

  readonly deadLetters = gateDeadLetters(
    () => this.#face().deadLetters,
    this.#gate,
    ({ id }) => this.task(id)
  )

  readonly publish: ReachNode['publish'] = (event, value) => this.#face().publish(event, value)

  readonly subscribe: ReachNode['subscribe'] = (event: string, second: any, third?: any) =>
    this.#face().subscribe(event, second, third)

  readonly find: ReachNode['find'] = (...search) => this.#use((face) => face.find(...search))

  freeze(): void {
    this.#expect('freeze', ['running'])
    this.#setFrozen(true)
    this.#machine.freeze()
  }

  thaw(): void {
    this.#expect('thaw', ['frozen'])
    this.#setFrozen(false)
    this.#machine.thaw()
  }

  async crash(): Promise<void> {
    this.#expect('crash', UP)
    this.#record('crash', 'crash')
    await this.#halt()
  }

  async stop(options: { graceMs?: number } = {}): Promise<void> {
    const checked = checkOptions('stop', schemas.stop, options)
    this.#expect('stop', ['running', 'stopping'])
    const process = this.#process!
    if (this.state === 'running') this.#record('stop', 'stop')
    this.state = 'stopping'
    try {
      await process.unlessDead(this.#node!.close(checked))
    } catch (error) {
      // A crash on the way has stopped it all the same.
      if (this.#process === process) throw error
    } finally {
      await (this.#process === process ? this.#halt() : this.#halting)
    }
  }

  async restart(options: RestartOptions = {}): Promise<void> {
    const { disk } = checkOptions('restart', schemas.restart, options)
    const isBackup = this.#copies.has(disk as object)
    if (disk !== 'same' && disk !== 'empty' && !isBackup) {
      throw mistake(`\`disk\` is "same", "empty" or a backup of "${this.name}" from \`backUp\`, not ${quote(disk)}.`)
    }
    this.#expect('restart', [...UP, 'down'])
    if (this.state !== 'down') {
      this.#record('crash', 'crash')
      void this.#halt()
    }
    const diskAsOf = isBackup ? (disk as Backup).at : disk === 'empty' ? 0 : undefined
    const how = isBackup ? ' from an old disk' : disk === 'empty' ? ' with an empty disk' : ''
    this.#record('restart', 'restart', { diskAsOf }, how)
    if (disk !== 'same') this.#setDiskFull(false)
    await this.start(disk === 'same' || disk === 'empty' ? disk : { copy: this.#copies.get(disk as object) })
  }

  async backUp(): Promise<Backup> {
    this.#expect('back up', [...UP, 'down'])
    const backup = { node: this.name, at: this.#recorder.now }
    await this.#halting
    this.#copies.set(backup, await this.#machine.copyDisk())
    return backup
  }

  async cutPower(options: { lose?: 'all' | 'some' } = {}): Promise<void> {
    const { lose } = checkOptions('cutPower', schemas.cutPower, options)
    if (!this.#machine.cutPower) throw needsSimulation('cutPower')
    this.#expect('cut the power of', UP)
    this.#record('power-cut', 'cut the power of')
    await this.#halt(() => this.#machine.cutPower?.(lose))
  }

  fillDisk(): void {
    if (!this.#machine.setDiskFull) throw needsSimulation('fillDisk')
    this.#setDiskFull(true)
  }

  freeDisk(): void {
    if (!this.#machine.setDiskFull) throw needsSimulation('freeDisk')
    this.#setDiskFull(false)
  }

  stepClock(byMs: number): void {
    if (!Number.isFinite(byMs)) throw mistake(`\`stepClock\` takes milliseconds, not ${quote(byMs)}.`)
    if (!this.#machine.stepClock) throw needsSimulation('stepClock')
    this.#record('clock-step', 'step the clock of', { byMs }, ` by ${Math.round(byMs)} ms`)
    this.#machine.stepClock(byMs)
  }

  async start(disk: Parameters<Machine['start']>[0]): Promise<void> {
    const process = (this.#process = new Process(this.#backend, this.#recorder, this.who))
    const step = async <T>(work: () => T | PromiseLike<T>) => {
      if (this.#process !== process) throw this.#down('went down while it was starting')
      return process.unlessDead(work())
    }
    this.state = 'starting'
    try {
      await step(() => this.#halting)
      const { node, clock } = await step(() => this.#machine.start(disk))
      await step(() => {
        this.#node = node
        this.id = node.id
        const face = process.attach(node, clock, async (options) => {
          if (this.#process === process) await this.stop(options)
          return node.close(options)
        })
        return this.#setUp?.(face)
      })
      if (this.#process === process) this.state = 'running'
    } catch (error) {
      if (this.#process === process) await this.#halt()
      throw error
    }
  }

  /** For a verdict: lets one of a running node's tasks end, if it does so `inTime`, and records how it stands. */
  async audit(id: string, inTime: (ending: Promise<unknown>) => Promise<unknown>): Promise<void> {
    const process = this.#process!
    const task = this.#node!.task(id)
    await inTime(task.result().catch(() => {}))
    if (this.#process === process) await inTime(process.witness.tasks.audit(task))
  }

  /** The network is closing. */
  async retire(): Promise<void> {
    this.#isRetired = true
    await (this.state === 'down' ? this.#halting : this.#halt())
  }

  #halt(kill = () => this.#machine.crash()): void | Promise<void> {
    this.#process?.die(this.#down('went down before this could end', 'unknown'))
    this.#process = this.#node = undefined
    this.state = 'down'
    // A start that was cut short may have been waiting for an earlier halt.
    return (this.#halting = Promise.all([this.#halting, kill()]).then(() => {}))
  }

  #setFrozen(isFrozen: boolean): void {
    const kind = isFrozen ? 'freeze' : 'thaw'
    this.state = isFrozen ? 'frozen' : 'running'
    this.#process?.setFrozen(isFrozen)
    this.#record(kind, kind)
  }

  #setDiskFull(isFull: boolean): void {
    if (this.isDiskFull === isFull) return
    this.isDiskFull = isFull
    this.#machine.setDiskFull?.(isFull)
    this.#record(isFull ? 'disk-full' : 'disk-freed', isFull ? 'fill the disk of' : 'free the disk of')
  }

  async #use<T>(work: (face: NodeProcess) => Promise<T>): Promise<T> {
    const face = this.#face()
    return this.#process!.unlessDead(work(face))
  }

  #face(): NodeProcess {
    const face = this.state === 'frozen' ? undefined : this.#process?.face
    if (!face) throw this.#down(`is ${this.state}. Check its \`state\` before using it`)
    return face
  }

  #down(what: string, outcome: Outcome = 'not-run'): ReachError {
    return libraryError('NODE_DOWN', `The node "${this.name}" ${what}.`, { outcome })
  }

  #expect(verb: string, states: readonly NodeState[]): void {
    if (this.#isRetired) throw libraryError('CLOSED', `Cannot ${verb} "${this.name}": its network has been closed.`)
    if (!states.includes(this.state)) throw mistake(`Cannot ${verb} "${this.name}": it is ${this.state}.`)
  }

  #record(kind: FaultKind, verb: string, more?: Partial<FaultRecord>, how = ''): void {
    this.#recorder.fault({ kind, text: `${verb} ${this.name}${how}`, nodes: [this.name], ...more })
  }
}
