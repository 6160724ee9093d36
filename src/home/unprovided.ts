/** A misspelt name in a rule or a grant is legal, and a misspelt `deny` would quietly leave its capability open. */
import type { ReachNode } from '../api.ts'
import { fitsPattern } from '../protocol/names.ts'
import { nearest } from '../protocol/nearest.ts'

const MOST_EDITS = 3

export interface Unprovided {
  /** The names and patterns that fit nothing which a running node provides, each with a near name if there is one. */
  unprovided: Array<{ name: string; likely?: string }>
}

export async function unprovidedAmong(node: ReachNode, patterns: readonly string[]): Promise<Unprovided> {
  const provided = (await node.find()).flatMap(({ name, aliases = [] }) => [name, ...aliases])
  const unmatched = [...new Set(patterns)].filter((pattern) => !provided.some((name) => fitsPattern(pattern, name)))
  return {
    unprovided: unmatched.map((name) => {
      const [likely] = nearest(name, provided, 1, MOST_EDITS)
      return likely === undefined ? { name } : { name, likely }
    })
  }
}
