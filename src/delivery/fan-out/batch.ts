/** Encoded events as the input of one call: each with its length before it. */
import { asBuffer } from '../../protocol/codec.ts'
import { fillsItsBuffer, free } from '../../protocol/free.ts'
import { limits } from '../../protocol/limits.ts'
import { encodeValue } from '../../protocol/values.ts'

export const LENGTH_BYTES = 4
/** Leaves room for the length, and for the header of the batch. */
export const MAX_EVENT_BYTES = limits.payloadBytes - 16

export function encodeBatch(events: readonly Uint8Array[]): Uint8Array {
  const batch = Buffer.allocUnsafe(events.reduce((bytes, { length }) => bytes + LENGTH_BYTES + length, 0))
  let at = 0
  for (const event of events) {
    at = batch.writeUInt32BE(event.length, at)
    batch.set(event, at)
    at += event.length
  }
  const body = encodeValue(batch)
  if (fillsItsBuffer(batch)) free(batch)
  return body
}

/** One at a time, so that the work is spread as the handling is. Throws on a batch that is cut short. */
export function* eventsIn(batch: Uint8Array): Generator<Uint8Array> {
  const bytes = asBuffer(batch)
  for (let at = 0; at < bytes.length;) {
    const start = at + LENGTH_BYTES
    at = start + bytes.readUInt32BE(at)
    yield bytes.subarray(start, at)
  }
}
