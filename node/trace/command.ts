import { formatMs, type ReachNode, type Trace, type TraceSummary } from 'agent-reach'
import { askEach } from '../cli/each-node.ts'
import { hasCode, messageOf, UsageError } from '../failure.ts'
import { peersOf, throwIfCutOff, visit, type JoinOptions } from '../cli/join.ts'
import { formatJson, jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { hint, note, print } from '../terminal.ts'
import { oneForEachTrace } from './merge.ts'

const NAMES_SHOWN = 10

interface Flags extends JoinOptions {
  everywhere?: true
  failed?: true
  capability?: string
  limit?: number
  json?: true
}

/** Each command takes up the tasks of earlier ones, so a task may have many runs that tell the same story. */
function withoutRepeats(steps: Trace['steps']): Trace['steps'] {
  const starts = steps.flatMap(({ type }, at) => (at === 0 || type === 'resumed' ? [at] : []))
  const runs = starts.map((start, at) => steps.slice(start, starts[at + 1]))
  const stories = runs.map((run) => run.map(({ text }) => text).join('\n'))
  let repeats = 0
  return runs.flatMap((run, at) => {
    repeats = stories[at] === stories[at - 1] ? repeats + 1 : 0
    if (repeats === 0) return run
    if (stories[at] === stories[at + 1]) return []
    return { ...run[0]!, text: `(the same after ${repeats} more ${repeats === 1 ? 'restart' : 'restarts'})` }
  })
}

function draw({ traceId, state, startedAt, spans, steps, verdict, unasked, isCut }: Trace): string[] {
  const rows = withoutRepeats(steps).map(({ span, atMs, text }) => {
    const { depth, hop, node } = spans[span]!
    return [`+${formatMs(atMs)}`, String(hop), node.agent, '│ '.repeat(depth) + text]
  })
  const absent = unasked.map(({ agent, id, reason }) => `Could not ask ${agent} (${id.slice(-6)}): ${reason}.`)
  const partners = new Set(spans.flatMap(({ partner }) => partner ?? []))
  return [
    `trace ${traceId}  ${state}  began ${startedAt}`,
    '',
    ...formatTable([['TIME', 'HOP', 'AGENT', 'STEP'], ...rows]),
    '',
    verdict,
    ...Array.from(partners, (partner) => `The partner ${partner} keeps its own part, under the same trace id.`),
    ...absent.slice(0, NAMES_SHOWN),
    ...(absent.length > NAMES_SHOWN ? [`Nor ${absent.length - NAMES_SHOWN} more, which --json names.`] : []),
    ...(isCut ? ['It has more spans than can be shown.'] : [])
  ]
}

async function show(node: ReachNode, id: string, { everywhere, json }: Flags): Promise<void> {
  const gathered: Trace = await node.call('reach.trace', { id, everywhere }).catch((error: unknown) => {
    throw hasCode(error, 'NO_SUCH_TRACE') ? new UsageError(messageOf(error)) : error
  })
  print(json ? formatJson(gathered, 0) : draw(gathered))
}

async function list(node: ReachNode, { capability, failed, json, limit = 20 }: Flags): Promise<void> {
  const listing = { only: failed && 'failed', capability, limit }
  const { peers } = await peersOf(node)
  const answers = await askEach<TraceSummary[]>(
    node,
    [{ id: node.id, agent: node.name }, ...peers],
    'reach.traces',
    listing
  )
  const all = answers.flatMap(([{ agent }, summaries]) => summaries.map((summary) => ({ ...summary, agent })))
  const latest = oneForEachTrace(all)
    .toSorted((a, b) => b.startedAt.localeCompare(a.startedAt))
    .slice(0, limit)
  if (json) return print(jsonLines(latest))
  if (latest.length === 0) return note(`No running node of the team ${node.team.name} has such a trace.`)
  const rows = latest.map((one) => [
    one.traceId,
    one.startedAt,
    one.agent,
    `${one.kind} ${one.capability}`,
    formatMs(one.durationMs),
    one.code ?? one.state
  ])
  print(formatTable([['TRACE', 'BEGAN', 'AGENT', 'WORK', 'TOOK', 'STATE'], ...rows]))
  hint('See one with `reach trace <id>`.')
}

export function trace(id: string | undefined, flags: Flags): Promise<void> {
  if (id !== undefined && (flags.failed ?? flags.capability ?? flags.limit) !== undefined)
    throw new UsageError('--failed, --capability and --limit choose what to list. Leave out the id, or them.')
  return visit(flags, async (node) => {
    await throwIfCutOff(node)
    await (id === undefined ? list(node, flags) : show(node, id, flags))
  })
}
