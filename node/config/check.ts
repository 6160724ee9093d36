/** Checks what a person wrote against a schema, and says where each fault is. */
import type { z } from 'zod'
import { pathText, valueAt, type Path } from '../common/shapes.ts'
import { UsageError } from '../failure.ts'
import { likelyName } from '../common/likely.ts'

type Issue = z.core.$ZodIssue

export interface Written {
  value: unknown
  /** Such as `reach.yaml:3:5`. For a path that is missing, the place of its nearest parent. */
  placeOf(path: Path): string
  /** A scalar as it was spelt, such as `1.10`. */
  spellingOf(path: Path): string | undefined
}

const FAULTS_SHOWN = 20

/** Each fault is one line that begins with its place. */
export class FaultsError extends UsageError {
  constructor(faults: readonly string[]) {
    const more = faults.length > FAULTS_SHOWN ? [`and ${faults.length - FAULTS_SHOWN} more`] : []
    super(faults[0] ?? '', { more: [...faults.slice(1, FAULTS_SHOWN), ...more] })
  }
}

const KINDS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'keys with values, indented under it',
  record: 'keys with values, indented under it'
}

/** Values are left out of every message, since one may be a secret. */
const inPlainWords: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'unrecognized_keys') {
    // Only the raw issue knows its schema, so the known keys travel in the message.
    return JSON.stringify(Object.keys((issue.inst as z.ZodObject | undefined)?.shape ?? {}))
  }
  if (issue.code !== 'invalid_type') return undefined
  const expected = `expected ${KINDS[issue.expected] ?? issue.expected}`
  return issue.input === undefined
    ? `is missing: ${expected}`
    : issue.input === null
      ? `is empty: ${expected}`
      : expected
}

const isWrongKind = ({ code, path }: Issue) =>
  path.length === 0 && (code === 'invalid_type' || code === 'invalid_value')

/** Of a union, the faults of the form that was most nearly met. */
function leavesOf(issue: Issue): Issue[] {
  if (issue.code === 'invalid_key') return issue.issues.map((inner) => ({ ...inner, path: issue.path }))
  if (issue.code !== 'invalid_union') return [issue]
  const [nearest] = issue.errors.filter((form) => !form.some(isWrongKind)).toSorted((a, b) => a.length - b.length)
  return nearest?.flatMap((inner) => leavesOf({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue]
}

const TRUTHS = new Map([
  ...['true', 'yes', 'on', '1'].map((word) => [word, true] as const),
  ...['false', 'no', 'off', '0'].map((word) => [word, false] as const)
])

/** YAML guesses a scalar's type from its looks, and a variable has none. The schema knows which was meant. */
function asExpected(issue: Issue, written: Written): unknown {
  if (issue.code !== 'invalid_type') return undefined
  if (valueAt(written.value, issue.path) === null) {
    return issue.expected === 'array' ? [] : ['object', 'record'].includes(issue.expected) ? {} : undefined
  }
  const spelling = written.spellingOf(issue.path)
  if (spelling === undefined) return undefined
  if (issue.expected === 'string') return spelling
  if (issue.expected === 'boolean') return TRUTHS.get(spelling.trim().toLowerCase())
  return issue.expected === 'number' && /^\s*-?\d+(\.\d+)?\s*$/.test(spelling) ? Number(spelling) : undefined
}

function describe(issue: Issue, written: Written): string[] {
  if (issue.code !== 'unrecognized_keys' || !issue.message.startsWith('[')) {
    const subject = issue.path.length > 0 ? pathText(issue.path) : 'The whole file'
    const message = issue.message.replace(/\.$/, '')
    return [`${written.placeOf(issue.path)}: ${subject}${message.startsWith('is ') ? '' : ':'} ${message}.`]
  }
  const known = JSON.parse(issue.message) as string[]
  if (known[0] === '$schema') known.shift()
  const within = issue.path.length > 0 ? ` in ${pathText(issue.path)}` : ''
  return issue.keys.map((key) => {
    const likely = likelyName(key, known)
    const advice = likely ? `Did you mean "${likely}"?` : `The keys are ${known.join(', ')}.`
    return `${written.placeOf([...issue.path, key])}: There is no key "${key.slice(0, 60)}"${within}. ${advice}`
  })
}

/** Puts each scalar into the type that is expected of it, in place. */
function retype(issues: Issue[], written: Written): void {
  for (const issue of issues) {
    const meant = asExpected(issue, written)
    const key = issue.path.at(-1)
    if (meant === undefined || key === undefined) continue
    const parent = valueAt(written.value, issue.path.slice(0, -1))
    if (typeof parent === 'object' && parent !== null) Reflect.set(parent, key, meant)
  }
}

/** Throws a `FaultsError` with every fault. */
export function check<Schema extends z.ZodType>(schema: Schema, written: Written): z.output<Schema> {
  const parse = () => schema.safeParse(written.value, { error: inPlainWords })
  let parsed = parse()
  if (parsed.success) return parsed.data
  retype(parsed.error.issues.flatMap(leavesOf), written)
  parsed = parse()
  if (parsed.success) return parsed.data
  const faults = parsed.error.issues.flatMap(leavesOf).flatMap((issue) => describe(issue, written))
  throw new FaultsError(faults.toSorted(new Intl.Collator('en', { numeric: true }).compare))
}
