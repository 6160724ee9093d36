/**
 * Large buffers, given back at once. V8 counts those that wait for the collector, and from Node 24 on it answers each
 * 64 MiB of them with a full collection, which costs more than encrypting them.
 */

/** Smaller ones are not worth the call. */
export const FREE_FROM_BYTES = 8 * 1024

/** A buffer that is transferred to a closed port goes nowhere. Node 20 has no `ArrayBuffer.prototype.transfer`. */
const { port1: nowhere } = new MessageChannel()
nowhere.close()

/** Empties every view of the memory beneath `bytes`, so nobody else may hold one. */
export function free({ buffer }: Uint8Array): void {
  if (buffer.byteLength < FREE_FROM_BYTES) return
  nowhere.postMessage(undefined, [buffer as ArrayBuffer])
}

export const fillsItsBuffer = (bytes: Uint8Array) => bytes.length === bytes.buffer.byteLength
