/** The one implementation of `TestNetwork`, over either backend. */
import { idPrefixOf } from '../delivery/tasks/task-record.ts'
import * as changes from '../federation/partner-admin.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { libraryError, quote } from '../protocol/errors.ts'
import { checkShortName } from '../protocol/names.ts'
import { nearest } from '../protocol/nearest.ts'
import { checkNetworkOptions, mistake, needsSimulation, schemas, type NetworkSettings } from './arguments.ts'
import type { Backend } from './backend.ts'
import { checkHistory, describeViolations } from './checker/check.ts'
import { LATENESS_MS } from './checker/calls.ts'
import { createDice } from './dice.ts'
import type { FaultRecord, History, Verdict } from './history.ts'
import type { AddOptions, Dice, NetworkOptions, NodeRef, PartitionOptions, ResetOptions } from './interface.ts'
import type { GrantOptions, SetUp, ShapeOptions, TestNetwork, TestNode, WaitOptions } from './interface.ts'
import { NodeHandle } from './node-handle.ts'
import { Recorder } from './recorder.ts'
import { Teams } from './teams.ts'
import { Views } from './views.ts'
import { Waiting } from './waiting.ts'
import { Wires } from './wires.ts'

export function createNetworkOn(backend: Backend, options?: NetworkOptions): TestNetwork {
  const where = backend.kind === 'real' ? 'createTestNetwork' : 'createSimulation'
  return new Network(backend, checkNetworkOptions(where, options))
}

class Network implements TestNetwork {
  readonly kind: Backend['kind']
  readonly random: Dice
  readonly #backend: Backend
  readonly #recorder: Recorder
  readonly #waiting: Waiting
  readonly #views: Views
  readonly #teams: Teams
  readonly #wires = new Wires()
  readonly #nodes = new Map<string, NodeHandle>()
  #closing: Promise<void> | undefined

  constructor(backend: Backend, settings: NetworkSettings) {
    this.kind = backend.kind
    this.random = createDice(settings.seed)
    this.#backend = backend
    this.#recorder = new Recorder(backend, settings)
    this.#waiting = new Waiting(backend)
    this.#teams = new Teams(backend, this.#nodes, this.#waiting)
    this.#views = new Views(this.#recorder, this.#nodes, this.#teams)
    if (settings.record.sampleEveryMs) this.#sampleEvery(settings.record.sampleEveryMs)
  }

  get now(): number {
    return this.#recorder.now
  }

  get nodes(): TestNode[] {
    return [...this.#nodes.values()]
  }

  get history(): History {
    return this.#recorder.history
  }

  async add(name: string, second?: AddOptions | SetUp, third?: SetUp): Promise<TestNode> {
    this.#throwIfClosed()
    const [options = {}, setUp] = typeof second === 'function' && !third ? [{}, second] : [second, third]
    if (typeof options === 'function' || (setUp !== undefined && typeof setUp !== 'function')) {
      throw mistake('`add` takes a name, then any options, then any set-up function.')
    }
    const { agent = name, team, roles, bootstrap, addressOf, ...settings } = checkOptions('add', schemas.add, options)
    for (const short of [name, agent]) checkShortName('agent', short)
    if (team !== undefined) checkShortName('team', team)
    for (const role of roles) checkShortName('role', role)
    if (this.#nodes.has(name)) throw mistake(`There is a node "${name}" already. Replicas share an \`agent\` instead.`)
    const former = addressOf === undefined ? undefined : this.node(addressOf)
    if (former && former.state !== 'down') {
      throw mistake(`"${name}" cannot take the address of "${former.name}", which is ${former.state}. Crash it first.`)
    }
    const [first] = this.#teams.members(team)
    const seeds = bootstrap?.map((ref) => this.node(ref)) ?? (first ? [first] : [])
    const spec = { name, agent, team, roles, settings, bootstrap: seeds.map((seed) => seed.machine) }
    const node = new NodeHandle(this.#backend, this.#recorder, { ...spec, addressOf: former?.machine }, setUp)
    this.#nodes.set(name, node)
    await node.start('same')
    return node
  }

  node(ref: unknown): NodeHandle {
    const node = this.#nodes.get(ref instanceof NodeHandle ? ref.name : (ref as string))
    if (node && (ref === node || ref === node.name)) return node
    if (ref instanceof Promise) throw mistake('A promise was given in place of a node. Write `await net.add(…)`.')
    if (ref instanceof NodeHandle) throw mistake(`The node "${ref.name}" belongs to another network.`)
    if (typeof ref !== 'string') throw mistake(`Expected a node or its name, not ${quote(ref)}.`)
    const known = nearest(ref, this.#nodes.keys(), 3).map(quote)
    const advice = known.length > 0 ? `The nearest names are ${known.join(', ')}.` : 'Add it first.'
    throw mistake(`There is no node ${quote(ref)}. ${advice}`)
  }

  async federate(first: string, second: string): Promise<void> {
    this.#throwIfClosed()
    await this.#teams.federate(first, second)
  }

  grant(options: GrantOptions): Promise<void> {
    return this.#changeGrants(changes.grant, options)
  }

  withdraw(options: GrantOptions): Promise<void> {
    return this.#changeGrants(changes.withdraw, options)
  }

  partition(given: ReadonlyArray<readonly NodeRef[]>, options: PartitionOptions = {}): void {
    const isGroup = (group: unknown) => Array.isArray(group) && group.length > 0
    if (!isGroup(given) || !given.every(isGroup) || Array.isArray(options)) {
      throw mistake('`partition` takes one array of groups, none of them empty, as in partition([[ada, bo], [cy]]).')
    }
    const { reset } = checkOptions('partition', schemas.partition, options)
    const groups = given.map((group) => this.#distinct('partition', group))
    const nodes = this.#distinct('partition', given.flat())
    const sides = groups.map((group) => group.join(', ')).concat(nodes.length < this.#nodes.size ? ['the rest'] : [])
    if (sides.length < 2)
      throw mistake('`partition` was given every node in one group, which parts nothing. Leave some out.')
    const text = `partition ${sides.join(' | ')}${reset ? ', with resets' : ''}`
    this.#rewire({ kind: 'partition', text, nodes, groups, resets: reset })
  }

  block(from: NodeRef, to: NodeRef): void {
    const nodes = this.#distinct('block', [from, to])
    this.#rewire({ kind: 'block', text: `block ${nodes.join(' -> ')}`, nodes })
  }

  unblock(from: NodeRef, to: NodeRef): void {
    const nodes = this.#distinct('unblock', [from, to])
    this.#rewire({ kind: 'unblock', text: `unblock ${nodes.join(' -> ')}`, nodes })
  }

  reset(first: NodeRef, second: NodeRef, options: ResetOptions = {}): void {
    this.#throwIfClosed()
    const { deliverLate } = checkOptions('reset', schemas.reset, options)
    const nodes = this.#distinct('reset', [first, second])
    if (deliverLate && !this.#backend.resetAndDeliverLate) throw needsSimulation('deliverLate')
    const text = `reset ${nodes.join(' and ')}${deliverLate ? ', delivering late' : ''}`
    this.#recorder.fault({ kind: 'reset', text, nodes })
    this.#backend[deliverLate ? 'resetAndDeliverLate' : 'reset']?.(this.node(first).machine, this.node(second).machine)
  }

  shape(options: ShapeOptions): void {
    const { from: source, to: target, ...slowness } = checkOptions('shape', schemas.shape, options)
    const settings = Object.entries(slowness).filter(([, value]) => value !== undefined)
    if (settings.length === 0) throw mistake('`shape` needs `latencyMs`, `jitterMs` or `bytesPerSecond`.')
    const [from, to] = [source, target].map((ref) => (ref === undefined ? undefined : this.node(ref).name))
    const how = settings.map(([setting, value]) => `${setting} ${Math.round(value)}`).join(', ')
    const text = `shape ${from ?? 'all'} -> ${to ?? 'all'}: ${how}`
    const nodes = this.#distinct('shape', [from ?? [], to ?? []].flat())
    this.#rewire({ kind: 'shape', text, nodes, shape: { from, to, ...slowness } })
  }

  heal(): void {
    this.#rewire({ kind: 'heal', text: 'heal', nodes: [] })
  }

  sleep(ms: number): Promise<void> {
    return this.#waiting.sleep(ms)
  }

  async until(goal: (() => unknown) | PromiseLike<unknown>, options: WaitOptions = {}): Promise<any> {
    const timeoutMs = this.#timeoutOf('until', options)
    if (typeof goal === 'function') {
      if (await this.#waiting.poll(timeoutMs, goal)) return undefined
    } else {
      if (typeof goal?.then !== 'function')
        throw mistake(`\`until\` takes a function or a promise, not ${quote(goal)}.`)
      const reached = await this.#waiting.within(timeoutMs, goal)
      if (reached) return reached.value
    }
    const what = typeof goal === 'function' ? quote(String(goal)) : 'a promise'
    throw libraryError('TIMED_OUT', `Still waiting for ${what} after ${timeoutMs} ms. Raise \`timeoutMs\` if need be.`)
  }

  async converged(options: WaitOptions = {}): Promise<number> {
    const timeoutMs = this.#timeoutOf('converged', options)
    const startedAt = this.now
    const difference = await this.#lastDifference(timeoutMs)
    if (difference) throw libraryError('TIMED_OUT', `Views still differ after ${timeoutMs} ms: ${difference}.`)
    this.history.agreements.push(this.now)
    return this.now - startedAt
  }

  note(text: string): void {
    if (typeof text !== 'string') throw mistake(`\`note\` takes text, not ${quote(text)}.`)
    this.#recorder.note(text)
  }

  watch(listener: Parameters<TestNetwork['watch']>[0]): () => void {
    if (typeof listener !== 'function') throw mistake('`watch` takes a function.')
    this.#recorder.watchers.add(listener)
    return () => void this.#recorder.watchers.delete(listener)
  }

  async verdict(options: WaitOptions = {}): Promise<Verdict> {
    const timeoutMs = this.#timeoutOf('verdict', options)
    if (!this.#wires.isHealed) this.heal()
    for (const node of this.#nodes.values()) {
      if (node.state === 'frozen') node.thaw()
      if (node.isDiskFull) node.freeDisk()
    }
    const startedAt = this.now
    const open = this.history.calls.filter((call) => !call.oneWay && !call.end)
    const difference = await this.#lastDifference(timeoutMs)
    this.history.settlings.push({ startedAt, endedAt: this.now, difference })
    for (const call of open) {
      const leftMs = Math.max(startedAt, call.startedAt + call.timeoutMs) + 2 * LATENESS_MS[this.kind] - this.now
      if (!call.end) await this.#waiting.poll(leftMs, () => call.end)
    }
    await this.#auditTasks(timeoutMs)
    if (this.#recorder.settings.sampleEveryMs) await this.#waiting.within(timeoutMs, this.#views.sample())
    return checkHistory(this.history, this.now)
  }

  async check(options?: WaitOptions): Promise<void> {
    const verdict = await this.verdict(options)
    if (verdict.ok) return
    const replay = this.kind === 'simulated' ? ` with the seed ${JSON.stringify(this.history.seed)}` : ''
    const message = `A promise was broken${replay}:\n${describeViolations(verdict.violations)}`
    throw libraryError('PROMISE_BROKEN', message, { outcome: 'failed', details: verdict })
  }

  close(): Promise<void> {
    this.#waiting.stop()
    const retire = () => Promise.all(Array.from(this.#nodes.values(), (node) => node.retire()))
    return (this.#closing ??= retire()
      .finally(() => this.#backend.close())
      .then(() => {}))
  }

  async #changeGrants(change: typeof changes.grant, options: GrantOptions): Promise<void> {
    this.#throwIfClosed()
    const { from, to, ...names } = checkOptions(change.name, schemas.grant, options)
    await this.#teams.change(from, (admin) => change(admin, to, names))
  }

  async #auditTasks(timeoutMs: number): Promise<void> {
    const senders = new Map(this.history.tasks.filter(({ isStored }) => isStored).map(({ id, node }) => [id!, node]))
    const audits = [...senders].flatMap(([id, name]) => {
      const node = this.node(name)
      // A node with a new disk has a new ID, and would look for the task at other nodes.
      const isSender = node.state === 'running' && id.startsWith(idPrefixOf(node.id))
      return isSender ? [node.audit(id, (work) => this.#waiting.within(timeoutMs, work))] : []
    })
    await Promise.all(audits)
  }

  async #lastDifference(timeoutMs: number): Promise<string | undefined> {
    let difference: string | undefined = '`find` has not answered'
    await this.#waiting.poll(timeoutMs, async () => !(difference = await this.#views.difference()))
    return difference
  }

  #sampleEvery(intervalMs: number): void {
    const sample = () => {
      this.#sampleEvery(intervalMs)
      void this.#views.sample()
    }
    this.#waiting.after(intervalMs, sample, { background: true })
  }

  #rewire(fault: Omit<FaultRecord, 'at'>): void {
    this.#throwIfClosed()
    this.#wires.apply(this.#recorder.fault(fault))
    this.#backend.rewire(this.#wires.wireOf)
  }

  #distinct(where: string, refs: readonly unknown[]): string[] {
    const names = new Set<string>()
    for (const { name } of refs.map((ref) => this.node(ref))) {
      if (names.has(name)) throw mistake(`\`${where}\` was given "${name}" twice.`)
      names.add(name)
    }
    return [...names]
  }

  #timeoutOf(where: string, options: WaitOptions): number {
    this.#throwIfClosed()
    return checkOptions(where, schemas.wait, options).timeoutMs
  }

  #throwIfClosed(): void {
    if (this.#closing) throw libraryError('CLOSED', 'This network has been closed. Make another.')
  }
}
