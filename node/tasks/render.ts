/** Tasks as text. */
import type { TaskStatus } from 'agent-reach'
import { withFlags } from '../failure.ts'
import { formatJson, jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { print } from '../terminal.ts'

export interface ListedTask extends TaskStatus {
  /** The node that sent it, and keeps it. */
  sender: { agent: string; id: string }
}

type ShownTask = TaskStatus & { input?: unknown; result?: unknown }

export function printTask(task: ShownTask, asJson: boolean | undefined): void {
  if (asJson) return print(jsonLines(task))
  const { asks, error, provider } = task
  const rows = Object.entries({
    task: task.id,
    capability: task.capability,
    state: task.state,
    sent: task.sentAt,
    attempts: String(task.attempts),
    provider: provider && `${provider.agent} (${provider.id})`,
    trace: task.traceId === task.id ? undefined : task.traceId,
    question: asks && formatJson(asks.question, 0),
    error: error && `${error.code}: ${withFlags(error)}`,
    outcome: error?.outcome,
    input: 'input' in task ? formatJson(task.input, 0) : undefined,
    result: 'result' in task ? formatJson(task.result, 0) : undefined
  })
  print(formatTable(rows.filter((row): row is [string, string] => row[1] !== undefined)))
}

export function tableOf(tasks: ListedTask[]): string[] {
  const rows = tasks.map(({ id, capability, state, sentAt, sender, provider, asks, error }) => [
    id,
    capability,
    state,
    sentAt.replace(/\.\d+Z$/, 'Z'),
    sender.agent,
    provider?.agent ?? '-',
    asks ? 'awaits an answer' : error ? `${error.code} (${error.outcome})` : ''
  ])
  return formatTable([['TASK', 'CAPABILITY', 'STATE', 'SENT', 'SENDER', 'PROVIDER', 'NOTE'], ...rows])
}
