/** Tasks that running nodes have handed to a node that has since stopped. */
import type { PeerInfo, ReachNode, TaskStatus } from 'agent-reach'
import { counted } from '../common/words.ts'
import { messageOf } from '../failure.ts'
import { findingsOf, nameOf, type Finding } from './findings.ts'

const UNFINISHED = ['waiting', 'accepted', 'running']
const PAGE = 1000
const ANSWER_MS = 5000

export async function checkTasksOf(
  node: ReachNode,
  sender: PeerInfo,
  running: ReadonlySet<string>
): Promise<Finding[]> {
  const { warn } = findingsOf('tasks')
  const tasks: TaskStatus[] = []
  try {
    for (const state of UNFINISHED) {
      const options = { to: sender.id, timeoutMs: ANSWER_MS, waitForProvider: false }
      tasks.push(...(await node.call<TaskStatus[]>('reach.tasks.list', { state, limit: PAGE }, options)))
    }
  } catch (error) {
    return [warn(`Could not ask ${nameOf(sender)} for its tasks: ${messageOf(error)}`)]
  }
  const stranded = new Map<string, number>()
  for (const { provider } of tasks) {
    if (provider && !running.has(provider.id)) stranded.set(nameOf(provider), (stranded.get(nameOf(provider)) ?? 0) + 1)
  }
  return Array.from(stranded, ([provider, count]) => {
    const held = `${tasks.length >= PAGE ? 'at least ' : ''}${counted(count, 'unfinished task')} from ${nameOf(sender)}`
    return warn(`${provider} has stopped with ${held}. Start it again with its data folder.`)
  })
}
