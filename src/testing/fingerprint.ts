import { encodeValue, fingerprintOf } from '../protocol/values.ts'
import type { Fingerprint } from './history.ts'

export const UNCARRIABLE = 'uncarriable'

export function fingerprint(value: unknown): Fingerprint {
  try {
    encodeValue(value)
    return fingerprintOf(value)
  } catch {
    return UNCARRIABLE
  }
}
