/** `reach audit`. */
import type { AuditEntry } from 'agent-reach'
import { askEach, everyInstance, instancesOf, type Instance } from '../cli/each-node.ts'
import { visit, type JoinOptions } from '../cli/join.ts'
import { counted } from '../common/words.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

interface Flags extends JoinOptions {
  kind?: string
  agent?: string
  node?: string
  since?: number
  limit: number
  json?: true
}

type Line = AuditEntry & { node: Instance }

/** Every node logs a change to the team when it learns of it. The first stands for them all. */
function withoutEchoes(lines: Line[]): Line[] {
  const seen = new Set<string>()
  return lines.filter(({ type, detail }) => type !== 'team.changed' || (!seen.has(detail) && seen.add(detail)))
}

export function audit(flags: Flags): Promise<void> {
  const { kind, agent, since: withinMs, limit } = flags
  return visit(flags, async (node) => {
    const instances = await (flags.node === undefined ? everyInstance(node) : instancesOf(node, flags.node, true))
    const query = { kind, agent, withinMs, limit }
    const logs = await askEach<{ entries: AuditEntry[] }>(node, instances, 'reach.audit', query)
    const all = logs.flatMap(([at, { entries }]) => entries.map((entry): Line => ({ ...entry, node: at })))
    const lines = withoutEchoes(all.toSorted((first, second) => first.at - second.at))
      .slice(-limit)
      .map((line) => ({ ...line, at: new Date(line.at).toISOString() }))
    if (flags.json) return print(jsonLines(lines))
    if (lines.length === 0) return note(`No entry, in the logs of ${counted(logs.length, 'running node')}.`)
    const rows = lines.map((line) => [
      line.at.replace(/\.\d+/, ''),
      line.node.agent,
      line.count > 1 ? `${line.type} x${line.count}` : line.type,
      line.agent ?? line.peer ?? '-',
      line.capability ?? '-',
      line.detail
    ])
    print(formatTable([['TIME', 'NODE', 'WHAT', 'WHO', 'CAPABILITY', 'DETAIL'], ...rows]))
  })
}
