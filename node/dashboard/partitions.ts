/** Sorts the nodes that answer the dashboard into the groups that can reach each other. */
import type { NodeMetrics } from 'agent-reach'

export interface Split {
  /** Largest first. */
  groups: string[][]
  breaks: Array<[string, string]>
}

/** A node that has yet to report has no entry but its id. The dashboard's own is left out, as it would join the sides. */
export function splitByReach(reports: ReadonlyMap<string, NodeMetrics['peers'] | undefined>): Split {
  const emptySets = () => new Map(Array.from(reports.keys(), (id) => [id, new Set<string>()]))
  const [apart, joined] = [emptySets(), emptySets()]
  const pair = (sets: typeof apart, one: string, other: string) => {
    sets.get(one)!.add(other)
    sets.get(other)!.add(one)
  }

  const breaks: Split['breaks'] = []
  for (const [id, peers] of reports) {
    for (const lost of peers?.lost ?? []) {
      if (!reports.has(lost.id)) continue
      breaks.push([id, lost.id])
      pair(apart, id, lost.id)
    }
  }
  for (const [id, peers] of reports) {
    const linked = peers?.links.filter(({ state }) => state === 'up').map((link) => link.id) ?? []
    for (const other of [...linked, ...(peers?.neighbours ?? [])])
      if (reports.has(other) && !apart.get(id)!.has(other)) pair(joined, id, other)
  }

  const unplaced = new Set(reports.keys())
  const components: Array<Set<string>> = []
  for (const first of unplaced) {
    const component = new Set([first])
    for (const id of component) {
      unplaced.delete(id)
      for (const other of joined.get(id)!) component.add(other)
    }
    components.push(component)
  }

  // Having no connection is no fault: nodes are apart only if one has tried and failed.
  const groups: Array<Set<string>> = []
  for (const component of components.toSorted((a, b) => b.size - a.size)) {
    const lost = [...component].flatMap((id) => [...apart.get(id)!])
    const home = groups.find((group) => !lost.some((id) => group.has(id)))
    if (home) for (const id of component) home.add(id)
    else groups.push(component)
  }
  return { groups: groups.map((group) => [...group]).toSorted((a, b) => b.length - a.length), breaks }
}
