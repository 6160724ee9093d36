/** A2A's objects as they are written in JSON, which is also how they cross the overlay. This file loads no SDK. */
import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'

/** A provider with this tag is a bridged agent, which takes `{ message }` and answers in A2A's own objects. */
export const A2A_TAG = 'a2a'
export const A2A_VERSION = '1.0'

export const metadataSchema = z.record(z.string(), z.unknown()).optional()

export const base64Schema = z.string().regex(/^[\w+/-]*={0,2}$/, 'expected base64')

const partSchema = z
  .object({
    text: z.string().optional(),
    raw: base64Schema.optional(),
    url: z.string().optional(),
    data: z.unknown().optional(),
    metadata: metadataSchema,
    filename: z.string().optional(),
    mediaType: z.string().optional()
  })
  .refine(
    ({ text, raw, url, data }) => [text, raw, url, data].filter((content) => content != null).length === 1,
    'expected one of text, raw, url and data'
  )

export const idSchema = z.string().min(1).max(1024)

export const messageSchema = z.object({
  messageId: idSchema.optional(),
  contextId: idSchema.optional(),
  taskId: idSchema.optional(),
  role: z.string().optional(),
  parts: z.array(partSchema, 'expected a list of parts').min(1),
  metadata: metadataSchema,
  extensions: z.array(z.string()).optional(),
  referenceTaskIds: z.array(idSchema).max(100).optional()
})

/** An agent may leave a part or a message empty, and its answer is still its answer. */
const agentParts = z.array(z.object(partSchema.shape)).default([])
const agentMessageSchema = messageSchema.extend({ parts: agentParts })
const artifactSchema = z.looseObject({ artifactId: z.string().default(''), parts: agentParts })
const statusSchema = z.object({
  state: z.string(),
  message: agentMessageSchema.optional(),
  timestamp: z.string().optional()
})

/** One of an agent's answers or events. */
export const saidSchema = z.strictObject({
  message: agentMessageSchema.optional(),
  task: z
    .object({
      id: z.string().min(1),
      contextId: z.string().optional(),
      status: statusSchema,
      artifacts: z.array(artifactSchema).default([]),
      metadata: metadataSchema
    })
    .optional(),
  statusUpdate: z.object({ status: statusSchema, metadata: metadataSchema }).optional(),
  artifactUpdate: z
    .object({
      artifact: artifactSchema,
      append: z.boolean().optional(),
      lastChunk: z.boolean().optional(),
      metadata: metadataSchema
    })
    .optional()
})

export type Part = z.infer<typeof partSchema>
export type Message = z.infer<typeof messageSchema>
export type Artifact = z.infer<typeof artifactSchema>
export type Status = z.infer<typeof statusSchema>
export type Said = z.infer<typeof saidSchema>
export type ArtifactUpdate = NonNullable<Said['artifactUpdate']>

export const STATES = {
  submitted: 'TASK_STATE_SUBMITTED',
  working: 'TASK_STATE_WORKING',
  inputRequired: 'TASK_STATE_INPUT_REQUIRED',
  authRequired: 'TASK_STATE_AUTH_REQUIRED',
  completed: 'TASK_STATE_COMPLETED',
  failed: 'TASK_STATE_FAILED',
  rejected: 'TASK_STATE_REJECTED',
  canceled: 'TASK_STATE_CANCELED'
} as const

export const TERMINAL: string[] = [STATES.completed, STATES.failed, STATES.rejected, STATES.canceled]
export const isTerminal = (state: string) => TERMINAL.includes(state)
export const isInterrupted = (state: string) => state === STATES.inputRequired || state === STATES.authRequired

/** A data part cannot hold `null`. */
export function partsOf(value: unknown): Part[] {
  if (value == null) return []
  if (typeof value === 'string') return [{ text: value }]
  if (value instanceof Uint8Array) return [{ raw: Buffer.from(value).toString('base64') }]
  return [{ data: value, mediaType: 'application/json' }]
}

/** Text, data or bytes. Parts that are none of those alone stay as `{ parts }`. */
export function valueOf(parts: readonly Part[], joiner = '\n'): unknown {
  if (parts.length === 0) return null
  if (parts.every(({ text }) => text !== undefined)) return parts.map(({ text }) => text).join(joiner)
  const { data, raw } = parts.length === 1 ? parts[0]! : {}
  return raw === undefined ? (data ?? { parts }) : new Uint8Array(Buffer.from(raw, 'base64'))
}

/** A task's artifacts, put together from their pieces. */
export class Artifacts {
  private readonly byId = new Map<string, Artifact>()

  get all(): Artifact[] {
    return Array.from(this.byId.values(), (artifact) => ({ ...artifact, parts: [...artifact.parts] }))
  }

  add({ artifact, append }: ArtifactUpdate): void {
    const earlier = append ? this.byId.get(artifact.artifactId) : undefined
    const parts = earlier?.parts ?? []
    for (const part of artifact.parts) parts.push(part)
    this.byId.set(artifact.artifactId, { ...earlier, ...artifact, parts })
  }

  /** Takes whole artifacts, and gives the updates for those that are news. */
  catchUp(artifacts: readonly Artifact[]): ArtifactUpdate[] {
    const news = artifacts.filter((artifact) => !isDeepStrictEqual(artifact, this.byId.get(artifact.artifactId)))
    for (const artifact of news) this.add({ artifact })
    return news.map((artifact) => ({ artifact }))
  }
}
