/** Why a scenario did not reach its end, in words for its author. */
import { inspect } from 'node:util'
import type { z } from 'zod'
import { faultsOf } from '../common/shapes.ts'
import { isReachError, UsageError } from '../failure.ts'
import { formatPlace } from './places.ts'

export interface Mistake {
  message: string
  file: string
  line?: number | undefined
}

export function causeOf(error: unknown): string {
  if (error instanceof UsageError) return error.message
  if (isReachError(error)) {
    const message = error.message.replace('Use `createSimulation`.', 'Run this scenario without --real.')
    return `${error.code}: ${message}`
  }
  return error instanceof Error ? `${error.name}: ${error.message}` : `It threw ${inspect(error)}.`
}

export function describeMistake(mistake: Mistake): string {
  return `${formatPlace(mistake)}: ${mistake.message}`
}

/** `usage` shows the right way. */
export function checked<Schema extends z.ZodType>(schema: Schema, given: unknown, usage: string): z.output<Schema> {
  const parsed = schema.safeParse(given)
  if (parsed.success) return parsed.data
  throw new UsageError(`${faultsOf(parsed.error)}. Write ${usage}.`)
}
