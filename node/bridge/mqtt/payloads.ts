import { asText } from '../../common/read-text.ts'
import { formatJson } from '../../json.ts'
import { asJson } from '../../provide/read.ts'
import type { Format } from './settings.ts'

/** Each throws for a payload that is not of its format. */
export const DECODERS: Record<Format, (payload: Buffer) => unknown> = {
  json: asJson,
  text: asText,
  bytes: (payload) => new Uint8Array(payload)
}

export function encode(value: unknown, format: Format): Buffer {
  const isAsItIs = format !== 'json' && (typeof value === 'string' || value instanceof Uint8Array)
  return Buffer.from(isAsItIs ? (value as string) : formatJson(value, 0))
}
