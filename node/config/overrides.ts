/** The settings that variables and flags give. */
import { z } from 'zod'
import { likelyTypo } from '../common/likely.ts'
import { FaultsError } from './check.ts'
import { configSchema } from './schema.ts'

export interface Override {
  path: readonly string[]
  value: unknown
  /** The variable or the flag. */
  source: string
}

interface Variable {
  path: string[]
  form: 'scalar' | 'list' | 'pairs'
}

const SHORTER_VARIABLES = new Map([
  ['REACH_HTTP', 'REACH_HTTP_LISTEN'],
  ['REACH_TOKEN', 'REACH_HTTP_TOKEN'],
  ['REACH_TOKEN_FILE', 'REACH_HTTP_TOKEN_FILE'],
  ['REACH_WEBHOOK_SECRET', 'REACH_HTTP_WEBHOOK_SECRET']
])

/** Any other flag sets the key of its own name. */
const FLAG_PATHS = new Map([
  ['http', ['http', 'listen']],
  ['health', ['http', 'healthListen']],
  ['logFormat', ['log', 'format']],
  ['logLevel', ['log', 'level']],
  ['tag', ['tags']]
])

/** The types that a schema takes as its input. */
function formsOf(schema: z.core.SomeType): z.core.SomeType[] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap(formsOf)
  if (schema instanceof z.ZodPipe) return formsOf(schema.in)
  const { def } = schema._zod
  return 'innerType' in def ? formsOf(def.innerType as z.ZodType) : [schema]
}

const isText = (schema: z.core.SomeType) => formsOf(schema).every((form) => form instanceof z.ZodString)

function variablesUnder(schema: z.core.SomeType, path: string[]): Variable[] {
  const forms = formsOf(schema)
  const section = forms.find((form) => form instanceof z.ZodObject)
  if (section) return Object.entries(section.shape).flatMap(([key, inner]) => variablesUnder(inner, [...path, key]))
  for (const form of forms) {
    if (form instanceof z.ZodArray) return isText(form.element) ? [{ path, form: 'list' }] : []
    if (form instanceof z.ZodRecord) return isText(form.valueType) ? [{ path, form: 'pairs' }] : []
  }
  return path[0] === '$schema' ? [] : [{ path, form: 'scalar' }]
}

const joinedBy = (separator: string, name: string) => name.replaceAll(/[A-Z]/g, `${separator}$&`)

const VARIABLES = new Map(
  variablesUnder(configSchema, []).map((one) => [`REACH_${joinedBy('_', one.path.join('_')).toUpperCase()}`, one])
)
export const VARIABLE_NAMES = [...SHORTER_VARIABLES.keys(), ...VARIABLES.keys()]

/** Each pair is a setting of its own, so that it is added to those of the file. */
function pairsOf(items: string[], path: string[], source: string): Override[] {
  return items.map((item) => {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(item) ?? []
    if (key === undefined) throw new FaultsError([`${source}: expected name=value, as in region=eu.`])
    return { path: [...path, key.trim()], value: value?.trim(), source }
  })
}

export function fromVariables(env: NodeJS.ProcessEnv, isWanted: (key: string) => boolean): Override[] {
  return VARIABLE_NAMES.flatMap((source) => {
    const { path, form } = VARIABLES.get(SHORTER_VARIABLES.get(source) ?? source)!
    const text = env[source]?.trim()
    if (text === undefined || !isWanted(path[0]!)) return []
    // Templates leave variables empty. For an invite that must be an error, or the node would join another team.
    if (text === '' && !path[0]!.startsWith('invite')) return []
    if (form === 'scalar') return [{ path, value: text, source }]
    const items = text.split(form === 'list' ? /[\s,]+/ : ',').filter((item) => item.trim() !== '')
    return form === 'list' ? [{ path, value: items, source }] : pairsOf(items, path, source)
  })
}

export function fromFlags(flags: object, isWanted: (key: string) => boolean): Override[] {
  return Object.entries(flags).flatMap(([flag, value]) => {
    const path = FLAG_PATHS.get(flag) ?? [flag]
    if (value === undefined || !Object.hasOwn(configSchema.shape, path[0]!) || !isWanted(path[0]!)) return []
    const source = `--${joinedBy('-', flag).toLowerCase()}`
    return flag === 'tag' ? pairsOf(value, path, source) : [{ path, value, source }]
  })
}

/** Other REACH_ variables are left alone: Kubernetes makes some for any service with such a name. */
export function misspeltVariables(env: NodeJS.ProcessEnv): string[] {
  const known = [...VARIABLE_NAMES, 'REACH_HOME', 'REACH_CONFIG']
  const withoutPrefix = (name: string) => name.slice('REACH_'.length)
  return Object.keys(env).flatMap((name) => {
    if (!name.startsWith('REACH_') || known.includes(name)) return []
    const likely = likelyTypo(withoutPrefix(name), known.map(withoutPrefix))
    return likely ? [`${name} is not a setting. Did you mean REACH_${likely}?`] : []
  })
}
