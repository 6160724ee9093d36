/** A caller gets back the form that it sent: plain values, or A2A's own objects. */
import { ReachError } from 'agent-reach'
import { z } from 'zod'
import { messageSchema, metadataSchema, partsOf, valueOf, type Said } from '../../a2a/wire.ts'
import { parseWith } from '../../common/shapes.ts'
import { messageOf } from '../../failure.ts'
import { formatJson } from '../../json.ts'

const wholeSchema = z.object({
  message: messageSchema.extend({
    taskId: z.never('expected none: a task goes on only by the answers to its questions').optional()
  }),
  metadata: metadataSchema,
  configuration: z.object({ acceptedOutputModes: z.array(z.string()).optional() }).optional()
})

export type Outgoing = z.infer<typeof wholeSchema>

export const isWhole = (value: unknown) => Array.isArray((value as Outgoing | null)?.message?.parts)

/** A2A's numbers are doubles, so a larger integer is refused and not rounded. */
function asJson(value: unknown): unknown {
  JSON.stringify(value, (_key, inner) => {
    if (typeof inner === 'bigint') throw new TypeError('A2A carries no large integers, so write them as text')
    return inner instanceof Uint8Array ? null : inner
  })
  return JSON.parse(formatJson(value, 0))
}

export function outgoingFor(value: unknown): Outgoing {
  try {
    return parseWith(wholeSchema, asJson(isWhole(value) ? value : { message: { parts: partsOf(value ?? {}) } }))
  } catch (error) {
    const message = `This cannot be sent as an A2A message: ${messageOf(error)}.`
    throw new ReachError('INVALID_INPUT', message, { outcome: 'not-run', final: true })
  }
}

/** Undefined for an update that says nothing. */
export function plainOf({ message, task, statusUpdate, artifactUpdate }: Said, isQuestion = false): unknown {
  if (artifactUpdate) return valueOf(artifactUpdate.artifact.parts, '')
  if (statusUpdate) return statusUpdate.status.message && valueOf(statusUpdate.status.message.parts)
  const artifacts = isQuestion ? [] : (task?.artifacts ?? [])
  // An artifact's text parts are the pieces in which it was streamed.
  if (artifacts.length === 1) return valueOf(artifacts[0]!.parts, '')
  return artifacts.length > 1 ? { artifacts } : valueOf((message ?? task?.status.message)?.parts ?? [])
}
