/** The outcome of work as a tool's result. */
import { isSpecType, ProtocolError, type CallToolResult } from '@modelcontextprotocol/server'
import { isMapping } from '../common/shapes.ts'
import { isReachError, messageOf, traceOf } from '../failure.ts'
import { formatJson } from '../json.ts'
import { errorDetailsSchema } from './shared.ts'
import { toMcpJson } from './values.ts'

const RESULT_KEYS = ['content', 'structuredContent', 'isError', '_meta']
const OUTCOMES = {
  'not-run': 'The work did not run, so it is safe to try again.',
  failed: 'The work ran, and failed.',
  unknown: 'The work may have run. Check before trying again.'
}

export const textBlock = (text: string) => ({ type: 'text' as const, text })

function exactJson(value: unknown): unknown {
  try {
    return toMcpJson(value)
  } catch {
    // Its text holds the large integer exactly.
    return undefined
  }
}

/** What already is a tool's result passes as it is. */
export function resultOf(value: unknown, isBridged = false): CallToolResult {
  const json = exactJson(value)
  if (!isMapping(json)) return { content: [textBlock(typeof value === 'string' ? value : formatJson(value, 0))] }
  const isShaped =
    Array.isArray(json.content) && (isBridged || Object.keys(json).every((key) => RESULT_KEYS.includes(key)))
  if (isShaped && isSpecType.CallToolResult(json)) return json as CallToolResult
  return { content: [textBlock(JSON.stringify(json))], structuredContent: json }
}

/** A failure is the tool's answer, which the model reads. */
export function failureOf(error: unknown): CallToolResult {
  if (!isReachError(error)) return { content: [textBlock(messageOf(error))], isError: true }
  const { code, message, outcome, retryAfterMs, details } = error
  const traceId = traceOf(error)
  const lines = [`${code}: ${message}`, ...(traceId ? [`${OUTCOMES[outcome]} Trace ${traceId}.`] : [])]
  if (details !== undefined) lines.push(`Details: ${formatJson(details, 0)}`)
  const _meta = { 'agent-reach/error': { code, outcome, traceId, retryAfterMs } }
  return { content: [textBlock(lines.join('\n'))], isError: true, _meta }
}

/** The JSON-RPC error of a bridged server, if that is what it was. */
export function protocolErrorIn(error: unknown): ProtocolError | undefined {
  if (!isReachError(error)) return undefined
  const { mcpError } = errorDetailsSchema.safeParse(exactJson(error.details)).data ?? {}
  return mcpError && new ProtocolError(mcpError.code, mcpError.message, mcpError.data)
}
