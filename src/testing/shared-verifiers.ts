import type { Parts } from '../assemble.ts'
import { digestOf } from '../protocol/codec.ts'
import { openCredential } from '../trust/credentials.ts'
import { openRecord } from '../trust/signed-records.ts'

const MAX_REMEMBERED = 50_000

/** Checks each signature once for all the nodes of a world. The outcome depends on nothing but the bytes. */
export function createSharedVerifiers(): NonNullable<Parts['verifiers']> {
  return { openRecord: memoise(openRecord), openCredential: memoise(openCredential) }
}

function memoise<T>(open: (bytes: Uint8Array) => T): (bytes: Uint8Array) => T {
  const opened = new Map<string, T>()
  return (bytes) => {
    const digest = digestOf(bytes)
    if (opened.size >= MAX_REMEMBERED) opened.clear()
    if (!opened.has(digest)) opened.set(digest, open(bytes))
    return opened.get(digest) as T
  }
}
