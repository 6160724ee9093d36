import type { Explanation, ProviderView, ReachNode } from 'agent-reach'
import { ANSWER_MS, instancesOf } from '../cli/each-node.ts'
import { hasCode, UsageError } from '../failure.ts'
import { throwIfCutOff, visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'
import { routingOf, type RoutingFlags } from './options.ts'

/** What no name has, such as a space or a question mark. */
const PROSE = /[^\p{L}\p{M}\p{N}._/-]/u
/** Peer IDs all begin alike. */
const ID_CHARACTERS = 8

interface Flags extends JoinOptions, RoutingFlags {
  to?: string
  intent?: true
  from?: string
  all?: true
  json?: true
}

export function explain(target: string, flags: Flags): Promise<void> {
  if (flags.all && flags.from === undefined) throw new UsageError('--all needs --from <agent>.')
  return visit(flags, async (node) => {
    await throwIfCutOff(node)
    const viewers = flags.from === undefined ? [node] : await instancesOf(node, flags.from, flags.all === true)
    const views = await Promise.all(viewers.map(({ id }) => viewOf(node, id, target, flags)))
    if (flags.json) return print(jsonLines(flags.all ? views : views[0]))
    print(views.flatMap((view, index) => [...(index > 0 ? [''] : []), ...linesOf(view, flags.from !== undefined)]))
    if (flags.from === undefined && views[0]!.candidates.length > 0)
      note(
        'note: This command has made no calls. For the load, speed and failures that a caller has met, add --from <agent>.'
      )
  })
}

/** One word may be a name or, as in Chinese, a whole intent. */
async function viewOf(node: ReachNode, viewer: string, target: string, flags: Flags): Promise<Explanation> {
  const options = { ...routingOf(flags), to: flags.to }
  const ask = (question: { capability: string } | { intent: string }) =>
    viewer === node.id
      ? node.explain('intent' in question ? question : question.capability, options)
      : node.call<Explanation>('reach.explain', { ...question, ...options }, { to: viewer, timeoutMs: ANSWER_MS })
  const askByIntent = async (caution = '') => {
    const view = await ask({ intent: target })
    return { ...view, notes: [`${caution}As an intent, "${target}" leads to "${view.capability}".`, ...view.notes] }
  }
  if (flags.intent || PROSE.test(target)) return askByIntent()
  const byName = await ask({ capability: target })
  if (byName.candidates.length + byName.leftOut.length > 0) return byName
  try {
    return await askByIntent('No agent provides it by that name. ')
  } catch (error) {
    if (hasCode(error, 'NO_PROVIDER')) return byName
    throw error
  }
}

const figure = (value: number) =>
  value !== 0 && value < 0.001 ? value.toExponential(0) : `${Number(value.toPrecision(3))}`
const percent = (share: number) => `${Number((100 * share).toFixed(1))}%`

function linesOf({ capability, node, candidates, leftOut, notes }: Explanation, isAnothers: boolean): string[] {
  const who = (view: ProviderView) => [
    view.capability === capability ? view.agent : `${view.agent} (${view.capability})`,
    view.id.slice(-ID_CHARACTERS),
    view.version ?? '-'
  ]
  const seen = ({ load, concurrency, successRate, latencyMs }: ProviderView) =>
    `${load} of ${concurrency} busy` +
    (latencyMs === undefined ? '' : `, ${figure(latencyMs)} ms`) +
    (successRate < 1 ? `, ${percent(successRate)} succeed` : '')
  const scored = formatTable([
    [
      'AGENT',
      'INSTANCE',
      'VERSION',
      'SHARE',
      'SCORE',
      '= WEIGHT',
      'x ZONE',
      'x COST',
      'x SUCCESS',
      'x LOAD',
      'x SPEED',
      'SEEN'
    ],
    ...candidates.map((candidate) => {
      const { weight, zone, cost, success, load, speed } = candidate.parts
      const numbers = [candidate.score, weight, zone, cost, success, load, speed].map(figure)
      return [...who(candidate), percent(candidate.share), ...numbers, seen(candidate)]
    })
  ])
  const others = formatTable([
    ['LEFT OUT', 'INSTANCE', 'VERSION', 'BY', 'BECAUSE IT'],
    ...leftOut.map((view) => [...who(view), view.constraint, view.reason])
  ])
  const title = isAnothers ? `${capability}, as "${node.agent}" (${node.id}) sees it` : capability
  const sections = [candidates.length > 0 ? scored : [], leftOut.length > 0 ? others : [], notes]
  return [title, ...sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : []))]
}
