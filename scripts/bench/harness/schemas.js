// One schema in both forms that a provider may give. It fits the payload `objects`.
import { Ajv2020 } from 'ajv/dist/2020.js'
import { z } from 'zod'

const row = z.strictObject({ id: z.int(), name: z.string().min(1), score: z.number(), done: z.boolean() })
const zod = z.strictObject({ rows: z.array(row) })

export const schemas = { jsonSchema: z.toJSONSchema(zod), zod }

const fits = new Ajv2020().compile(schemas.jsonSchema)

/** The same checks, for a system that leaves them to its user. */
export const checks = { jsonSchema: (value) => (fits(value) ? value : null), zod: (value) => zod.parse(value) }
