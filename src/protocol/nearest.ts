import { distance } from 'fastest-levenshtein'

/** Up to `count` of `known`, those most like `wanted` first. A name that contains it, or that it contains, is near. */
export function nearest(wanted: string, known: Iterable<string>, count: number, maxDistance = Infinity): string[] {
  const folded = wanted.toLowerCase()
  return Array.from(known, (name) => {
    const other = name.toLowerCase()
    const edits = distance(folded, other)
    return { name, edits: other.includes(folded) || folded.includes(other) ? Math.min(edits, 2) : edits }
  })
    .filter(({ edits }) => edits <= maxDistance)
    .toSorted((a, b) => a.edits - b.edits)
    .slice(0, count)
    .map(({ name }) => name)
}
