import type { Clock } from '../protocol/ports.ts'

/** Decoding or encoding more than this holds up the event loop for milliseconds. */
const LARGE_BYTES = 4 * 1024 * 1024

/**
 * After a large value has been decoded, a pause in which small calls are read and answered, since what comes next often
 * encodes another. `soon` would come before the sockets are read.
 */
export function pauseAfter(decoded: Uint8Array, clock: Clock): Promise<undefined> | undefined {
  return decoded.length < LARGE_BYTES ? undefined : new Promise((resolve) => clock.after(1, () => resolve(undefined)))
}
