/** Parsers for the values of options. */
import { InvalidArgumentError } from 'commander'

const MS_PER_UNIT = new Map([
  ['ms', 1],
  ['s', 1000],
  ['m', 60_000],
  ['h', 3_600_000],
  ['d', 86_400_000]
])

/** Gives milliseconds. A bare number is refused, since it could mean seconds as well. */
export function parseDuration(text: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/.exec(text) ?? []
  const ms = Math.round(Number(amount) * (MS_PER_UNIT.get(unit) ?? 0))
  if (ms > 0) return ms
  throw new InvalidArgumentError('Give a number above zero and a unit (ms, s, m, h or d), as in 30s or 7d.')
}

export function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number, from 1 up.')
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}
