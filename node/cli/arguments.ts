/** Parsers for the values of options. */
import { InvalidArgumentError } from 'commander'
import { millisecondsOf } from '../common/durations.ts'

const MAX_KEY_LENGTH = 1024

/** Gives milliseconds. A bare number is refused, since it could mean seconds as well. */
export function parseDuration(text: string): number {
  const ms = millisecondsOf(text)
  if (ms > 0) return ms
  throw new InvalidArgumentError('Give a number above zero and a unit (ms, s, m, h or d), as in 30s or 7d.')
}

export function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number, from 1 up.')
}

/** The library checks its limits too, but in its own units and words. */
export function upTo(parse: (text: string) => number, most: string): (text: string) => number {
  return (text) => {
    if (parse(text) > parse(most)) throw new InvalidArgumentError(`Give at most ${most}.`)
    return parse(text)
  }
}

export function parseKey(text: string): string {
  if (text.length > 0 && text.length <= MAX_KEY_LENGTH) return text
  throw new InvalidArgumentError(`Give from 1 to ${MAX_KEY_LENGTH} characters.`)
}

export function parseTaskId(text: string): string {
  if (/^[0-9a-f]{32}$/.test(text)) return text
  throw new InvalidArgumentError("A task's id is 32 hex digits, as `reach send` and `reach tasks` print it.")
}

export function collect(value: string, earlier: string[] | false = []): string[] {
  // False follows the option's `--no-` form.
  return [...(earlier || []), value]
}
