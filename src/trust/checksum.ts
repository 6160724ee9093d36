/** For what people copy as text, invites and cards, so that a slip is told apart from a forgery. */
import { sha256 } from '../protocol/codec.ts'

const CHECKSUM_BYTES = 4

export function withChecksum(body: Uint8Array): Buffer {
  return Buffer.concat([body, sha256(body).subarray(0, CHECKSUM_BYTES)])
}

/** Nothing, if the checksum does not fit. */
export function withoutChecksum(bytes: Uint8Array): Uint8Array | undefined {
  const body = bytes.subarray(0, -CHECKSUM_BYTES)
  return withChecksum(body).equals(bytes) ? body : undefined
}
