/** Streams that exist only in memory, as those of calls and subscriptions do, and that a client can resume for a while. */
import { randomUUID } from 'node:crypto'
import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import { HttpProblem } from './problems.ts'
import { EventStream, frameOf } from './sse.ts'

const MAX_OPEN = 4096
const MAX_ENDED = 16_384
/** What a stream keeps of the events that it has written: about as much as a connection's buffers can lose. */
const KEPT_PER_STREAM = 4 * 2 ** 20
/** For the open streams together, and again for those that have ended. */
const KEPT_IN_ALL = 128 * 2 ** 20

export const resumeMs = z
  .number()
  .min(0)
  .max(300_000)
  .default(5000)
  .describe('How long a stream waits for a client that has gone to resume it.')

export class LiveStream {
  readonly id = randomUUID().replaceAll('-', '')
  /** Those that await an answer, by id. */
  readonly questions = new Map<string, { agent: string | undefined; answer(value: unknown): void }>()
  /** Aborts if no client came back in time, or the server has closed. */
  readonly abandoned = new AbortController()
  readonly canceled = new AbortController()
  keptLength = 0
  private readonly streams: LiveStreams
  private readonly resumeMs: number
  private readonly frames = new Map<number, string>()
  private count = 0
  private isEnded = false
  private reader: EventStream | undefined
  private patience: NodeJS.Timeout | undefined
  private readonly awaitingReader: Array<() => void> = []

  constructor(streams: LiveStreams, resumeMs: number) {
    this.streams = streams
    this.resumeMs = resumeMs
  }

  /** Gives a promise if the writer should wait, for a client that is slow or away. */
  push(type: string, data: unknown): Promise<void> | undefined {
    if (this.abandoned.signal.aborted || this.isEnded) return undefined
    const frame = frameOf(type, data, `${this.id}.${++this.count}`)
    if (this.reader) this.trim()
    this.frames.set(this.count, frame)
    this.keptLength += frame.length
    return this.reader ? this.reader.write(frame) : new Promise((resolve) => this.awaitingReader.push(resolve))
  }

  end(type: string, data: unknown): void {
    if (this.abandoned.signal.aborted) return
    void this.push(type, data)
    this.isEnded = true
    this.questions.clear()
    this.reader?.end()
    this.streams.onEnded(this)
  }

  /** Whether every event after that one can still be given. */
  reachesBackTo(place: string): boolean {
    return /^\d+$/.test(place) && Number(place) <= this.count && Number(place) >= this.count - this.frames.size
  }

  attach(reply: FastifyReply, place = '0'): void {
    // 204 tells an EventSource not to come back.
    if (this.isEnded && Number(place) === this.count) return void reply.code(204)
    clearTimeout(this.patience)
    this.reader?.drop()
    const reader = (this.reader = new EventStream(reply))
    for (let number = Number(place) + 1; number <= this.count; number++) void reader.write(this.frames.get(number)!)
    if (this.isEnded) reader.end()
    this.releaseWriters()
    void reader.closed.then(() => {
      if (this.reader !== reader) return
      this.reader = undefined
      this.patience = setTimeout(() => this.abandon(), this.resumeMs).unref()
    })
  }

  abandon(): void {
    clearTimeout(this.patience)
    this.streams.forget(this)
    this.reader?.end()
    this.reader = undefined
    this.frames.clear()
    this.abandoned.abort(new Error('its HTTP client went away.'))
    this.releaseWriters()
  }

  private releaseWriters(): void {
    for (const release of this.awaitingReader.splice(0)) release()
  }

  private trim(): void {
    const { share } = this.streams
    while (this.keptLength > share) {
      const oldest = this.count - this.frames.size
      this.keptLength -= this.frames.get(oldest)!.length
      this.frames.delete(oldest)
    }
  }
}

export class LiveStreams {
  private readonly open = new Map<string, LiveStream>()
  /** Oldest first. A client may yet come back for their last events. */
  private readonly ended = new Map<string, LiveStream>()
  private endedLength = 0

  get share(): number {
    return Math.min(KEPT_PER_STREAM, KEPT_IN_ALL / this.open.size)
  }

  begin(resumeMs: number): LiveStream {
    if (this.open.size >= MAX_OPEN)
      throw new HttpProblem(429, 'BUSY', `This node is at its limit of ${MAX_OPEN} open streams.`)
    const stream = new LiveStream(this, resumeMs)
    this.open.set(stream.id, stream)
    return stream
  }

  find(id: string): LiveStream | undefined {
    return this.open.get(id) ?? this.ended.get(id)
  }

  /** Returns false, and leaves the reply alone, if the stream or some of what followed that place is gone. */
  resume(reply: FastifyReply, { stream: id, place }: { stream: string; place: string }): boolean {
    const stream = this.find(id)
    if (!stream?.reachesBackTo(place)) return false
    stream.attach(reply, place)
    return true
  }

  onEnded(stream: LiveStream): void {
    this.open.delete(stream.id)
    this.ended.set(stream.id, stream)
    this.endedLength += stream.keptLength
    while (this.ended.size > MAX_ENDED || (this.endedLength > KEPT_IN_ALL && this.ended.size > 1))
      this.ended.values().next().value!.abandon()
  }

  forget(stream: LiveStream): void {
    this.open.delete(stream.id)
    if (this.ended.delete(stream.id)) this.endedLength -= stream.keptLength
  }

  close(): void {
    for (const stream of [...this.open.values(), ...this.ended.values()]) stream.abandon()
  }
}
