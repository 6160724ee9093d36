/** Durations as flags and settings have them, such as `30s`. */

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

/** Roughly, in the largest unit that it holds twice. */
export function formatDuration(ms: number): string {
  const [unit, unitMs] = [...MS_PER_UNIT].findLast(([, one]) => ms >= 2 * one || ms === one) ?? ['ms', 1]
  return `${Math.round(ms / unitMs)}${unit}`
}
