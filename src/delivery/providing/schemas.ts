/** Compiles this node's own schemas. A schema from a peer never comes here. */
import { createRequire } from 'node:module'
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import type { Ajv, ErrorObject } from 'ajv'
import { pathText } from '../../protocol/values.ts'
import type { JsonSchema, Schema } from './schema-types.ts'

export type Side = 'input' | 'output'
export type Verdict = { value: unknown; faults?: undefined } | { faults: string }

export interface Validator {
  check(value: unknown): Verdict | Promise<Verdict>
  /** For callers to read. Missing where a Standard Schema cannot be put as JSON Schema. */
  json: string | undefined
}

const FAULTS_SHOWN = 5

/** Throws if the schema is unsound. */
export function compileSchema(schema: Schema, side: Side): Validator {
  if (typeof schema !== 'boolean' && '~standard' in schema) return fromStandard(schema as StandardSchemaV1, side)
  if (typeof schema === 'function') throw new Error('expected a JSON Schema or a Standard Schema, and got a function')
  return fromJsonSchema(schema, side)
}

function fromStandard({ '~standard': standard }: StandardSchemaV1, side: Side): Validator {
  const toVerdict = (result: StandardSchemaV1.Result<unknown>): Verdict => {
    if (!result.issues) return result
    const faults = result.issues.slice(0, FAULTS_SHOWN).map(({ path = [], message }) => {
      const keys = path.map((step) => (typeof step === 'object' ? step.key : step))
      return `${pathText(side, keys)}: ${message}`
    })
    return { faults: faults.join('; ') }
  }
  let json: string | undefined
  try {
    const { jsonSchema } = standard as Partial<StandardJSONSchemaV1.Props>
    json = JSON.stringify(jsonSchema?.[side]({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } }))
  } catch {
    // It validates all the same.
  }
  return {
    json,
    check(value) {
      const result = standard.validate(value)
      return result instanceof Promise ? result.then(toVerdict) : toVerdict(result)
    }
  }
}

const require = createRequire(import.meta.url)
const compilers = new Map<string, Ajv>()

/** Loaded on first use, since many nodes have no JSON Schema. */
function compilerFor(dialect: string): Ajv {
  const build = /draft-0[467]/.test(dialect) ? 'ajv' : dialect.includes('2019-09') ? '2019' : '2020'
  let ajv = compilers.get(build)
  if (!ajv) {
    const Compiler: typeof Ajv = require(`ajv/dist/${build}.js`)
    ajv = new Compiler({ strict: false, strictNumbers: true, logger: false, addUsedSchema: false, ownProperties: true })
    require('ajv-formats')(ajv)
    compilers.set(build, ajv)
  }
  return ajv
}

/** JSON's integers beyond 2^53 arrive as `bigint`s, which to the compiler are not numbers. Copies only what holds one. */
function withDoubles(value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? value : Number(value)
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value
  const items = Object.values(value)
  const doubles = items.map(withDoubles)
  if (doubles.every((item, at) => Object.is(item, items[at]))) return value
  return Array.isArray(value) ? doubles : Object.fromEntries(Object.keys(value).map((key, at) => [key, doubles[at]]))
}

function fromJsonSchema(schema: JsonSchema, side: Side): Validator {
  const json = JSON.stringify(schema, (_key, value) => (typeof value === 'bigint' ? Number(value) : value))
  // The dialect picks the compiler, which would refuse any other spelling of its address.
  const { $schema: dialect, ...rules } =
    typeof schema === 'boolean' ? { $schema: '', allOf: [schema] } : JSON.parse(json)
  if (rules.$async) throw new Error('"$async" schemas are not supported')
  const ajv = compilerFor(String(dialect))
  // Read as JSON Schema, a bare shape is a set of unknown keywords, which would let every value through.
  const fields = Object.entries(schema)
  const isShape = fields.some(([, field]) => Object(field) === field && '~standard' in field)
  if (isShape) throw new Error('it is a plain object of schemas. Wrap it, as in z.object({ … })')
  if (fields.length > 0 && !fields.some(([keyword]) => ajv.RULES.keywords[keyword])) {
    throw new Error("it has no JSON Schema keyword. Describe fields as in { type: 'object', properties: { … } }")
  }
  const validate = ajv.compile(rules)
  ajv.removeSchema(rules)
  return {
    json,
    check(value) {
      if (validate(value)) return { value }
      const doubles = withDoubles(value)
      if (!Object.is(doubles, value) && validate(doubles)) return { value }
      const faults = (validate.errors ?? []).slice(0, FAULTS_SHOWN).map((error) => describe(error, side))
      return { faults: faults.join('; ') }
    }
  }
}

function describe({ instancePath, params, message }: ErrorObject, side: Side): string {
  const path = instancePath
    .split('/')
    .slice(1)
    .map((step) => (/^\d+$/.test(step) ? Number(step) : step.replaceAll('~1', '/').replaceAll('~0', '~')))
  const extra: unknown = params.additionalProperty ?? params.unevaluatedProperty
  if (typeof extra === 'string') return `${pathText(side, [...path, extra])}: is not allowed`
  if (typeof params.missingProperty === 'string')
    return `${pathText(side, [...path, params.missingProperty])}: is required`
  return `${pathText(side, path)}: ${message}${params.allowedValues ? ` ${JSON.stringify(params.allowedValues)}` : ''}`
}
