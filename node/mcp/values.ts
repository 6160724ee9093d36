/** Between the values that calls carry and the JSON that the MCP SDK does. */
import { ReachError } from 'agent-reach'
import { formatJson, parseJson } from '../json.ts'

/** An object is copied only if something in it changes, which is rare. */
function withInner(value: any, convert: (inner: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(convert)
  let copy: Record<string, unknown> | undefined
  for (const key of Object.keys(value)) {
    const inner = convert(value[key])
    if (inner !== value[key]) (copy ??= { ...value } as Record<string, unknown>)[key] = inner
  }
  return copy ?? value
}

/** Bytes become `{"$bytes": …}`. Throws for an integer that would be rounded. */
export function toMcpJson(value: unknown): unknown {
  if (typeof value === 'bigint') {
    if (Number.isSafeInteger(Number(value))) return Number(value)
    const message = 'MCP cannot carry an integer past 2^53 here. Give it as text.'
    throw new ReachError('INVALID_INPUT', message, { outcome: 'not-run', final: true })
  }
  if (typeof value !== 'object' || value === null) return value
  if (value instanceof Uint8Array) return JSON.parse(formatJson(value, 0))
  return withInner(value, toMcpJson)
}

/** `{"$bytes": …}` becomes bytes. */
export function fromMcpJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value
  const isBytes = '$bytes' in value && Object.keys(value).length === 1
  return isBytes ? parseJson(JSON.stringify(value)) : withInner(value, fromMcpJson)
}
