import { createHash } from 'node:crypto'

/** Hosts put a prefix of their own before it, and models take 64 characters. */
const MAX_LENGTH = 48
const HASH_LENGTH = 10
/** Words with single separators. From the tool name of such a name, the name can be read back. */
const PLAIN = /^[a-zA-Z0-9-]+([._][a-zA-Z0-9-]+)*$/

/** Depends on the capability's name alone, so no other that comes or goes can change it or take it. */
export function toolNameOf(capability: string): string {
  const name = capability.replaceAll(/[./]/g, '__').replaceAll(/[^\w-]/gu, '-')
  if (PLAIN.test(capability) && name.length <= MAX_LENGTH && !name.startsWith('reach_')) return name
  const digest = BigInt(`0x${createHash('sha256').update(capability).digest('hex')}`)
  // No plain name has three underscores in a row.
  const ending = `___${digest.toString(36).slice(-HASH_LENGTH)}`
  return name.slice(0, MAX_LENGTH - ending.length) + ending
}
