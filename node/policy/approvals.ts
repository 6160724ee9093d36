/** `reach approvals`, `reach approve` and `reach refuse`. */
import type { Approval, ReachNode } from 'agent-reach'
import { ANSWER_MS, askEach, everyInstance, type Instance } from '../cli/each-node.ts'
import { formatDuration } from '../common/durations.ts'
import { Refusal } from '../failure.ts'
import { visit, type JoinOptions } from '../cli/join.ts'
import { formatJson, jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { hint, note, print } from '../terminal.ts'

const INPUT_SHOWN = 60

type Flags = JoinOptions & { json?: true; reason?: string }
type Located = Approval & { provider: Instance }

async function gather(node: ReachNode): Promise<Located[]> {
  const answers = await askEach<{ approvals: Approval[] }>(node, await everyInstance(node), 'reach.approvals.list')
  return answers
    .flatMap(([provider, { approvals }]) => approvals.map((approval) => ({ ...approval, provider })))
    .toSorted((first, second) => second.waitedMs - first.waitedMs)
}

async function find(node: ReachNode, id: string): Promise<Located> {
  const all = await gather(node)
  const found = all.find((approval) => approval.id === id)
  if (found) return found
  const ofTask = all.find(({ call }) => call === id)
  if (ofTask)
    throw new Refusal(`That is the id of the task. Its approval, which covers its input too, is ${ofTask.id}.`)
  throw new Refusal(`Nothing waits for the approval ${id}. It may have been decided, or its provider may be down.`)
}

function glimpse(approval: Approval): string {
  if (!('input' in approval)) return `(${approval.inputBytes} bytes)`
  const text = formatJson(approval.input, 0)
  return text.length > INPUT_SHOWN ? `${text.slice(0, INPUT_SHOWN).toWellFormed()}…` : text
}

const tableOf = (approvals: Located[]) =>
  formatTable([
    ['ID', 'CAPABILITY', 'FROM', 'AT', 'WAITED', 'EXPIRES IN', 'INPUT'],
    ...approvals.map((approval) => {
      const { id, capability, caller, provider, waitedMs, timeLeftMs } = approval
      const times = [waitedMs, timeLeftMs].map(formatDuration)
      return [id, capability, caller.agent, provider.agent, ...times, glimpse(approval)]
    })
  ])

export function list(id: string | undefined, flags: Flags): Promise<void> {
  return visit(flags, async (node) => {
    if (id !== undefined) {
      const found = await find(node, id)
      const input = await node.call('reach.approvals.input', { id }, { to: found.provider.id })
      return print(flags.json ? jsonLines({ ...found, input }) : [...tableOf([found]), '', ...jsonLines(input)])
    }
    const approvals = await gather(node)
    if (flags.json) return print(jsonLines(approvals))
    if (approvals.length === 0) return note('Nothing waits for approval.')
    print(tableOf(approvals))
    hint('`reach approvals <id>` shows a whole input. Then `reach approve <id>`, or `reach refuse <id>`.')
  })
}

export function decide(id: string, approve: boolean, flags: Flags): Promise<void> {
  return visit(flags, async (node) => {
    const { provider } = await find(node, id)
    const options = { to: provider.id, timeoutMs: ANSWER_MS }
    const decided = await node.call<Approval>('reach.approvals.decide', { id, approve, reason: flags.reason }, options)
    if (flags.json) return print(jsonLines({ ...decided, provider, approve }))
    print(
      `${approve ? 'Approved' : 'Refused'} ${decided.capability}, from ${decided.caller.agent} at ${provider.agent}.`
    )
  })
}
