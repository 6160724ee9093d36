/** Frames to and from the arrays that travel. */
import { ACCEPTED, ANSWER, CONFIRM, CONTROL, PIECE, RELEASE, REPLY, REQUEST, UPDATE } from './envelopes.ts'
import { controlSchema, INCARNATION, pathSchema, plainTaskKey, SPAN_HANDLE } from './envelopes.ts'
import type { AnswerFrame, Frame, Garbled, Reply, Request, Update } from './envelopes.ts'
import { answerSchema, failureSchema } from './failure.ts'
import { limits } from './limits.ts'

const PARENT_SPAN_AT = 17

/** A body of `null` stands for the pieces that came before. */
export function encodeFrame(frame: Frame, joined = false): unknown[] {
  switch (frame.kind) {
    case REQUEST: {
      const body = joined ? null : frame.body
      const fields: unknown[] = [
        REQUEST,
        frame.id,
        body,
        frame.capability,
        frame.timeLeftMs,
        frame.attempt,
        frame.flags
      ]
      const { traceId, key, fingerprint, firstId, lineage, path, affinity, task, sentTo } = frame
      // Most tasks have their id in their key and as their fingerprint, and it need travel only once.
      const isPlainTask = task !== undefined && fingerprint === task && key === plainTaskKey(task)
      if ((traceId ?? key ?? firstId ?? lineage ?? path ?? affinity) !== undefined) {
        const [sentKey, sentFingerprint] = isPlainTask ? [] : [key, fingerprint]
        fields.push(traceId ?? null, sentKey ?? null, sentFingerprint ?? null, firstId ?? null, lineage ?? null)
      }
      if ((path ?? affinity ?? task) !== undefined)
        fields.push(path ?? null, affinity ?? null, task ?? null, sentTo ?? null)
      if (frame.attempts !== undefined) fields.push(frame.attempts)
      if (frame.parentSpan === undefined) return fields
      while (fields.length < PARENT_SPAN_AT) fields.push(null)
      fields.push(frame.parentSpan)
      return fields
    }
    case ANSWER:
      return [ANSWER, frame.id, joined ? null : frame.body, frame.load]
    case UPDATE:
      return [UPDATE, frame.id, joined ? null : frame.body, frame.run, frame.index, frame.isQuestion]
    case REPLY:
      return [REPLY, frame.id, joined ? null : frame.body, frame.run, frame.index]
    case RELEASE:
      return [RELEASE, frame.keys]
    case ACCEPTED:
      return [ACCEPTED, frame.id, frame.queued, frame.load]
    case CONFIRM:
      return [CONFIRM, frame.ids]
    case PIECE:
      return [PIECE, frame.totalBytes, frame.offset, frame.bytes]
    default:
      return [CONTROL, frame]
  }
}

const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0
const isAbsentOr = (pattern: RegExp, value: unknown): value is string | null | undefined =>
  value === undefined || value === null || (typeof value === 'string' && pattern.test(value))
const HEX_128 = /^[0-9a-f]{32}$/
const KEY = /^[a-z]-[0-9a-f]{32}(?:\.[0-9a-f]{24})?$/

/** Never throws. The frequent frames are checked by hand, which is several times faster than a schema. */
export function decodeFrame(raw: unknown, takePieces: () => Uint8Array | undefined): Frame | Garbled | undefined {
  if (!Array.isArray(raw)) return undefined
  const fields: unknown[] = raw
  const second = fields[1]
  switch (fields[0]) {
    case REQUEST:
    case ANSWER: {
      const body = fields[2] === null ? takePieces() : fields[2]
      if (!isCount(second)) return undefined
      const frame = fields[0] === REQUEST ? decodeRequest(second, body, fields) : decodeAnswer(second, body, fields[3])
      return frame ?? { kind: 'garbled', id: second }
    }
    case UPDATE:
    case REPLY: {
      const body = fields[2] === null ? takePieces() : fields[2]
      return isCount(second) ? (decodeUpdate(second, body, fields) ?? { kind: 'garbled', id: second }) : undefined
    }
    case RELEASE:
      return Array.isArray(second) && second.every((key) => typeof key === 'string' && KEY.test(key))
        ? { kind: RELEASE, keys: second }
        : undefined
    case ACCEPTED:
      return isCount(second) && isCount(fields[3])
        ? { kind: ACCEPTED, id: second, queued: fields[2] === true, load: fields[3] }
        : undefined
    case CONFIRM:
      return Array.isArray(second) && second.every(isCount) ? { kind: CONFIRM, ids: second } : undefined
    case PIECE:
      return isCount(second) && isCount(fields[2]) && fields[3] instanceof Uint8Array
        ? { kind: PIECE, totalBytes: second, offset: fields[2], bytes: fields[3] }
        : undefined
    case CONTROL:
      return controlSchema.safeParse(second).data
    default:
      return undefined
  }
}

function decodeRequest(id: number, body: unknown, fields: unknown[]): Request | undefined {
  const [
    ,
    ,
    ,
    name,
    timeLeftMs,
    attempt,
    flags,
    traceId,
    key,
    fingerprint,
    firstId,
    lineage,
    hops,
    affinity,
    task,
    sentTo,
    attempts
  ] = fields
  if (!(body instanceof Uint8Array) || typeof name !== 'string' || name.length > 256) return undefined
  if (!isCount(timeLeftMs) || timeLeftMs > limits.timeoutMs || !isCount(attempt) || !isCount(flags)) return undefined
  if (!isAbsentOr(HEX_128, traceId) || !isAbsentOr(KEY, key) || !isAbsentOr(HEX_128, fingerprint)) return undefined
  if ((key && !fingerprint) || !isAbsentOr(HEX_128, lineage)) return undefined
  if (!isAbsentOr(HEX_128, affinity) || !isAbsentOr(HEX_128, task) || !isAbsentOr(INCARNATION, sentTo)) return undefined
  const path = hops ? pathSchema.safeParse(hops).data : undefined
  if (hops && !path) return undefined
  const request: Request = {
    kind: REQUEST,
    id,
    capability: name,
    body,
    timeLeftMs,
    attempt,
    flags,
    traceId: traceId ?? undefined,
    key: key ?? (task ? plainTaskKey(task) : undefined),
    fingerprint: fingerprint ?? task ?? undefined,
    firstId: isCount(firstId) ? firstId : undefined,
    lineage: lineage ?? undefined,
    path,
    affinity: affinity ?? undefined,
    task: task ?? undefined,
    sentTo: sentTo ?? undefined
  }
  if (isCount(attempts)) request.attempts = attempts
  const parentSpan = fields[PARENT_SPAN_AT]
  if (typeof parentSpan === 'string' && SPAN_HANDLE.test(parentSpan)) request.parentSpan = parentSpan
  return request
}

function decodeUpdate(
  id: number,
  raw: unknown,
  [kind, , , run, index, isQuestion]: unknown[]
): Update | Reply | undefined {
  if (!isCount(run) || !isCount(index)) return undefined
  if (kind === UPDATE) {
    return raw instanceof Uint8Array
      ? { kind: UPDATE, id, body: raw, run, index, isQuestion: isQuestion === true }
      : undefined
  }
  const body = answerSchema.safeParse(raw).data
  return body && { kind: REPLY, id, body, run, index }
}

function decodeAnswer(id: number, raw: unknown, load: unknown): AnswerFrame | undefined {
  const body = raw instanceof Uint8Array ? raw : failureSchema.safeParse(raw).data
  return body && isCount(load) ? { kind: ANSWER, id, body, load } : undefined
}
