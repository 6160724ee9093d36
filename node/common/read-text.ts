import { isAscii, isUtf8, transcode } from 'node:buffer'
import { createReadStream } from 'node:fs'
import type { Readable } from 'node:stream'
import { messageOf, UsageError } from '../failure.ts'

const MAX_MIB = 16
const utf8 = new TextDecoder('utf-8', { fatal: true })

/** Drops a byte order mark, and throws a `TypeError` for what is not UTF-8. */
export function asText(bytes: Uint8Array): string {
  if (isAscii(bytes) || !isUtf8(bytes)) return utf8.decode(bytes)
  // On Node 20 the decoder takes ten times as long over Chinese.
  return transcode(bytes, 'utf8', 'utf16le')
    .toString('utf16le')
    .replace(/^\uFEFF/, '')
}

/** Reads UTF-8, without its byte order mark. It stops at the limit, even on a stream that never ends. */
export async function readText(stream: Readable, source: string, maxMiB = MAX_MIB): Promise<string> {
  const chunks: Buffer[] = []
  let bytes = 0
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      bytes += chunk.length
      if (bytes > maxMiB * 2 ** 20) {
        const advice = maxMiB === MAX_MIB ? '. Send it in parts, or by reference' : ''
        throw new Error(`It is over the limit of ${maxMiB} MiB${advice}`)
      }
      chunks.push(chunk)
    }
    return asText(Buffer.concat(chunks))
  } catch (cause) {
    throw new UsageError(`Cannot read ${source}: ${messageOf(cause)}.`, { cause })
  }
}

export function readTextFile(file: string, maxMiB?: number): Promise<string> {
  return readText(createReadStream(file), `the file "${file}"`, maxMiB)
}
