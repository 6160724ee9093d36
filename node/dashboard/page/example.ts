/** A first input for the form, from a JSON Schema. The schema is a peer's, so it may be anything. */
const DEEPEST = 4
const MOST_FIELDS = 30

const fieldsOf = (value: unknown) => (typeof value === 'object' && value ? (value as Record<string, unknown>) : {})
const firstOf = (list: unknown): unknown => (Array.isArray(list) ? list[0] : undefined)

export function exampleOf(given: unknown, depth = 0): unknown {
  const schema = fieldsOf(given)
  const stated = firstOf(schema.examples) ?? schema.default ?? schema.const ?? firstOf(schema.enum)
  if (stated !== undefined || depth > DEEPEST) return stated ?? null
  const alternative = firstOf(schema.anyOf ?? schema.oneOf)
  if (alternative) return exampleOf(alternative, depth + 1)
  switch (firstOf(schema.type) ?? schema.type ?? (schema.properties ? 'object' : undefined)) {
    case 'object': {
      const fields = Object.entries(fieldsOf(schema.properties)).slice(0, MOST_FIELDS)
      return Object.fromEntries(fields.map(([name, field]) => [name, exampleOf(field, depth + 1)]))
    }
    case 'array':
      return schema.items ? [exampleOf(schema.items, depth + 1)] : []
    case 'string':
      return ''
    case 'integer':
    case 'number':
      return typeof schema.minimum === 'number' ? Math.max(0, schema.minimum) : 0
    case 'boolean':
      return false
    default:
      return null
  }
}
