/** Asks the team's nodes one question, for what each of them keeps by itself. */
import type { ReachNode } from 'agent-reach'
import { messageOf } from '../failure.ts'
import { peersOf, throwIfCutOff } from '../join.ts'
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

/** One that fails is named in a warning, unless all do. */
export async function askEach<Answer>(node: ReachNode, instances: Instance[], action: string, input?: unknown) {
  const answers: Array<[Instance, Answer]> = []
  const failures: Array<[Instance, unknown]> = []
  const waiting = [...instances]
  const askNext = async () => {
    for (let instance = waiting.pop(); instance; instance = waiting.pop()) {
      try {
        const options = { to: instance.id, timeoutMs: ANSWER_MS, waitForProvider: false }
        answers.push([instance, await node.call<Answer>(action, input, options)])
      } catch (error) {
        failures.push([instance, error])
      }
    }
  }
  await Promise.all(Array.from({ length: ASKED_AT_ONCE }, askNext))
  if (answers.length === 0 && failures[0]) throw failures[0][1]
  for (const [{ agent, id }, error] of failures) note(`warning: ${agent} ${id} did not answer: ${messageOf(error)}`)
  return answers
}
