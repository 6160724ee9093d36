/** Gets a new task onto the disk of a node that outlives this command, or else leaves none that could still start. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { NodePeers, ReachNode, SendOptions, Task, TaskStatus } from 'agent-reach'
import { withTimeLimit } from '../common/time-limit.ts'
import { InDoubt, isReachError, Refusal } from '../failure.ts'
import { peersOf, throwIfCutOff } from '../cli/join.ts'

const FIND_HOLDER_MS = 2000
const LOOK_AGAIN_MS = 100
const ACCEPT_MS = 5000
const HOLD_MS = 15_000

export interface Order {
  capability: string
  input: unknown
  options: SendOptions
}

type Keeper = NodePeers['peers'][number]

export interface Handed {
  task: Task
  /** Absent if a provider has it, or an earlier command sent it under the same key. */
  keeper?: Keeper
  hasProvider: boolean
}

export async function isProvided(node: ReachNode, capability: string, to?: string): Promise<boolean> {
  const providers = (await node.find(capability))
    .filter(({ name, aliases }) => name === capability || aliases?.includes(capability))
    .flatMap((found) => found.providers)
  return providers.some(({ agent, id }) => [undefined, agent, id].includes(to))
}

/** Whether a provider says in time that it has the task. */
export function isTaken(task: Task, limitMs = ACCEPT_MS, stop?: AbortSignal): Promise<boolean> {
  return withTimeLimit(limitMs, stop, (signal) => task.accepted({ signal })).then(
    () => true,
    () => false
  )
}

export class HandOver {
  private readonly node: ReachNode
  private readonly isOperator: boolean
  private readonly order: Order
  private readonly stop: AbortSignal
  /** Why none of the providers matches. */
  private mismatch: string | undefined

  constructor(node: ReachNode, isOperator: boolean, order: Order, stop: AbortSignal) {
    this.node = node
    this.isOperator = isOperator
    this.order = order
    this.stop = stop
  }

  /** The handler sees a keeper as its caller, so one of another agent is the last resort. */
  async run(): Promise<Handed> {
    const { affinity, delayMs, key } = this.order.options
    const { keepers, hasProvider } = await this.findHolders()
    // The order of an affinity key holds among one node's tasks, so all of them should go through the same one.
    const first = keepers.filter(({ agent }) => agent === this.node.name || affinity !== undefined)
    const last = keepers.filter((keeper) => !first.includes(keeper))
    // A repeated key may find its task here, with no provider running.
    const mayGoDirect = delayMs === undefined && (hasProvider || key !== undefined)
    const handed =
      (await this.toKeeper(first)) ??
      (mayGoDirect ? await this.toProvider(hasProvider ? ACCEPT_MS : 0) : undefined) ??
      (await this.toKeeper(last))
    if (handed) return { ...handed, hasProvider }
    this.throwIfStopped()
    await throwIfCutOff(this.node)
    throw new Refusal(this.explain(hasProvider))
  }

  private async findHolders(): Promise<{ keepers: Keeper[]; hasProvider: boolean }> {
    const { options } = this.order
    const mayLendAnyName = this.isOperator && options.key === undefined
    for (const end = performance.now() + FIND_HOLDER_MS; ; await sleep(LOOK_AGAIN_MS)) {
      this.throwIfStopped()
      const [hasProvider, { peers }] = await Promise.all([this.hasProvider(), peersOf(this.node)])
      const keepers = peers
        .filter(({ agent, isKeeper }) => isKeeper && (mayLendAnyName || agent === this.node.name))
        .toSorted((a, b) => (a.id < b.id ? -1 : 1))
      if (keepers.length > 0 || (hasProvider && !options.delayMs) || performance.now() >= end)
        return { keepers, hasProvider }
    }
  }

  private async hasProvider(): Promise<boolean> {
    const { capability, options } = this.order
    const { to, version, tags, fallback } = options
    if ((version ?? tags ?? fallback) === undefined) return isProvided(this.node, capability, to)
    const { candidates, leftOut, notes } = await this.node.explain(capability, { to, version, tags, fallback })
    this.mismatch = candidates.length === 0 && leftOut.length > 0 ? notes.at(-1)?.replace(/\.$/, '') : undefined
    return candidates.length > 0
  }

  /** Not ended by Ctrl-C, which would leave it unknown whether the keeper has the task. */
  private async toKeeper(keepers: Keeper[]): Promise<{ task: Task; keeper: Keeper } | undefined> {
    for (const keeper of keepers) {
      this.throwIfStopped()
      try {
        const id = await this.node.call<string>('reach.tasks.hold', this.order, { to: keeper.id, timeoutMs: HOLD_MS })
        return { task: this.node.task(id), keeper }
      } catch (error) {
        if (!isReachError(error)) throw error
        if (error.outcome !== 'not-run') {
          const fault = `"${keeper.agent}" may be holding the task, but did not say so (${error.code}).`
          throw new InDoubt(`${fault} Look for it with \`reach tasks\` before you send it again.`)
        }
        if (!['UNREACHABLE', 'NO_PROVIDER', 'DEADLINE', 'DENIED'].includes(error.code)) throw error
      }
    }
    return undefined
  }

  private async toProvider(limitMs: number): Promise<{ task: Task } | undefined> {
    const { capability, input, options } = this.order
    this.throwIfStopped()
    let isNew = false
    const stopObserving = this.node.observe(({ type }) => (isNew ||= ['task.stored', 'task.replayed'].includes(type)))
    const task = await this.node.send(capability, input, options).finally(stopObserving)
    const earlier = isNew ? undefined : await task.status()
    // What an earlier command has handed over is not this one's to take back.
    if (earlier && (earlier.provider || earlier.state !== 'waiting')) return { task }
    return (await isTaken(task, limitMs, this.stop)) ? { task } : this.takeBack(task, await task.cancel())
  }

  private async takeBack(task: Task, { error, provider, state }: TaskStatus): Promise<{ task: Task } | undefined> {
    if (state === 'done' || (state === 'dead' && error?.outcome !== 'not-run')) return { task }
    if (state === 'dead') {
      // The user has the refusal and the input, so a dead letter would only be litter.
      await task.result().finally(() => this.node.deadLetters.discard(task.id))
    }
    if (error?.outcome === 'not-run') return undefined
    throw new InDoubt(
      `The task ${task.id} went to "${provider?.agent ?? 'a provider'}", which did not say that it has it. ` +
        'It has been canceled, but may have run or may yet run there. Find out before you send it again.'
    )
  }

  private throwIfStopped(): void {
    if (this.stop.aborted) throw new Refusal('Interrupted. This command has left no task behind.')
  }

  private explain(hasProvider: boolean): string {
    const { capability, options } = this.order
    const { name } = this.node
    const fault = options.delayMs
      ? 'A delayed task needs a node that stays up'
      : hasProvider
        ? `No provider of "${capability}" took the task within ${ACCEPT_MS / 1000}s`
        : (this.mismatch ?? `No ${options.to ? `instance of "${options.to}"` : 'agent'} provides "${capability}"`)
    const advice = !this.isOperator
      ? `No node of "${name}" can hold it: run \`reach up\` with this invite.`
      : options.key === undefined
        ? 'No node can hold it: run `reach up`.'
        : `A key belongs to its agent, so only a node of "${name}" can hold this one: run \`reach up --name ${name}\`.`
    return `${fault}. ${advice} This command has left no task behind.`
  }
}
