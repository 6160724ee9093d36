/** A capability as an MCP tool of its own. Clients refuse a whole list for one odd schema, so none gets through. */
import { isSpecType, type Tool } from '@modelcontextprotocol/server'
import type { CapabilityInfo } from 'agent-reach'
import { z } from 'zod'
import { isMapping, valueAt } from '../common/shapes.ts'
import { toolNameOf } from './names.ts'
import { TOOL_KEY } from './shared.ts'

const MAX_DEPTH = 64

export interface DirectTool {
  capability: string
  definition: Tool
  /** The input is the one argument `input`, since a tool takes an object and the capability does not. */
  isWrapped: boolean
  /** It is an MCP server's tool, behind `reach bridge mcp`. */
  isBridged: boolean
}

const isShallow = (value: unknown, room = MAX_DEPTH): boolean =>
  typeof value !== 'object' ||
  value === null ||
  (room > 0 && Object.values(value).every((one) => isShallow(one, room - 1)))

const typeName = z.enum(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'])
const optional = (schema: z.ZodType, ...keywords: string[]) =>
  Object.fromEntries(keywords.map((keyword) => [keyword, schema.optional()]))

/** Clients compile output schemas, and this node compiles no schema of a peer's. One of these keywords alone is safe. */
const plainSchema: z.ZodType = z.lazy(() =>
  z.strictObject({
    $schema: z
      .enum(['http://json-schema.org/draft-07/schema#', 'https://json-schema.org/draft/2020-12/schema'])
      .optional(),
    type: z.union([typeName, z.array(typeName).min(1)]).optional(),
    properties: z.record(z.string(), plainSchema).optional(),
    required: z.array(z.string()).optional(),
    enum: z.array(z.unknown()).min(1).optional(),
    ...optional(z.union([z.boolean(), plainSchema]), 'items', 'additionalProperties', 'propertyNames'),
    ...optional(z.array(plainSchema).min(1), 'anyOf', 'oneOf', 'allOf'),
    ...optional(z.number(), 'minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'),
    ...optional(z.int().min(0), 'minLength', 'maxLength', 'minItems', 'maxItems'),
    ...optional(z.string(), 'title', 'description', 'format'),
    ...optional(z.unknown(), 'const', 'default', 'examples')
  })
)

/** What the older revision asks of a tool's schema. */
const objectSchema = z.looseObject({
  $schema: z.string().optional(),
  type: z.literal('object'),
  properties: z.record(z.string(), z.looseObject({})).optional(),
  required: z.array(z.string()).optional()
})

function inputOf(schema: unknown): { inputSchema: object; isWrapped: boolean } {
  const anyObject = { inputSchema: { type: 'object', properties: {}, additionalProperties: true }, isWrapped: false }
  if (!isMapping(schema) || !isShallow(schema)) return anyObject
  if (schema.type === 'object' || (schema.type === undefined && 'properties' in schema)) {
    const inputSchema: Record<string, unknown> = { ...schema, type: 'object' }
    if (isMapping(schema.properties)) {
      const asObject = ([name, rule]: [string, unknown]) => [name, rule === true ? {} : rule || { not: {} }]
      inputSchema.properties = Object.fromEntries(Object.entries(schema.properties).map(asObject))
    }
    return objectSchema.safeParse(inputSchema).success ? { inputSchema, isWrapped: false } : anyObject
  }
  const { $schema, $id: _id, ...rules } = schema
  const moved = (key: string, value: unknown) =>
    key === '$ref' && typeof value === 'string' ? value.replace(/^#(?=\/|$)/, '#/properties/input') : value
  const properties = { input: JSON.parse(JSON.stringify(rules), moved) }
  const dialect = typeof $schema === 'string' ? { $schema } : {}
  return { inputSchema: { ...dialect, type: 'object', properties, required: ['input'] }, isWrapped: true }
}

export function directToolOf({ name, description, input, output, providers }: CapabilityInfo): DirectTool {
  const { inputSchema, isWrapped } = inputOf(input)
  const idempotentHint = providers.every(({ idempotent }) => idempotent)
  const bare = {
    name: toolNameOf(name),
    title: name,
    description: description || `Calls the capability ${name}.`,
    inputSchema,
    ...(idempotentHint && { annotations: { idempotentHint } })
  }
  const original = valueAt(output, [TOOL_KEY])
  const isBridged = isMapping(original)
  const {
    title = name,
    annotations = bare.annotations,
    icons,
    outputSchema
  } = isBridged && isShallow(original) ? original : {}
  const isSafe = plainSchema.safeParse(outputSchema).success && objectSchema.safeParse(outputSchema).success
  const full = { ...bare, title, annotations, icons, ...(isSafe && { outputSchema }) }
  return { capability: name, definition: (isSpecType.Tool(full) ? full : bare) as Tool, isWrapped, isBridged }
}
