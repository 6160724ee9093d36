/** What a caller may see of a value, under a rule that lists fields. */
import { failure, type Answer, type Failure } from '../protocol/failure.ts'
import { decodeValue, encodeValue } from '../protocol/values.ts'
import type { Rule } from './schema.ts'

export type FieldRule = Pick<Rule, 'only' | 'strip'>

/** The steps that are left of each path. */
type Paths = ReadonlyArray<readonly string[]>

const WITHHELD = Symbol('withheld')

const hasFields = (value: unknown): value is object =>
  typeof value === 'object' && value !== null && !(value instanceof Uint8Array)

/** Lists take no step of a path. A list is withheld whole if any item is, since a shorter one would mislead. */
function eachObject(value: unknown, change: (object: object) => unknown): unknown {
  if (value === null || value === undefined) return value
  if (!Array.isArray(value)) return hasFields(value) ? change(value) : WITHHELD
  const items = value.map((item) => eachObject(item, change))
  return items.includes(WITHHELD) ? WITHHELD : items
}

/** `change` is given each field, and the rest of the paths that lead through it. */
function mapFields(object: object, paths: Paths, change: (field: unknown, rest: Paths, isNamed: boolean) => unknown) {
  const fields = Object.entries(object).map(([key, field]): [string, unknown] => {
    const rest = paths.filter(([step]) => step === key || step === '*').map((path) => path.slice(1))
    const isNamed = rest.some((path) => path.length === 0)
    return [key, change(field, rest, isNamed)]
  })
  return Object.fromEntries(fields.filter(([, field]) => field !== WITHHELD))
}

function keepOnly(value: unknown, paths: Paths): unknown {
  return eachObject(value, (object) =>
    mapFields(object, paths, (field, rest, isNamed) =>
      isNamed ? field : rest.length > 0 ? keepOnly(field, rest) : WITHHELD
    )
  )
}

/** A path may begin at any depth, since results, progress and errors wrap one field in different ways. */
function without(value: unknown, paths: Paths, begun: Paths = []): unknown {
  if (!hasFields(value)) return value
  if (Array.isArray(value)) return value.map((item) => without(item, paths, begun))
  return mapFields(value, begun.length > 0 ? [...paths, ...begun] : paths, (field, rest, isNamed) =>
    isNamed ? WITHHELD : without(field, paths, rest)
  )
}

const stepsOf = (paths: string[]) => paths.map((path) => path.split('.'))

/** Nothing, for a value that has no fields, such as text. */
export function screenValue(body: Uint8Array, { only, strip }: FieldRule): Uint8Array | undefined {
  try {
    const whole = decodeValue(body)
    const kept = only ? keepOnly(whole, stepsOf(only)) : eachObject(whole, (object) => object)
    return kept === WITHHELD ? undefined : encodeValue(strip ? without(kept, stepsOf(strip)) : kept)
  } catch {
    // What was damaged on disk cannot be screened.
    return undefined
  }
}

const WHY = "the policy of the provider's team lets this caller see only some fields"
const NO_FIELDS = failure('DENIED', 'failed', `The work ran, but its result has no fields, and ${WHY}.`, {
  final: true,
  thrown: true
})

/** A handler's error keeps what decides a retry. Its message and its causes are text. */
export function screenAnswer(answer: Answer, rule: FieldRule): Answer {
  if (answer instanceof Uint8Array) return screenValue(answer, rule) ?? NO_FIELDS
  if (!answer.thrown) return answer
  const { code, outcome, final, retryAfterMs, keyFree, details } = answer
  const verdict: Partial<Failure> = { final, retryAfterMs, keyFree, thrown: true }
  const message = `The handler failed. Its message is withheld, since ${WHY}.`
  return failure(code, outcome, message, { ...verdict, details: details && screenValue(details, rule) })
}
