/** Which of the known names a wrong one was meant to be. */
import { closest, distance } from 'fastest-levenshtein'

const fold = (name: string) => name.toLowerCase().replaceAll(/[-_\s]/g, '')

/** A slip of the keys, or another way of joining words. */
export function likelyTypo(wanted: string, known: readonly string[]): string | undefined {
  const folded = known.map(fold)
  const typed = fold(wanted)
  const nearest = known.length > 0 ? closest(typed, folded) : ''
  return distance(typed, nearest) <= Math.min(2, typed.length / 2) ? known[folded.indexOf(nearest)] : undefined
}

/** Also a name with more or less at its end, such as `timeoutMs` for `timeout`. */
export function likelyName(wanted: string, known: readonly string[]): string | undefined {
  const typed = fold(wanted)
  const sharesStart = (name: string) => typed.length > 2 && (name.startsWith(typed) || typed.startsWith(name))
  return likelyTypo(wanted, known) ?? known.find((name) => sharesStart(fold(name)))
}
