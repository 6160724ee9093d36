/** Parsers for the values of options. */
import { InvalidArgumentError } from 'commander'

const MAX_KEY_LENGTH = 1024

const MS_PER_UNIT = new Map([
  ['ms', 1],
  ['s', 1000],
  ['m', 60_000],
  ['h', 3_600_000],
  ['d', 86_400_000]
])

export const DURATION = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d)$/

/** Gives NaN for what is not a duration. */
export function millisecondsOf(text: string): number {
  const [, amount, unit = ''] = DURATION.exec(text) ?? []
  return Math.round(Number(amount) * (MS_PER_UNIT.get(unit) ?? 0))
}

/** Gives milliseconds. A bare number is refused, since it could mean seconds as well. */
export function parseDuration(text: string): number {
  const ms = millisecondsOf(text)
  if (ms > 0) return ms
  throw new InvalidArgumentError('Give a number above zero and a unit (ms, s, m, h or d), as in 30s or 7d.')
}

/** Roughly, in the largest unit that it holds twice. */
export function formatDuration(ms: number): string {
  const [unit, unitMs] = [...MS_PER_UNIT].findLast(([, one]) => ms >= 2 * one || ms === one) ?? ['ms', 1]
  return `${Math.round(ms / unitMs)}${unit}`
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
