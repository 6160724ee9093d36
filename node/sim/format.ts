/** Durations, the same in the terminal and on the page. */
import { count } from '../common/words.ts'

const UNITS = [
  ['d', 86_400_000, 2],
  ['h', 3_600_000, 2],
  ['min', 60_000, 3],
  ['s', 1000, 1]
] as const

/** The largest unit of which `ms` holds enough to read well. */
export function unitFor(ms: number): { name: string; ms: number } {
  const [name, size] = UNITS.find(([, size, least]) => ms >= size * least) ?? ['ms', 1]
  return { name, ms: size }
}

export function duration(ms: number): string {
  const unit = unitFor(ms)
  const amount = ms / unit.ms
  return `${count(Number(amount.toFixed(amount < 10 || unit.ms > 1 ? 1 : 0)))} ${unit.name}`
}
