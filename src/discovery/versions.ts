/** How far along a node is: which manifest it has, and what has been said of its life since. */
import { z } from 'zod'
import type { Manifest } from '../protocol/records.ts'

/** Each `beat` refutes the suspicions before it, and only the node itself can give its `proof`. See pulse.ts. */
export type Version = readonly [sequence: number, incarnation: string, beat: number, proof: string, suspected: boolean]

export interface Versioned {
  readonly manifest: { readonly body: Manifest }
  readonly beat: number
  readonly proof: string
  readonly suspected: boolean
}

const isShort = (text: unknown) => typeof text === 'string' && text.length <= 64

/** These come by the thousand, and a schema of their parts takes longer to check than they take to apply. */
function isVersion(value: unknown): value is Version {
  if (!Array.isArray(value) || typeof value[4] !== 'boolean') return false
  return Number.isSafeInteger(value[0]) && isShort(value[1]) && Number.isSafeInteger(value[2]) && isShort(value[3])
}

export const versionSchema = z.custom<Version>(isVersion)

export const versionListSchema = z.custom<Array<readonly [id: string, version: Version]>>(
  (list) => Array.isArray(list) && list.every((pair) => Array.isArray(pair) && isShort(pair[0]) && isVersion(pair[1]))
)

export function versionOf({ manifest: { body }, beat, proof, suspected }: Versioned): Version {
  return [body.sequence, body.incarnation, beat, proof, suspected]
}

export function firstVersion({ sequence, incarnation }: Manifest): Version {
  return [sequence, incarnation, 0, '', false]
}

export function isOfManifest(version: Version, { sequence, incarnation }: Manifest): boolean {
  return version[0] === sequence && version[1] === incarnation
}

export function isNewer(a: Version, b: Version): boolean {
  if (a[0] !== b[0]) return a[0] > b[0]
  if (a[1] !== b[1]) return a[1] > b[1]
  return a[2] === b[2] ? a[4] && !b[4] : a[2] > b[2]
}
