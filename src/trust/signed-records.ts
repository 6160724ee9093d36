/** A record carries its author's credential, so any member can check it, whoever passed it on. */
import { z } from 'zod'
import { bytesOf, bytesSchema } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import type { Principal } from '../protocol/principal.ts'
import { recordBodySchema, type RecordBody } from '../protocol/records.ts'
import { openCredential, type Identity } from './credentials.ts'
import { withinLimits } from './invite-limits.ts'
import { isSignedBy } from './keys.ts'

export interface SignedRecord<Body extends RecordBody = RecordBody> {
  readonly author: Principal
  readonly body: Body
  readonly bytes: Uint8Array
}

const envelopeSchema = z.tuple([bytesSchema, bytesSchema, bytesOf(64)])

export function signRecord<Body extends RecordBody>(self: Identity, body: Body): SignedRecord<Body> {
  const content = pack(body)
  const bytes = new Uint8Array(pack([self.credential, content, self.key.sign('record', content)]))
  return { author: self.principal, body, bytes }
}

/** Returns nothing for a record that is malformed or forged. The team and the expiry are for the caller to judge. */
export function openRecord(received: Uint8Array, open = openCredential): SignedRecord | undefined {
  if (received.length > limits.manifestBytes) return undefined
  try {
    // A copy, since the record outlives the network buffer that it came in.
    const bytes = new Uint8Array(received)
    const [credential, content, signature] = envelopeSchema.parse(unpack(bytes))
    const { principal, nodeKey } = open(credential)
    if (!isSignedBy(nodeKey, 'record', content, signature)) return undefined
    return { author: principal, body: withinLimits(principal, recordBodySchema.parse(unpack(content))), bytes }
  } catch {
    return undefined
  }
}
