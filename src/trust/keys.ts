import { createPrivateKey, createPublicKey, sign, verify, type KeyObject } from 'node:crypto'
import { base58btc } from 'multiformats/bases/base58'
import { asBuffer } from '../protocol/codec.ts'

export const SEED_BYTES = 32

// RFC 8410: the PKCS #8 wrapping of an Ed25519 seed.
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex')
// A peer ID is the identity multihash of the key in libp2p's protobuf form.
const PEER_ID_PREFIX = Buffer.from('002408011220', 'hex')

/** Part of what is signed, so that a signature made for one purpose serves no other. */
export type Purpose = 'invite' | 'instance' | 'record' | 'team-record' | 'successor' | 'partner-record' | 'card'

function signedBytes(purpose: Purpose, message: Uint8Array): Buffer {
  return Buffer.concat([Buffer.from(`agent-reach/${purpose}\0`), message])
}

/** An Ed25519 key. */
export class SigningKey {
  readonly publicKey: Uint8Array
  readonly #key: KeyObject

  constructor(seed: Uint8Array) {
    this.#key = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: 'der', type: 'pkcs8' })
    this.publicKey = Buffer.from(this.#key.export({ format: 'jwk' }).x ?? '', 'base64url')
  }

  sign(purpose: Purpose, message: Uint8Array): Uint8Array {
    return sign(null, signedBytes(purpose, message), this.#key)
  }
}

export function isSignedBy(
  publicKey: Uint8Array,
  purpose: Purpose,
  message: Uint8Array,
  signature: Uint8Array
): boolean {
  const x = asBuffer(publicKey).toString('base64url')
  const key = createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x }, format: 'jwk' })
  return verify(null, signedBytes(purpose, message), key, signature)
}

export function peerIdOf(publicKey: Uint8Array): string {
  return base58btc.baseEncode(Buffer.concat([PEER_ID_PREFIX, publicKey]))
}
