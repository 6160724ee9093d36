/** A credential is an invite's certificate, plus the invite key's signature of one node's key. */
import { z } from 'zod'
import { bytesOf } from '../protocol/bytes-schema.ts'
import { pack, sha256, unpack } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import type { Clock, Gate } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { certificateSchema, openCertificate, type Invite } from './invites.ts'
import { isSignedBy, peerIdOf, SigningKey } from './keys.ts'
import { openingsSchema } from './sealed-names.ts'

const credentialSchema = z.object({
  certificate: certificateSchema,
  openings: openingsSchema.optional(),
  nodeKey: bytesOf(32),
  signature: bytesOf(64)
})

export interface Identity {
  principal: Principal
  teamName: string
  key: SigningKey
  credential: Uint8Array
}

export function createIdentity(invite: Invite, nodeSeed: Uint8Array): Identity {
  const key = new SigningKey(nodeSeed)
  const signature = new SigningKey(invite.seed).sign('instance', key.publicKey)
  const { certificate, openings } = invite
  const credential = pack({ certificate, ...(openings && { openings }), nodeKey: key.publicKey, signature })
  return { principal: openCredential(credential).principal, teamName: invite.terms.teamName, key, credential }
}

/** Throws unless the chain of signatures holds. The team and the expiry are for the caller to judge. */
export function openCredential(bytes: Uint8Array): { principal: Principal; nodeKey: Uint8Array } {
  const { certificate, openings, nodeKey, signature } = credentialSchema.parse(unpack(bytes))
  const {
    team,
    agent,
    roles,
    id: invite,
    expiresAt,
    key,
    serial,
    lineage,
    limits: allowed
  } = openCertificate(certificate, openings)
  if (!isSignedBy(key, 'instance', nodeKey, signature)) throw new Error('the invite did not certify this node')
  // Handlers see this very object, and it decides their callers' rights.
  const principal = Object.freeze({
    id: peerIdOf(nodeKey),
    team,
    agent,
    roles: Object.freeze(roles),
    invite,
    expiresAt,
    serial,
    lineage,
    ...(allowed && { limits: allowed })
  })
  return { principal, nodeKey }
}

/** `introduce` gives a member of another team as this one knows it, if that team is a partner. */
export function createGate(
  self: Identity,
  clock: Clock,
  open = openCredential,
  introduce?: (stranger: Principal) => Principal | undefined
): Gate {
  return {
    credential: self.credential,
    admit(peerId, credential) {
      let principal: Principal
      try {
        principal = open(credential).principal
      } catch {
        return 'invalid'
      }
      if (principal.id !== peerId) return 'invalid'
      const known = principal.team === self.principal.team ? principal : introduce?.(principal)
      if (!known) return 'other-team'
      return known.expiresAt > clock.date() ? known : 'expired'
    }
  }
}

/** A member's credential comes with each of its records and connections, and is two of their three signatures. */
export function rememberingCredentials(): typeof openCredential {
  const opened = new Map<string, ReturnType<typeof openCredential>>()
  return (bytes) => {
    const digest = sha256(bytes).toString('base64')
    let known = opened.get(digest)
    if (!known) {
      const { principal, nodeKey } = openCredential(bytes)
      if (opened.size >= limits.catalogNodes) opened.clear()
      opened.set(digest, (known = { principal, nodeKey: new Uint8Array(nodeKey) }))
    }
    return known
  }
}
