/** Numbers in words, the same in the terminal and on the page. */

const UNITS = [
  ['d', 86_400_000, 2],
  ['h', 3_600_000, 2],
  ['min', 60_000, 3],
  ['s', 1000, 1]
] as const

export function count(value: number): string {
  return value.toLocaleString('en-US', { maximumFractionDigits: 2 })
}

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? '' : 's'}`
}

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

/** Rounds down, so that 100% means all. */
export function percent(share: number): string {
  return `${Math.floor(share * 1000 + 1e-9) / 10}%`
}

export function someOf(items: readonly string[], most: number): string {
  const rest = items.length - most
  return rest > 1 ? `${items.slice(0, most).join(', ')} and ${count(rest)} more` : items.join(', ')
}
