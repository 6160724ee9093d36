import type { TraceSummary } from 'agent-reach'

const depthOf = ({ hop, kind }: TraceSummary) => 2 * hop + Number(kind === 'job')

/** Each node on a trace lists it, and the one nearest to its start stands for it. */
export function oneForEachTrace<Summary extends TraceSummary>(summaries: readonly Summary[]): Summary[] {
  const deepestFirst = summaries.toSorted((a, b) => depthOf(b) - depthOf(a))
  return [...new Map(deepestFirst.map((summary) => [summary.traceId, summary])).values()]
}
