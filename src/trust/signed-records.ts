/** A record carries its author's credential, so any member can check it, whoever passed it on. */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import type { Principal } from '../protocol/principal.ts'
import { manifestSchema, type Manifest } from '../protocol/records.ts'
import { openCredential, type Identity } from './credentials.ts'
import { withinLimits } from './invite-limits.ts'
import { isSignedBy, type Purpose } from './keys.ts'

export interface SignedRecord {
  readonly author: Principal
  readonly body: Manifest
  readonly bytes: Uint8Array
}

const envelopeSchema = z.tuple([bytesSchema, bytesSchema, bytesOf(64)])

/**
 * A record for a partner is signed with that team's id, so it is sound for no other team, its author's included. The
 * credential is signed too, or whoever passed it on could seal its names, and so hide what its author provides.
 */
function signed(credential: Uint8Array, content: Uint8Array, audience: string | undefined): [Purpose, Uint8Array] {
  return [audience === undefined ? 'record' : 'partner-record', pack([audience ?? '', credential, content])]
}

export function signRecord(self: Identity, body: Manifest, audience?: string): SignedRecord {
  const content = pack(body)
  const bytes = new Uint8Array(
    pack([self.credential, content, self.key.sign(...signed(self.credential, content, audience))])
  )
  return { author: self.principal, body, bytes }
}

/** Returns nothing for a record that is malformed or forged. The team and the expiry are for the caller to judge. */
export function openRecord(received: Uint8Array, open = openCredential, audience?: string): SignedRecord | undefined {
  if (received.length > limits.manifestBytes) return undefined
  try {
    // A copy, since the record outlives the network buffer that it came in.
    const bytes = new Uint8Array(received)
    const [credential, content, signature] = envelopeSchema.parse(unpack(bytes))
    const { principal, nodeKey } = open(credential)
    // It is in no catalog, even if a member passes its manifest on.
    if (principal.limits?.relayOnly) return undefined
    if (!isSignedBy(nodeKey, ...signed(credential, content, audience), signature)) return undefined
    const body = manifestSchema.parse(unpack(content))
    // A partner's limits are in its own team's names, which federation translates.
    return { author: principal, body: audience === undefined ? withinLimits(principal, body) : body, bytes }
  } catch {
    return undefined
  }
}
