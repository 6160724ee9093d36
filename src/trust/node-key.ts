import { z } from 'zod'
import { bytesOf } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { libraryError } from '../protocol/errors.ts'
import { STORE_VERSION } from '../protocol/limits.ts'
import type { Random, Store } from '../protocol/ports.ts'
import { SEED_BYTES } from './keys.ts'

/** The only record that names no team: it says how to read the rest. */
const HEADER = 'header'
const versionSchema = z.object({ version: z.int() })
const headerSchema = z.object({ seed: bytesOf(SEED_BYTES) })

/** Checks the store's version, and returns the node's key, which is made on first use. Throws if the store is damaged. */
export async function loadNodeSeed(store: Store, random: Random): Promise<Uint8Array> {
  const saved = await store.get(HEADER)
  if (saved) {
    const header = unpack(saved)
    const { version } = versionSchema.parse(header)
    if (version === STORE_VERSION) return headerSchema.parse(header).seed
    throw libraryError(
      'INCOMPATIBLE',
      `The data folder has store version ${version}, and this agent-reach reads version ${STORE_VERSION}. Upgrade it.`
    )
  }
  const others = await store.range({ from: '', before: '\u{10ffff}', limit: 1 })
  if (others.length > 0) throw new Error('it holds records but no header')
  const seed = random.bytes(SEED_BYTES)
  await store.write([[HEADER, pack({ version: STORE_VERSION, seed })]], { sync: true })
  return seed
}
