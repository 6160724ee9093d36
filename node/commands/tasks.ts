import type { ReachNode, TaskListOptions, TaskStatus } from 'agent-reach'
import { forEachInstance } from '../cli/each-node.ts'
import { ExitCode, messageOf } from '../failure.ts'
import { during, peersOf, throwIfCutOff, type JoinOptions, type Visit } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { catchUp } from '../tasks/find-task.ts'
import { tableOf, type ListedTask } from '../tasks/render.ts'
import { note, print } from '../terminal.ts'

const PAGE = 1000
/** A backlog can hold millions. */
const MOST_READ_PER_NODE = 20 * PAGE
const ANSWER_MS = 5000

type Filter = Pick<TaskListOptions, 'state' | 'capability'>
type Sender = ListedTask['sender']

export interface ListFlags extends JoinOptions, Filter {
  from?: string
  limit: number
  json?: true
}

/** The tasks of earlier commands are in folders with no node running, so this command runs one for each. */
async function openOwnFolders(stay: Visit): Promise<[ReachNode, ...ReachNode[]]> {
  const nodes: ReachNode[] = []
  for (const dir of await stay.folders.all()) {
    const node = await stay.open(dir)
    if (!node) continue
    // Asked before the others are up, as they would pass for a team.
    if (nodes.length === 0) await throwIfCutOff(node).catch(warn)
    nodes.push(node)
  }
  await Promise.all(nodes.map((node) => catchUp(() => node.tasks({ limit: MOST_READ_PER_NODE / 2 }))))
  if (nodes[0]) return [nodes[0], ...nodes.slice(1)]
  const node = await stay.openAny()
  await throwIfCutOff(node).catch(warn)
  return [node]
}

/** A list with a part missing must not pass for the whole. */
function warn(fault: unknown): void {
  note(`warning: ${messageOf(fault)}`)
  process.exitCode = ExitCode.failed
}

async function tasksAt(node: ReachNode, sender: Sender, filter: Filter): Promise<ListedTask[]> {
  const tasks: TaskStatus[] = []
  const where = `"${sender.agent}" (${sender.id})`
  try {
    for (let pages = 0; tasks.length === pages * PAGE && tasks.length < MOST_READ_PER_NODE; pages++) {
      const query = { ...filter, limit: PAGE, after: tasks.at(-1)?.id }
      tasks.push(...(await node.call<TaskStatus[]>('reach.tasks.list', query, { to: sender.id, timeoutMs: ANSWER_MS })))
    }
    if (tasks.length >= MOST_READ_PER_NODE)
      warn(`Read only the first ${MOST_READ_PER_NODE} tasks of ${where}. Narrow the list with --capability or --state.`)
  } catch (error) {
    warn(`Could not ask ${where}, so its tasks are missing: ${messageOf(error)}`)
  }
  return tasks.map((task) => ({ ...task, sender }))
}

export function tasks(flags: ListFlags): Promise<void> {
  const { capability, from, limit, state } = flags
  return during(flags, async (stay) => {
    const own = await openOwnFolders(stay)
    const [node] = own
    const known = [...own.map(({ id, name }) => ({ id, agent: name })), ...(await peersOf(node)).peers]
    const senders = Array.from(new Map(known.map(({ id, agent }) => [id, { agent, id }])).values()).filter(
      ({ agent, id }) => (stay.isOperator || agent === node.name) && [undefined, agent, id].includes(from)
    )
    if (senders.length === 0) warn(`Found no running node of "${from}" that this command may ask.`)

    const lists: ListedTask[][] = []
    await forEachInstance(senders, async (sender) => lists.push(await tasksAt(node, sender, { capability, state })))

    const all = lists.flat().toSorted((a, b) => Date.parse(a.sentAt) - Date.parse(b.sentAt))
    const shown = all.slice(-limit)
    if (flags.json) print(jsonLines(shown))
    else if (shown.length > 0) print(tableOf(shown))
    else {
      const whose = stay.isOperator ? `the team ${node.team.name}` : `"${node.name}"`
      note(`Found no ${state ? `${state} ` : ''}tasks at the running nodes of ${whose}.`)
    }
    if (all.length > limit) note(`note: These are the latest ${limit} of ${all.length}. Raise --limit for more.`)
  })
}
