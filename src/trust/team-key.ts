/** A team's id is the hash of its first key. Each key certifies the next, so the id outlasts them all. */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { digestOf } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import { isSignedBy, SigningKey, type Purpose } from './keys.ts'

export const pedigreeSchema = z.object({
  /** The team's first key. */
  teamKey: bytesOf(32),
  /** Each later key, and the signature of it by the one before. */
  successors: z
    .array(z.tuple([bytesOf(32), bytesOf(64)]))
    .max(limits.keyRotations)
    .optional()
})

/** A signature by one of a team's keys, with all that it takes to trace that key to the team's id. */
export const sealSchema = pedigreeSchema.extend({ signature: bytesOf(64) })

/** Packed content, and its seal. */
export const sealedSchema = z.tuple([sealSchema, bytesSchema])

export type Pedigree = z.infer<typeof pedigreeSchema>
export type Seal = z.infer<typeof sealSchema>
/** A team's first key has no pedigree. */
export type TeamKey = SigningKey & { readonly pedigree?: Pedigree }
/** The hashes of a team's keys, from its first, which is its id, to the one that signed. */
export type Lineage = readonly string[]

export function teamIdOf(teamKey: Uint8Array): string {
  return digestOf(teamKey)
}

export function pedigreeOf(key: TeamKey): Pedigree {
  return key.pedigree ?? { teamKey: key.publicKey }
}

export function lineageOf({ teamKey, successors = [] }: Pedigree): Lineage {
  return Object.freeze([teamKey, ...successors.map(([key]) => key)].map(teamIdOf))
}

/** False if they fork, which takes a stolen key, or two homes that each rotated it. */
export function areOneLine(first: Lineage, second: Lineage): boolean {
  const last = Math.min(first.length, second.length) - 1
  return first[last] === second[last]
}

export function nextTeamKey(key: TeamKey, seed: Uint8Array): TeamKey {
  const next = new SigningKey(seed)
  const { teamKey, successors = [] } = pedigreeOf(key)
  const link: [Uint8Array, Uint8Array] = [next.publicKey, key.sign('successor', next.publicKey)]
  return Object.assign(next, { pedigree: { teamKey, successors: [...successors, link] } })
}

export function seal(key: TeamKey, purpose: Purpose, message: Uint8Array): Seal {
  return { ...pedigreeOf(key), signature: key.sign(purpose, message) }
}

/** Throws unless every signature holds. Whose team it is, and whether that key is retired, the caller must judge. */
export function openSeal(given: Seal, purpose: Purpose, message: Uint8Array): Lineage {
  let signer = given.teamKey
  for (const [next, signature] of given.successors ?? []) {
    if (!isSignedBy(signer, 'successor', next, signature)) throw new Error('the team did not certify this key')
    signer = next
  }
  if (!isSignedBy(signer, purpose, message, given.signature)) throw new Error('the team did not sign this')
  return lineageOf(given)
}
