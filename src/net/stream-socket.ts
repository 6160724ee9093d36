import { Duplex } from 'node:stream'
import type { Stream } from '@libp2p/interface'
import { Uint8ArrayList } from 'uint8arraylist'
import { free } from '../protocol/free.ts'
import { isAlone, saveUpWindowUpdates } from './fast-path.ts'

const CLOSE_TIMEOUT_MS = 2000
const BUFFERED_BYTES = 256 * 1024

/**
 * A libp2p stream as a socket. While nobody reads it, the other end gets no more credit to write. It frees large buffers
 * that are written to it, so the writer must not use one again.
 */
export function socketOf(stream: Stream): Duplex {
  let onWritten: (() => void) | undefined
  const socket = new Duplex({
    allowHalfOpen: false,
    highWaterMark: BUFFERED_BYTES,
    read() {
      if (stream.readStatus === 'paused') stream.resume()
    },
    writev(chunks, done) {
      const pieces: Uint8Array[] = chunks.map(({ chunk }) => chunk)
      try {
        stream.send(Uint8ArrayList.fromUint8Arrays(pieces))
      } catch (error) {
        return done(error as Error)
      }
      if (stream.writeBufferLength > 0) return void (onWritten = done)
      // The stream's connection has encrypted them by now.
      for (const piece of pieces) if (isAlone(piece)) free(piece)
      done()
    },
    final(done) {
      stream.close({ signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) }).then(() => done(), done)
    },
    destroy(error, done) {
      if (error ?? !socket.writableFinished) stream.abort(error ?? new Error('the circuit was closed'))
      // An end that never closes its half would keep the stream for ever.
      else setTimeout(() => stream.abort(new Error('the circuit was closed')), CLOSE_TIMEOUT_MS).unref()
      done(error)
    }
  })

  const checkWritten = () => {
    if (!onWritten || stream.writeBufferLength > 0) return
    const done = onWritten
    onWritten = undefined
    done()
  }
  saveUpWindowUpdates(stream)
  stream.addEventListener('message', ({ data }) => {
    let hasRoom = true
    for (const chunk of data instanceof Uint8Array ? [data] : data) hasRoom = socket.push(chunk)
    if (!hasRoom && stream.readStatus === 'readable') stream.pause()
  })
  for (const event of ['drain', 'idle'] as const) stream.addEventListener(event, () => queueMicrotask(checkWritten))
  stream.addEventListener('end', () => socket.push(null))
  stream.addEventListener('close', ({ error }) => error && socket.destroy(error))
  if (stream.readableEnded) socket.push(null)
  // Its users learn of an error by `close`, or listen for themselves.
  return socket.on('error', () => {})
}
