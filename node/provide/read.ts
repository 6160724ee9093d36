/** Reads what an agent writes to a response or a pipe, within the limit on a message. */
import type { Readable } from 'node:stream'
import { asText } from '../common/read-text.ts'
import { parseWith } from '../common/shapes.ts'
import { messageOf } from '../failure.ts'
import { parseJson } from '../json.ts'
import type { Job } from './job.ts'
import { MAX_MESSAGE_BYTES, OVER_THE_LIMIT, reportSchema, type Reply } from './messages.ts'

const NEWLINE = 10

/** An agent with nothing to say has the result `null`. */
export function asJson(bytes: Uint8Array): unknown {
  const text = asText(bytes)
  return text.trim() === '' ? null : parseJson(text)
}

/** Gathers a stream. The function that it returns gives all that has come. */
export function gather(job: Job, stream: Readable): () => Buffer {
  const chunks: Buffer[] = []
  let bytes = 0
  stream.on('data', (chunk: Buffer) => {
    bytes += chunk.length
    if (bytes > MAX_MESSAGE_BYTES) job.garbled(`a result that is ${OVER_THE_LIMIT}`, 'TOO_LARGE')
    else chunks.push(chunk)
  })
  return () => (chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks))
}

export function succeedWith(job: Job, bytes: Buffer, decode: (bytes: Buffer) => unknown): void {
  try {
    job.succeed(decode(bytes))
  } catch (error) {
    job.garbled(`a result that cannot be read: ${messageOf(error)}`)
  }
}

async function* linesOf(stream: Readable): AsyncGenerator<{ line: Buffer; isWhole: boolean }> {
  let pieces: Buffer[] = []
  let bytes = 0
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    let from = 0
    for (let end; (end = chunk.indexOf(NEWLINE, from)) >= 0; from = end + 1) {
      yield { line: Buffer.concat([...pieces, chunk.subarray(from, end)]), isWhole: true }
      pieces = []
      bytes = 0
    }
    pieces.push(chunk.subarray(from))
    bytes += chunk.length - from
    if (bytes > MAX_MESSAGE_BYTES) throw new RangeError()
  }
  yield { line: Buffer.concat(pieces), isWhole: false }
}

/**
 * Gives the job a stream's messages, one to a line, and resolves when the stream ends or breaks.
 * It reads no faster than the caller does, so a slow caller blocks the agent's writes.
 */
export async function readReports(job: Job, stream: Readable, onAnswer: (answer: Reply) => void): Promise<void> {
  try {
    for await (const { line, isWhole } of linesOf(stream)) {
      try {
        const text = asText(line)
        if (text.trim() === '') continue
        const report = parseWith(reportSchema, parseJson(text))
        const reply = job.receive(report)
        if (report.type === 'ask') void reply?.then((answer) => job.isEnded || onAnswer(answer))
        else await reply
      } catch (error) {
        // What is left over at the end has no line break, and may have been cut off by the agent's death.
        if (isWhole) job.garbled(`a line that is not a message: ${messageOf(error)}`)
      }
    }
  } catch (error) {
    if (error instanceof RangeError) job.garbled(`a line that is ${OVER_THE_LIMIT}`, 'TOO_LARGE')
  }
}
