import { markdownTable } from 'markdown-table'

export const MB = 1e6

export const figure = (value) =>
  value.toLocaleString('en-US', Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 })

export const table = (header, rows) => markdownTable([header, ...rows.map((row) => row.map((cell) => cell ?? '-'))])

/** `met` is null where a system that the target names was not measured. */
export const verdict = ({ text, met }) => `${text}: ${met === null ? 'not measured' : met ? 'met' : 'NOT MET'}`

export const atMost = (value, limit, unit) => ({ text: `${limit} ${unit}`, met: value <= limit })

export const targetTable = (what, measured, { must, goal }) =>
  table(['case', 'measured', 'must reach', 'goal'], [[what, measured, verdict(must), verdict(goal)]])
