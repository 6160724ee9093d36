import { closest, distance } from 'fastest-levenshtein'

const fold = (name: string) => name.toLowerCase().replaceAll(/[-_\s]/g, '')

/** The one of `known` that was probably meant: a slip of the keys, another way of joining words, or more or less of it. */
export function likelyName(wanted: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined
  const folded = known.map(fold)
  const typed = fold(wanted)
  const nearest = closest(typed, folded)
  if (distance(typed, nearest) <= Math.min(2, typed.length / 2)) return known[folded.indexOf(nearest)]
  return known[folded.findIndex((name) => typed.length > 2 && (name.startsWith(typed) || typed.startsWith(name)))]
}
