/** Between the values that calls carry and the JSON that the MCP SDK does. */
import { ReachError } from 'agent-reach'
import { formatJson, parseJson } from '../json.ts'

/** Bytes become `{"$bytes": …}`. Throws for an integer that would be rounded. */
export function toMcpJson(value: unknown): unknown {
  if (typeof value === 'bigint') {
    if (Number.isSafeInteger(Number(value))) return Number(value)
    const message = 'MCP cannot carry an integer past 2^53 here. Give it as text.'
    throw new ReachError('INVALID_INPUT', message, { outcome: 'not-run', final: true })
  }
  if (typeof value !== 'object' || value === null) return value
  if (value instanceof Uint8Array) return JSON.parse(formatJson(value, 0))
  if (Array.isArray(value)) return value.map(toMcpJson)
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, toMcpJson(inner)]))
}

/** `{"$bytes": …}` becomes bytes. */
export function fromMcpJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value
  if (Array.isArray(value)) return value.map(fromMcpJson)
  const entries = Object.entries(value)
  if (entries.length === 1 && entries[0]![0] === '$bytes') return parseJson(JSON.stringify(value))
  return Object.fromEntries(entries.map(([key, inner]) => [key, fromMcpJson(inner)]))
}
