/** What an agent and its node say to each other about a job, whichever way it travels. */
import { ReachError, type Principal } from 'agent-reach'
import { z } from 'zod'
import { messageOf } from '../failure.ts'
import { MAX_BODY_MIB } from '../http/body.ts'
import { parseJson } from '../json.ts'

export const MAX_MESSAGE_BYTES = MAX_BODY_MIB * 2 ** 20
export const OVER_THE_LIMIT = `over the limit of ${MAX_BODY_MIB} MiB`

const ref = z.union([z.string().max(128), z.number()])
const value = z.unknown().optional()

/** Fields may be `null`, which is how many languages write one that has no value. */
const errorMessageSchema = z.object({
  type: z.literal('error'),
  message: z.string(),
  code: z
    .string()
    .regex(/^[\w.-]{1,64}$/)
    .nullish(),
  outcome: z.enum(['failed', 'not-run', 'unknown']).nullish(),
  final: z.boolean().nullish(),
  retryAfterMs: z.number().min(0).nullish(),
  details: value
})

export const reportSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('progress'), value, ref: ref.nullish() }),
  z.object({ type: z.literal('ask'), value, ref: ref.nullish() }),
  z.object({ type: z.literal('result'), value }),
  errorMessageSchema
])

/** From the agent. */
export type Report = z.infer<typeof reportSchema>

export const jobMessageSchema = z
  .object({
    type: z.literal('job'),
    job: z.string().describe('Names this run.'),
    capability: z.string(),
    input: z.unknown(),
    id: z.string().describe("The call's id, which is the same for each attempt."),
    attempt: z.int(),
    traceId: z.string(),
    traceparent: z.string().describe('The W3C header that carries the trace on.'),
    caller: z.object({ agent: z.string(), id: z.string(), team: z.string(), roles: z.array(z.string()).readonly() }),
    parent: z.string().describe('For the Reach-Parent header of a nested call.')
  })
  .meta({ id: 'Job' })

const reasonSchema = z.object({ code: z.string(), message: z.string() })
const cancelSchema = reasonSchema.extend({ type: z.literal('cancel'), job: z.string() })

export const replySchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('read'), job: z.string(), ref: ref.nullish() }),
  z.object({ type: z.literal('answer'), job: z.string(), ref: ref.nullish(), value, error: reasonSchema.optional() }),
  cancelSchema
])

export type JobMessage = z.infer<typeof jobMessageSchema>
export type Reason = z.infer<typeof reasonSchema>
export type Cancel = z.infer<typeof cancelSchema>
export type Reply = z.infer<typeof replySchema>
export type ToAgent = JobMessage | Reply

export const callerOf = ({ agent, id, team, roles }: Principal): JobMessage['caller'] => ({ agent, id, team, roles })

export function errorFrom(said: z.infer<typeof errorMessageSchema>): ReachError {
  return new ReachError(said.code ?? 'HANDLER_FAILED', said.message, {
    outcome: said.outcome ?? 'failed',
    final: said.final ?? false,
    retryAfterMs: said.retryAfterMs ?? undefined,
    details: said.details ?? undefined
  })
}

/** The error in what an agent wrote as it failed, if that is an `error` message. */
export function errorIn(text: string): ReachError | undefined {
  try {
    return errorFrom(errorMessageSchema.parse(parseJson(text)))
  } catch {
    return undefined
  }
}

export const reasonOf = (error: unknown): Reason => ({
  code: error instanceof ReachError ? error.code : 'INVALID_OPTION',
  message: messageOf(error)
})
