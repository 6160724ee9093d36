import type { Parts } from '../assemble.ts'
import { digestOf, pack } from '../protocol/codec.ts'
import { createIdentity, openCredential } from '../trust/credentials.ts'
import { openRecord } from '../trust/signed-records.ts'

const MAX_REMEMBERED = 50_000

/** Does the work on each signature once for all virtual nodes. The outcome depends on nothing but the bytes. */
export const sharedVerifiers: NonNullable<Parts['verifiers']> = {
  openRecord: memoise((bytes: Uint8Array) => openRecord(bytes), digestOf),
  openCredential: memoise(openCredential, digestOf),
  createIdentity: memoise(createIdentity, (invite, seed) => digestOf(pack([invite.certificate, seed])))
}

export function memoise<Given extends unknown[], T>(
  work: (...given: Given) => T,
  nameOf: (...given: NoInfer<Given>) => string
): (...given: Given) => T {
  const done = new Map<string, T>()
  return (...given) => {
    const name = nameOf(...given)
    if (done.size >= MAX_REMEMBERED) done.clear()
    if (!done.has(name)) done.set(name, work(...given))
    return done.get(name) as T
  }
}
