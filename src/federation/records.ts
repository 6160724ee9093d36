/** What a team's key says about each partner. Both records are named for the partner's id. */
import { z } from 'zod'
import { digestOf } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import { CAPABILITY_NAME, isBuiltIn, SHORT_NAME } from '../protocol/names.ts'
import type { RecordKind } from '../trust/team-record.ts'
import type { TeamRecords } from '../trust/team-records.ts'

export const addressesSchema = z.array(z.string().max(512)).max(limits.addressesPerNode)

const termsSchema = z.object({
  /** This team's name for it. */
  name: z.string().regex(SHORT_NAME),
  /** From its card: its own name, the line of its keys, and where to meet it. */
  teamName: z.string().regex(SHORT_NAME),
  lineage: z.array(z.string()).readonly(),
  addresses: addressesSchema,
  ranges: z.array(z.string()).max(limits.partner.ranges),
  /** The record stays, so that work which still names the partner is refused and does not wait. */
  isRemoved: z.boolean()
})

const namesSchema = z
  .array(
    z
      .string()
      .regex(CAPABILITY_NAME)
      .refine((name) => !isBuiltIn(name))
  )
  .max(limits.partner.grants)

const grantSchema = z.object({
  capabilities: namesSchema,
  events: namesSchema,
  /** Lets the partner tell which names in the limits of this team's invites are its own. */
  nameTag: z.string().max(32)
})

export type Terms = z.infer<typeof termsSchema>
export type Grant = z.infer<typeof grantSchema>

/** It stays in the team. */
export const PARTNER: RecordKind<Terms> = { kind: 'partner', schema: termsSchema }
/** The partner is given its own, so that its nodes can refuse a call without waiting for a provider. */
export const GRANT: RecordKind<Grant> = { kind: 'grant', schema: grantSchema }

export const nameTag = (partnerId: string, name: string) => digestOf(`${partnerId} is ${name}`)

/** Those that have been added and not removed, by id. */
export function activePartners(own: TeamRecords): Array<[id: string, terms: Terms]> {
  return [...own.list(PARTNER)].filter(([, { isRemoved }]) => !isRemoved)
}
