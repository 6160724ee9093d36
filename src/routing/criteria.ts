/** A call's routing options, checked and made ready for matching. */
import Range from 'semver/classes/range.js'
import validRange from 'semver/ranges/valid.js'
import { z } from 'zod'
import { limits } from '../protocol/limits.ts'
import { checkCalledName, isBuiltIn } from '../protocol/names.ts'
import { tagsSchema } from '../protocol/records.ts'

const CRITERIA_KEPT = 1024

function isCallable(name: string): boolean {
  try {
    checkCalledName(name)
  } catch {
    return false
  }
  return !isBuiltIn(name)
}

/** Each call with a range would otherwise parse it twice. */
const soundRanges = new Set<string>()

function isRange(text: string): boolean {
  if (soundRanges.has(text)) return true
  if (text.length > 256 || text.trim() === '' || validRange(text) === null) return false
  if (soundRanges.size >= CRITERIA_KEPT) soundRanges.clear()
  soundRanges.add(text)
  return true
}

export const routingSchema = z.object({
  version: z.string().refine(isRange, 'expected a range of versions, such as "^1.2"').optional(),
  tags: tagsSchema.optional(),
  minSuccessRate: z.number().min(0).max(1).optional(),
  prefer: z.enum(['cheap', 'fast']).optional(),
  fallback: z
    .preprocess(
      (given) => (typeof given === 'string' ? [given] : given),
      z.array(z.string().refine(isCallable, 'expected the name of a capability')).max(limits.fallbacks)
    )
    .optional()
})

export type Routing = z.output<typeof routingSchema>

export interface Criteria {
  /** The same for equal criteria. */
  readonly name: string
  /** Only those that were given, which is how a task stores them. */
  readonly options: Routing
  readonly range: Range | undefined
}

const known = new Map<string, Criteria>()

/** Nothing, where no option is given, which keeps a plain call on its short path. */
export function criteriaOf({ version, tags, minSuccessRate, prefer, fallback }: Routing): Criteria | undefined {
  if ((version ?? tags ?? minSuccessRate ?? prefer ?? fallback) === undefined) return undefined
  const name = JSON.stringify({ version, tags, minSuccessRate, prefer, fallback })
  let criteria = known.get(name)
  if (!criteria) {
    if (known.size >= CRITERIA_KEPT) known.clear()
    const range = version === undefined ? undefined : new Range(version)
    known.set(name, (criteria = { name, options: JSON.parse(name) as Routing, range }))
  }
  return criteria
}
