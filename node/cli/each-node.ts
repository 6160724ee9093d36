/** Asks several of the team's nodes one question, for what each of them keeps by itself. */
import type { ReachNode } from 'agent-reach'
import { messageOf, Refusal, UsageError } from '../failure.ts'
import { peersOf, throwIfCutOff } from './join.ts'
import { note } from '../terminal.ts'

export const ANSWER_MS = 10_000
/** Each costs a handshake. */
const ASKED_AT_ONCE = 16

export interface Instance {
  agent: string
  id: string
}

export async function everyInstance(node: ReachNode): Promise<Instance[]> {
  await throwIfCutOff(node)
  const { peers, lost } = await peersOf(node)
  for (const { agent, id } of lost) note(`warning: ${agent} ${id} is out of reach, and was not asked.`)
  return peers.map(({ agent, id }) => ({ agent, id }))
}

/** An agent's name stands for several instances only with `all`, so that nobody drains a whole fleet by mistake. */
export async function instancesOf(node: ReachNode, target: string, all: boolean): Promise<Instance[]> {
  await throwIfCutOff(node)
  const { peers } = await peersOf(node)
  const found = peers
    .filter(({ agent, id }) => target === agent || target === id)
    .map(({ agent, id }) => ({ agent, id }))
    .toSorted((a, b) => (a.id < b.id ? -1 : 1))
  if (found.length === 0) throw new Refusal(`No instance of "${target}" is running. \`reach ls\` shows the agents.`)
  if (found.length === 1 || all) return found
  const ids = found.map(({ id }) => id).join(', ')
  throw new UsageError(`"${target}" has ${found.length} instances. Add --all, or name one: ${ids}.`)
}

/** Goes through the instances a few at a time. An error from `visit` is its own to catch. */
export async function forEachInstance(instances: Instance[], visit: (instance: Instance) => Promise<unknown>) {
  const unvisited = instances.values()
  const visitInTurn = async () => {
    for (const instance of unvisited) await visit(instance)
  }
  await Promise.all(Array.from({ length: ASKED_AT_ONCE }, visitInTurn))
}

/** One that fails is named in a warning, unless all do. */
export async function askEach<Answer>(node: ReachNode, instances: Instance[], action: string, input?: unknown) {
  const answers: Array<[Instance, Answer]> = []
  const failures: Array<[Instance, unknown]> = []
  await forEachInstance(instances, (instance) =>
    node.call<Answer>(action, input, { to: instance.id, timeoutMs: ANSWER_MS, waitForProvider: false }).then(
      (answer) => answers.push([instance, answer]),
      (error: unknown) => failures.push([instance, error])
    )
  )
  if (answers.length === 0 && failures[0]) throw failures[0][1]
  for (const [{ agent, id }, error] of failures) note(`warning: ${agent} ${id} did not answer: ${messageOf(error)}`)
  return answers
}
