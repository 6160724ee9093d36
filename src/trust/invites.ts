/** An invite is a key that the team has certified for one agent name, with the addresses to join through. */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { randomHex } from '../protocol/chance.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { libraryError, type ReachError } from '../protocol/errors.ts'
import { SHORT_NAME } from '../protocol/names.ts'
import type { Random } from '../protocol/ports.ts'
import type { InviteLimits } from '../protocol/principal.ts'
import { withChecksum, withoutChecksum } from './checksum.ts'
import { inviteLimitsSchema } from './invite-limits.ts'
import { SEED_BYTES, SigningKey } from './keys.ts'
import { openingsSchema, openNames, sealNames, type Opening } from './sealed-names.ts'
import { openSeal, seal, sealSchema, type Lineage, type TeamKey } from './team-key.ts'

export const INVITE_ID = /^[0-9a-f]{16}$/

const shortName = z.string().regex(SHORT_NAME)

const termsSchema = z.object({
  id: z.string().regex(INVITE_ID),
  teamName: shortName,
  agent: shortName,
  roles: z.array(shortName).max(32),
  expiresAt: z.number().min(0).max(8e15),
  serial: z.int().min(0).default(0),
  limits: inviteLimitsSchema.optional(),
  key: bytesOf(32)
})

/** The public half of an invite. */
export const certificateSchema = sealSchema.extend({ terms: bytesSchema })
const inviteSchema = z.object({
  certificate: certificateSchema,
  openings: openingsSchema.optional(),
  seed: bytesOf(SEED_BYTES),
  bootstrap: z.array(z.string())
})

export type Certificate = z.infer<typeof certificateSchema>
export type Terms = z.infer<typeof termsSchema> & { team: string; lineage: Lineage }
export type Invite = z.infer<typeof inviteSchema> & { terms: Terms }

export interface InviteRequest {
  teamName: string
  agent: string
  roles: readonly string[]
  expiresAt: number
  bootstrap: readonly string[]
  /** Without one, any revocation of the agent's name covers the invite, even an earlier one. */
  serial?: number
  limits?: InviteLimits | undefined
}

const PREFIX = 'reach1_'
const MAX_INVITE_LENGTH = 64 * 1024

export function issueInvite(
  teamKey: TeamKey,
  { bootstrap, limits, ...request }: InviteRequest,
  random: Random
): string {
  const seed = random.bytes(SEED_BYTES)
  const names = limits && sealNames(limits, random)
  const key = new SigningKey(seed).publicKey
  const terms = pack({ id: randomHex(random, 8), ...request, ...(names && { limits: names.sealed }), key })
  const certificate = { ...seal(teamKey, 'invite', terms), terms }
  const body = pack({ certificate, ...(names && { openings: names.openings }), seed, bootstrap })
  return PREFIX + withChecksum(body).toString('base64url')
}

/** Throws unless the team key in the certificate signed it. Whose team that is, the caller must check. */
export function openCertificate(certificate: Certificate, openings: readonly Opening[] = []): Terms {
  const lineage = openSeal(certificate, 'invite', certificate.terms)
  const terms = termsSchema.parse(unpack(certificate.terms))
  return { ...terms, ...(terms.limits && { limits: openNames(terms.limits, openings) }), team: lineage[0]!, lineage }
}

/** No message quotes the text, which is a secret. */
export function parseInvite(text: string): Invite {
  // Mail and terminals wrap long lines, and files end in a newline.
  const compact = text.replaceAll(/\s/g, '')
  if (compact === '') throw badInvite('is empty. Is the variable or file that should hold it unset?')
  if (/^reach(?!1_)\d+_/.test(compact)) throw badInvite('comes from a later version of agent-reach. Upgrade this one.')
  if (!compact.startsWith(PREFIX)) throw badInvite(`does not begin with "${PREFIX}". Give the invite's text itself.`)
  const body = withoutChecksum(Buffer.from(compact.slice(PREFIX.length, MAX_INVITE_LENGTH), 'base64url'))
  if (!body) throw badInvite('is cut short or mistyped. Copy the whole of it again.')
  try {
    const invite = inviteSchema.parse(unpack(body))
    const terms = openCertificate(invite.certificate, invite.openings)
    if (Buffer.compare(new SigningKey(invite.seed).publicKey, terms.key) === 0) return { ...invite, terms }
  } catch {
    // Reported below, like a key that does not match.
  }
  throw badInvite('was not signed by its team.')
}

export function checkNotExpired({ terms }: Invite, date: number): void {
  if (terms.expiresAt > date) return
  throw badInvite(`of "${terms.agent}" expired at ${new Date(terms.expiresAt).toISOString()}.`)
}

function badInvite(fault: string): ReachError {
  return libraryError('INVALID_INVITE', `The invite ${fault} \`reach invite <agent>\` prints a new one.`)
}
