import { z } from 'zod'
import type { CallOptions } from '../../api.ts'
import type { Backoff } from '../../protocol/chance.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import { defaults, limits } from '../../protocol/limits.ts'
import { SHORT_NAME } from '../../protocol/names.ts'
import { timeoutSchema } from '../../protocol/records.ts'

/** What a nested call inherits from the work that makes it. */
export interface Parent {
  traceId: string
  deadline: number
  signal: AbortSignal
  /** Only in idempotent work: names a nested call alike on every run of that work. */
  lineageOf: ((nested: string) => string) | undefined
  onFailure(): void
}

export interface CallSettings extends Pick<CallOptions, 'to' | 'timeoutMs' | 'signal' | 'key'> {
  attempts: number
  backoff: Backoff
  /** Milliseconds. */
  waitForProvider: number
}

const pause = z.number().min(0).max(limits.timeoutMs)

const notifySchema = z.strictObject({
  to: z.string().regex(SHORT_NAME, 'expected an agent name or a peer ID').optional(),
  timeoutMs: timeoutSchema.optional(),
  waitForProvider: z
    .union([pause, z.boolean().transform((wait) => (wait ? Infinity : 0))], 'expected milliseconds, true or false')
    .default(defaults.waitForProviderMs)
})

const callSchema = notifySchema.extend({
  signal: z.instanceof(AbortSignal).optional(),
  key: z.string().min(1).max(limits.keyLength).optional(),
  attempts: z.int().min(1).max(limits.attempts).default(defaults.attempts),
  backoff: z
    .strictObject({
      initialMs: pause.default(defaults.backoff.initialMs),
      maxMs: pause.default(defaults.backoff.maxMs)
    })
    .default(defaults.backoff)
})

const DEFAULT_SETTINGS: CallSettings = callSchema.parse({})

export function callSettings(options: CallOptions | undefined): CallSettings {
  return options === undefined ? DEFAULT_SETTINGS : checkOptions('call', callSchema, options)
}

export function notifySettings(options: unknown = {}): CallSettings {
  return { ...DEFAULT_SETTINGS, ...checkOptions('notify', notifySchema, options), attempts: 1 }
}
