import { z } from 'zod'
import type { CallOptions, SendOptions } from '../../api.ts'
import type { Backoff } from '../../protocol/chance.ts'
import { checkOptions, optionalFunction } from '../../protocol/check-options.ts'
import { defaults, limits } from '../../protocol/limits.ts'
import { isQualified, SHORT_NAME } from '../../protocol/names.ts'
import { timeoutSchema } from '../../protocol/records.ts'
import { digestOf } from '../../protocol/codec.ts'
import { SPAN_HANDLE, type Hop } from '../../protocol/envelopes.ts'
import { criteriaOf, routingSchema, type Criteria, type Routing } from '../../routing/criteria.ts'
import type { Span } from '../../observe/traces/span.ts'

/** What a nested call inherits from the work that makes it. */
export interface Parent {
  traceId: string
  /** The id of its call or task. */
  id: string
  isOfTask: boolean
  parentSpan: string | undefined
  /** Only at the node that runs it. */
  span?: Span
  deadline: number
  signal: AbortSignal
  /** The chain so far, the parent last. */
  path: Hop[]
  /** Only in idempotent work: names a nested call alike on every run of that work. */
  lineageOf: ((nested: string) => string) | undefined
  /** Only in a task: its key record, by which a cancellation finds the tasks that it has sent, even after a restart. */
  keyRecord?: string | undefined
  onFailure(): void
}

export interface CallSettings extends Pick<
  CallOptions,
  'to' | 'timeoutMs' | 'signal' | 'key' | 'priority' | 'delayMs' | 'parent' | 'onProgress' | 'onAsk' | 'onRestart'
> {
  traceId?: string | undefined
  parentSpan?: string | undefined
  /** A digest of the user's. */
  affinity?: string | undefined
  criteria?: Criteria | undefined
  attempts: number
  backoff: Backoff
  /** Milliseconds. */
  waitForProvider: number
}

const pause = z.number().min(0).max(limits.timeoutMs)

export const explainSchema = z.strictObject({
  to: z
    .string()
    .refine((to) => SHORT_NAME.test(to) || isQualified(SHORT_NAME, to), 'expected an agent name or a peer ID')
    .optional(),
  ...routingSchema.shape
})

const notifySchema = explainSchema.extend({
  timeoutMs: timeoutSchema.optional(),
  traceId: z
    .string()
    .regex(/^(?!0{32})[0-9a-f]{32}$/, 'expected 32 hex digits in lower case, not all zero')
    .optional(),
  parentSpan: z.string().regex(SPAN_HANDLE, 'expected the last two fields of a W3C traceparent').optional(),
  waitForProvider: z
    .union([pause, z.boolean().transform((wait) => (wait ? Infinity : 0))], 'expected milliseconds, true or false')
    .default(defaults.waitForProviderMs)
})

const workSchema = notifySchema.extend({
  priority: z.enum(['high', 'normal', 'low']).optional(),
  delayMs: pause.optional(),
  affinity: z
    .string()
    .min(1)
    .max(limits.keyLength)
    .transform((key) => digestOf(JSON.stringify(key)))
    .optional(),
  parent: z.string().optional(),
  onAsk: optionalFunction<CallOptions['onAsk']>(),
  key: z.string().min(1).max(limits.keyLength).optional(),
  attempts: z.int().min(1).max(limits.attempts).default(defaults.attempts),
  backoff: z
    .strictObject({
      initialMs: pause.default(defaults.backoff.initialMs),
      maxMs: pause.default(defaults.backoff.maxMs)
    })
    .default(defaults.backoff)
})

const callSchema = workSchema.extend({
  signal: z.instanceof(AbortSignal).optional(),
  onProgress: optionalFunction<CallOptions['onProgress']>(),
  onRestart: optionalFunction<CallOptions['onRestart']>()
})

const sendSchema = workSchema.omit({ waitForProvider: true })

const callAllSchema = callSchema.omit({ to: true, affinity: true, delayMs: true })

/** For programs that take the options in some other form, such as a query string. */
export const callOptionsSchemas = {
  call: callSchema,
  send: sendSchema,
  notify: notifySchema,
  callAll: callAllSchema,
  explain: explainSchema
}

function withCriteria<Checked extends Routing>(checked: Checked): Checked & { criteria?: Criteria } {
  const criteria = criteriaOf(checked)
  return criteria ? { ...checked, criteria } : checked
}

const DEFAULT_SETTINGS: CallSettings = callSchema.parse({})

export function callSettings(options: CallOptions | undefined): CallSettings {
  return options === undefined ? DEFAULT_SETTINGS : withCriteria(checkOptions('call', callSchema, options))
}

export function callAllSettings(options: unknown = {}): CallSettings {
  return withCriteria(checkOptions('callAll', callAllSchema, options))
}

const DEFAULT_SEND_SETTINGS: CallSettings = { ...DEFAULT_SETTINGS, waitForProvider: Infinity }

export function sendSettings(options: SendOptions | undefined): CallSettings {
  return options === undefined
    ? DEFAULT_SEND_SETTINGS
    : { ...withCriteria(checkOptions('send', sendSchema, options)), waitForProvider: Infinity }
}

export function notifySettings(options: unknown = {}): CallSettings {
  return { ...DEFAULT_SETTINGS, ...withCriteria(checkOptions('notify', notifySchema, options)), attempts: 1 }
}
