import { z } from 'zod'
import { libraryError, quote, type ReachError } from './errors.ts'
import { nearest } from './nearest.ts'
import { pathText } from './values.ts'

export const optionalFunction = <Given>() =>
  z.custom<Given>((value) => typeof value === 'function', 'expected a function').optional()

function unknownOption(where: string, option: string, known: readonly string[]): ReachError {
  const [likely] = nearest(option, known, 1, 2)
  const advice = likely ? `Did you mean "${likely}"?` : `The options are ${known.join(', ')}.`
  return libraryError('INVALID_OPTION', `${where} has no option ${quote(option)}. ${advice}`)
}

/** Values are left out of the message, since an option may hold a secret. */
export function checkOptions<Schema extends z.ZodObject>(
  where: string,
  schema: Schema,
  given: unknown
): z.output<Schema> {
  const parsed = schema.safeParse(given)
  if (parsed.success) return parsed.data
  const { issues } = parsed.error
  for (const issue of issues) {
    if (issue.code === 'unrecognized_keys' && issue.path.length === 0) {
      throw unknownOption(where, issue.keys[0] ?? '', Object.keys(schema.shape))
    }
  }
  const faults = issues.map((issue) => `${pathText('options', issue.path)}: ${issue.message}`)
  throw libraryError('INVALID_OPTION', `${where} was given a wrong option. ${faults.join('; ')}.`)
}
