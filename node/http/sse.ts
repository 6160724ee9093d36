/** One response of server-sent events. */
import type { ServerResponse } from 'node:http'
import type { FastifyReply } from 'fastify'
import { formatJson } from '../json.ts'
import type { Request } from './api.ts'
import { headerOf } from './requests.ts'

export const SSE_TYPE = 'text/event-stream'
export const LAST_EVENT_ID = { 'Last-Event-ID': 'Resumes a stream after the event with this id.' }

/** Under the idle timeouts of common proxies. */
const HEARTBEAT_MS = 15_000
const RECONNECT_MS = 1000

export const wantsStream = ({ headers }: Request) => headers.accept?.includes(SSE_TYPE) ?? false

/** The id of a stream, and of a place in it. */
export function lastEventOf(request: Request): { stream: string; place: string } | undefined {
  const [stream, ...place] = headerOf(request, 'last-event-id')?.split('.') ?? []
  return stream ? { stream, place: place.join('.') } : undefined
}

/** JSON on one line holds no line break, so no text in `data` can pass for a field. */
export function frameOf(type: string, data: unknown, id?: string): string {
  return `event: ${type}\n${id === undefined ? '' : `id: ${id}\n`}data: ${formatJson(data, 0)}\n\n`
}

export class EventStream {
  /** Resolves once the response has ended, or the client has gone. */
  readonly closed: Promise<void>
  private readonly response: ServerResponse
  private room: { made: Promise<void>; announce(): void } | undefined

  constructor(reply: FastifyReply, headers: Record<string, string> = {}, { canResume = true } = {}) {
    const response = (this.response = reply.hijack().raw)
    response.writeHead(200, {
      'content-type': SSE_TYPE,
      'cache-control': 'no-store',
      'x-accel-buffering': 'no',
      ...headers
    })
    if (canResume) response.write(`retry: ${RECONNECT_MS}\n\n`)
    const heartbeat = setInterval(() => void (this.room ?? this.write(':\n\n')), HEARTBEAT_MS).unref()
    this.closed = new Promise<void>((resolve) => (response.destroyed ? resolve() : response.once('close', resolve)))
    void this.closed.then(() => {
      clearInterval(heartbeat)
      this.onRoom()
    })
    response.on('drain', () => this.onRoom())
  }

  /** Gives a promise if the writer should wait for a slow client. */
  write(frame: string): Promise<void> | undefined {
    const { response } = this
    if (response.destroyed || response.writableEnded || response.write(frame)) return undefined
    if (!this.room) {
      let announce!: () => void
      this.room = { made: new Promise((resolve) => (announce = resolve)), announce }
    }
    return this.room.made
  }

  end(): void {
    this.response.end()
  }

  /** Does not wait for a client that has stopped reading. */
  drop(): void {
    this.response.destroy()
  }

  private onRoom(): void {
    this.room?.announce()
    this.room = undefined
  }
}
