/** A server's tools, and the capability that each becomes. */
import { isSpecType, type Client, type Tool } from '@modelcontextprotocol/client'
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/client/validators/ajv'
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import type { CapabilityOptions } from 'agent-reach'
import { z } from 'zod'
import { isMapping } from '../../common/shapes.ts'
import { messageOf } from '../../failure.ts'
import { CLIENT_KEY, TOOL_KEY } from '../../mcp/shared.ts'
import type { Log } from '../../provide/adapter.ts'

const MAX_PAGES = 1000
const MAX_TOOLS = 10_000
const DESCRIPTION_LENGTH = 4096

/** The SDK's own schema would refuse the whole list for one odd tool. */
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() })
const namedSchema = z.looseObject({ name: z.string().min(1) })

export async function listTools(client: Client, timeout: number, warn: Log): Promise<Tool[]> {
  if (!client.getServerCapabilities()?.tools) return []
  const listed: unknown[] = []
  const cursors = new Set<string>()
  for (let cursor: string | null | undefined; ; cursors.add(cursor)) {
    const page = await client.request({ method: 'tools/list', params: cursor ? { cursor } : {} }, pageSchema, {
      timeout
    })
    if (listed.length + page.tools.length > MAX_TOOLS) throw new Error(`It lists over ${MAX_TOOLS} tools`)
    listed.push(...page.tools)
    if (!(cursor = page.nextCursor)) break
    if (cursors.has(cursor) || cursors.size >= MAX_PAGES) throw new Error('Its list of tools has no last page')
  }
  return listed.flatMap((tool) => {
    if (isSpecType.Tool(tool)) return tool as Tool
    const { data } = namedSchema.safeParse(tool)
    warn(data ? `The tool "${data.name}" has an unsound definition, so it is shared bare.` : 'A tool has no name.')
    const description = typeof data?.description === 'string' ? data.description : undefined
    return data ? { name: data.name, description, inputSchema: { type: 'object' as const } } : []
  })
}

/** "secure-filesystem-server" gives "secure-filesystem", and "mcp-servers/everything" gives "everything". */
export function prefixFrom(serverName = ''): string {
  const words =
    serverName
      .split('/')
      .at(-1)!
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu) ?? []
  return (
    words
      .filter((word) => !['mcp', 'server'].includes(word))
      .join('-')
      .slice(0, 40) || 'mcp'
  )
}

export function capabilityNameOf(prefix: string, tool: string): string {
  return (prefix && `${prefix}.`) + tool.replaceAll(/[^\p{L}\p{M}\p{N}._-]/gu, '_')
}

type Check = (value: unknown) => string | undefined

/** Compiles on first use, each apart since two may share an `$id`. What does not compile is left to the server. */
function checkerOf(schema: object, onUnsound: (why: string) => void): Check {
  let check: Check | undefined
  const compile = (): Check => {
    try {
      const validate = new AjvJsonSchemaValidator().getValidator(schema)
      return (value) => validate(value).errorMessage
    } catch (error) {
      onUnsound(messageOf(error))
      return () => undefined
    }
  }
  return (value) => (check ??= compile())(value)
}

/** Callers are shown `shown`, and `check` decides. */
function standardSchema(shown: Record<string, unknown>, check: Check): StandardSchemaV1 & StandardJSONSchemaV1 {
  const validate = (value: unknown) => {
    const message = check(value)
    return message === undefined ? { value } : { issues: [{ message }] }
  }
  return {
    '~standard': { version: 1, vendor: 'mcp', validate, jsonSchema: { input: () => shown, output: () => shown } }
  }
}

export function optionsOf(tool: Tool, warn: Log): CapabilityOptions {
  const { name, title, description, annotations, inputSchema, outputSchema, icons } = tool
  const unsound = (side: string) => (why: string) => warn(`The ${side} of "${name}" goes unchecked: ${why}`)
  const checkArguments = checkerOf(inputSchema, unsound('input'))
  const checkStructured = outputSchema && checkerOf(outputSchema, unsound('output'))
  const result = {
    type: 'object',
    description: 'An MCP tool result: content, and perhaps structuredContent and isError.',
    [TOOL_KEY]: { title, annotations, outputSchema, icons }
  }
  return {
    description: (description ?? title ?? '').slice(0, DESCRIPTION_LENGTH).toWellFormed(),
    idempotent: annotations?.readOnlyHint === true,
    input: standardSchema(inputSchema, (input) => {
      const given = input ?? {}
      if (!isMapping(given) || given instanceof Uint8Array) return "expected an object of the tool's arguments"
      const { [CLIENT_KEY]: _client, ...args } = given
      return checkArguments(args)
    }),
    output: standardSchema(result, (value) => {
      const { isError, structuredContent } = value as Record<string, unknown>
      if (isError === true || !checkStructured) return undefined
      return structuredContent === undefined ? 'it has no structuredContent' : checkStructured(structuredContent)
    })
  }
}
