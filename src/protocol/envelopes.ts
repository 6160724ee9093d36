/**
 * The frames of a link. A message is an array of frames, and a frame an array that begins with its kind. Readers ignore
 * kinds and trailing fields that they do not know, so later versions can add both.
 */
import { z } from 'zod'
import { bytesSchema } from './bytes-schema.ts'
import type { Answer } from './failure.ts'
import { limits } from './limits.ts'

export const REQUEST = 0
export const ANSWER = 1
export const ACCEPTED = 2
export const CONFIRM = 3
export const PIECE = 4
export const CONTROL = 5
export const UPDATE = 6
export const REPLY = 7
export const RELEASE = 8

/** The caller wants no result. */
export const ONE_WAY = 1
/** The caller may repeat this elsewhere, so a provider that is not idempotent must refuse it. */
export const AS_IDEMPOTENT = 2
/** The caller wants the handler's updates, and can answer its questions. */
export const READS_UPDATES = 4
export const ANSWERS_QUESTIONS = 8
export const HIGH_PRIORITY = 16
export const LOW_PRIORITY = 32
/** Asks only what became of the work under this key, and never starts it. */
export const ONLY_IF_HELD = 64
/** With `ONLY_IF_HELD`: stop that work. */
export const CANCELS = 128
/** A task has led to this, so its spans are kept as the task's are. */
export const OF_TASK = 256

/** One ancestor of a nested call. `peer` is empty where that ancestor does not wait for the call. */
export type Hop = [peer: string, agent: string, capability: string, turn: string]

export interface Request {
  kind: typeof REQUEST
  /** Names this exchange, and counts up within one incarnation of the caller. */
  id: number
  capability: string
  body: Uint8Array
  timeLeftMs: number
  attempt: number
  flags: number
  /** Left out where the call begins its trace, since both ends can derive that id. */
  traceId: string | undefined
  key: string | undefined
  /** Of the input, and given with a key. */
  fingerprint: string | undefined
  /** The id of the call's first exchange, if this is a later one. */
  firstId: number | undefined
  /** The same each time that idempotent work repeats this nested call, so that keys derived below it are too. */
  lineage: string | undefined
  path: Hop[] | undefined
  /** One caller's work with the same affinity runs one at a time. */
  affinity: string | undefined
  /** The id of the task, which makes the work durable at the provider. */
  task: string | undefined
  /** The provider's incarnation that the task may already have reached. */
  sentTo: string | undefined
  /** A task's limit of attempts, if not the default. It bounds what the provider starts again by itself. */
  attempts?: number | undefined
  /** The OpenTelemetry span that it comes under, as the last two fields of a W3C `traceparent`. */
  parentSpan?: string | undefined
}

/** Progress or a question. `run` names one run of the handler, and `index` counts that run's updates. */
export interface Update {
  kind: typeof UPDATE
  id: number
  body: Uint8Array
  run: number
  index: number
  isQuestion: boolean
}

/** The caller's answer to the question at `index`. */
export interface Reply {
  kind: typeof REPLY
  id: number
  body: Answer
  run: number
  index: number
}

/** The sender has the outcomes of these tasks on its own disk, so the provider may delete its records. */
export interface Release {
  kind: typeof RELEASE
  keys: string[]
}

/** The second ack. `load` is the capability's running and queued work. */
export interface AnswerFrame {
  kind: typeof ANSWER
  id: number
  body: Answer
  load: number
}

/** The first ack: sent when work is queued, and when it runs for longer than a moment. */
export interface Accepted {
  kind: typeof ACCEPTED
  id: number
  queued: boolean
  load: number
}

/** The caller has these answers, so the provider may forget them. */
export interface Confirm {
  kind: typeof CONFIRM
  ids: number[]
}

/** Part of a large body. The frame that owns it follows the last piece. */
export interface Piece {
  kind: typeof PIECE
  totalBytes: number
  /** Zero begins a new body, and discards an unfinished one. */
  offset: number
  bytes: Uint8Array
}

const counter = z.int().min(0)
const token = z.string().regex(/^[\w.-]{1,64}$/)
const capability = z.string().max(256)
export const SPAN_HANDLE = /^(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$/
export const INCARNATION = /^[0-9a-f]{20}$/

export const controlSchema = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('hello'),
    incarnation: z.string().regex(INCARNATION),
    /** Rises with each link, so that a new one fences the older. */
    link: counter,
    /** What the caller still waits for, each with the session that it was first sent to. */
    open: z
      .array(z.object({ id: counter, session: token, key: token.optional(), fingerprint: token.optional() }))
      .max(limits.exchangesPerLink)
  }),
  z.object({ kind: z.literal('welcome'), session: token }),
  z.object({ kind: z.literal('manifest'), record: bytesSchema, leaseMs: z.number() }),
  z.object({ kind: z.literal('cancel'), id: counter, expired: z.boolean() }),
  /** The work waits for an operator's approval, until the next `accepted`. */
  z.object({ kind: z.literal('held'), id: counter }),
  /** Hand the work back if it has not started. */
  z.object({ kind: z.literal('recall'), id: counter }),
  /** The caller has taken this many of the run's updates, so more may come. */
  z.object({ kind: z.literal('read'), id: counter, run: counter, count: counter }),
  /** Say `vacant`, once, when the capability has a free slot. */
  z.object({ kind: z.literal('watch'), capability }),
  z.object({ kind: z.literal('vacant'), capability, slots: counter }),
  z.object({ kind: z.literal('ask-key'), id: counter, key: token }),
  z.object({ kind: z.literal('has-key'), id: counter, held: z.boolean() }),
  z.object({ kind: z.literal('ping') }),
  z.object({ kind: z.literal('pong') }),
  /** The last frame. From a provider: what has no answer by now never started. */
  z.object({ kind: z.literal('bye') })
])

export type Control = z.infer<typeof controlSchema>
export type Hello = Extract<Control, { kind: 'hello' }>
export type BodyFrame = Request | AnswerFrame | Update | Reply
export type Frame = BodyFrame | Accepted | Confirm | Release | Piece | Control

export const pathSchema = z
  .array(z.tuple([z.string().max(64), z.string().max(64), capability, z.string().max(128)]))
  .max(limits.chainDepth)

/** A frame whose id is readable and whose other fields are not. It fails that exchange alone. */
export interface Garbled {
  kind: 'garbled'
  id: number
}

/** Names a call everywhere, in the shape of a W3C trace id: a call with no parent begins the trace of that id. */
export function callId(incarnation: string, id: number): string {
  return id.toString(16).padStart(12, '0') + incarnation
}

/** The key of a task that has none of the user's, and has not been replayed. */
export const plainTaskKey = (id: string) => `t-${id}`
