/** What neighbours tell each other of their catalogs. */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { BUCKETS } from './catalog.ts'
import { versionListSchema, versionSchema } from './versions.ts'

const peerId = z.string().max(64)
/** A manifest travels with its version, so that a newcomer never lists a node that is known to be gone. */
export const parcelSchema = z.object({
  id: peerId,
  leaseMs: z.number(),
  /** It also spares checking the signature of a manifest that has been overtaken on its way. */
  version: versionSchema.optional(),
  manifest: bytesSchema.optional()
})

export const catalogMessageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('summary'), hash: z.int() }),
  z.object({ kind: z.literal('buckets'), hashes: bytesOf(4 * BUCKETS) }),
  z.object({
    kind: z.literal('versions'),
    buckets: z.array(z.int()).max(BUCKETS),
    versions: versionListSchema,
    last: z.boolean()
  }),
  z.object({ kind: z.literal('records'), parcels: z.array(parcelSchema) }),
  z.object({ kind: z.literal('want'), ids: z.array(peerId), last: z.boolean() }),
  /** The sender has nothing more to tell in this round. */
  z.object({ kind: z.literal('level') }),
  /** The sender drops this neighbour on purpose. */
  z.object({ kind: z.literal('bye') })
])

export type CatalogMessage = z.infer<typeof catalogMessageSchema>
export type Parcel = z.infer<typeof parcelSchema>
