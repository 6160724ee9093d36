/**
 * The names in an invite's limits are the team's own business, and its certificate is shown to partners. So that holds
 * only salted hashes of them, and a node opens those that a peer should know. One that stays sealed allows nothing.
 */
import { z } from 'zod'
import { randomHex } from '../protocol/chance.ts'
import { digestOf, pack, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import type { Random } from '../protocol/ports.ts'
import type { InviteLimits } from '../protocol/principal.ts'
import { inviteLimitsSchema } from './invite-limits.ts'

const SALT_BYTES = 16
const RIGHTS = ['provide', 'call'] as const

const openingSchema = z.tuple([z.enum(RIGHTS), z.string(), z.string()])
export const openingsSchema = z.array(openingSchema).max(RIGHTS.length * limits.invitePatterns)

export type Right = (typeof RIGHTS)[number]
export type Opening = [right: Right, pattern: string, salt: string]
export type Opens = (right: Right, pattern: string) => boolean

const sealOf = (opening: Opening) => digestOf(pack(opening))

export function sealNames(given: InviteLimits, random: Random): { sealed: InviteLimits; openings: Opening[] } {
  const sealed = { ...given }
  const openings = RIGHTS.flatMap((right) => {
    const some = given[right]?.map((pattern): Opening => [right, pattern, randomHex(random, SALT_BYTES)])
    if (some) sealed[right] = some.map(sealOf)
    return some ?? []
  })
  return { sealed, openings }
}

export function openNames(sealed: InviteLimits, openings: readonly Opening[]): InviteLimits {
  const patterns = new Map(openings.map((opening) => [sealOf(opening), opening[1]]))
  const opened = { ...sealed }
  for (const right of RIGHTS)
    if (sealed[right]) opened[right] = sealed[right].flatMap((hash) => patterns.get(hash) ?? [])
  return inviteLimitsSchema.parse(opened)
}

const partsOf = (credential: Uint8Array) => unpack(credential) as { openings?: Opening[] }

export const hasNames = (credential: Uint8Array) => Boolean(partsOf(credential).openings?.length)

/** This node's own credential, with only these names open. */
export function withOpen(credential: Uint8Array, opens: Opens): Uint8Array {
  const { openings, ...rest } = partsOf(credential)
  if (!openings) return credential
  return pack({ ...rest, openings: openings.filter(([right, pattern]) => opens(right, pattern)) })
}
