/** What `reach bridge mcp` and `reach mcp` agree on. It loads no SDK. */
import { z } from 'zod'
import { VERSION } from '../common/package.ts'

export const IMPLEMENTATION = { name: 'agent-reach', version: VERSION }

/** The SDK wants a timeout for each request, and only the call's deadline may end one. */
export const NO_TIMEOUT_MS = 2 ** 31 - 1

/** In a bridged capability's output schema: the parts of the tool's definition that a capability has no place for. */
export const TOOL_KEY = 'x-mcp-tool'

/** In the input of a bridged capability: what the MCP client at the other end can do and wants. */
export const CLIENT_KEY = 'x-mcp-client'

export const LOG_LEVELS = ['debug', 'info', 'notice', 'warning', 'error', 'critical', 'alert', 'emergency'] as const

const object = z.record(z.string(), z.unknown())

export const clientSchema = z.object({
  capabilities: z.object({ elicitation: object.optional(), sampling: object.optional(), roots: object.optional() }),
  logLevel: z.enum(LOG_LEVELS).optional()
})
export type ClientTraits = z.output<typeof clientSchema>

/** An MCP request as a question. Its answer is that request's result. */
export const questionSchema = z.object({
  method: z.enum(['elicitation/create', 'sampling/createMessage', 'roots/list']),
  params: object.optional(),
  /** The server's name for it. */
  key: z.string().optional(),
  /** How many the server asks at once, if more than one. */
  together: z.int().min(2).max(64).optional()
})
export type Question = z.output<typeof questionSchema>

/** The `details` of a failure that was the server's JSON-RPC error. */
export const errorDetailsSchema = z.object({
  mcpError: z.object({ code: z.int(), message: z.string(), data: z.unknown().optional() })
})

export const toolPatterns = z.array(z.string().min(1, 'is empty: expected a name'))

/** In a pattern, `*` stands for any text. */
export function matcherOf(patterns: readonly string[]): (name: string) => boolean {
  const escaped = (text: string) => text.replaceAll(/[\\^$.+?()[\]{}|]/g, '\\$&')
  const expressions = patterns.map((pattern) => new RegExp(`^${pattern.split(/\*+/).map(escaped).join('.*')}$`, 's'))
  return (name) => expressions.some((expression) => expression.test(name))
}
