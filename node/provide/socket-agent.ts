/** An agent that holds a WebSocket. It lives for as long as the socket does. */
import type { Duplex } from 'node:stream'
import { capabilityNameSchema, type CapabilityOptions } from 'agent-reach'
import type { WebSocket } from 'ws'
import { z } from 'zod'
import { parseWith } from '../common/shapes.ts'
import { codeOf, messageOf } from '../failure.ts'
import { formatJson } from '../json.ts'
import { declaredOptionsSchema } from './config.ts'
import type { Job } from './job.ts'
import { reasonOf, OVER_THE_LIMIT, reportSchema, type Reason, type ToAgent } from './messages.ts'
import type { Providers } from './providers.ts'
import { asJson } from './read.ts'
import type { Roster, Seat } from './roster.ts'

const DEFAULT_CONCURRENCY = 256
const MOST_UNREAD_BYTES = 64 * 2 ** 20
const INVALID_DATA = 1007

const capability = capabilityNameSchema
const requestSchema = z.discriminatedUnion(
  'type',
  [
    z.object({
      type: z.literal('provide'),
      capability,
      options: declaredOptionsSchema.nullish(),
      ready: z.boolean().nullish()
    }),
    z.object({ type: z.literal('ready'), capability, ready: z.boolean(), reason: z.string().nullish() }),
    z.object({ type: z.literal('withdraw'), capability })
  ],
  'expected "provide", "ready" or "withdraw", or else a message with a "job"'
)

type Request = z.infer<typeof requestSchema>
type Ruling = { type: 'ok'; request: string; capability: string } | ({ type: 'refused'; capability: unknown } & Reason)

class SocketSeat implements Seat {
  options: CapabilityOptions = {}
  fault: string | undefined
  running = 0
  roster: Roster | undefined
  readonly give: (job: Job) => void
  private readonly socket: WebSocket

  constructor(socket: WebSocket, give: (job: Job, seat: SocketSeat) => void) {
    this.socket = socket
    this.give = (job) => give(job, this)
  }

  get capacity(): number {
    return this.options.concurrency ?? DEFAULT_CONCURRENCY
  }

  get room(): number {
    return this.socket.bufferedAmount > MOST_UNREAD_BYTES ? 0 : this.capacity - this.running
  }
}

const faultOf = (isReady: boolean, reason?: string | null) =>
  isReady ? undefined : `says that it is not ready${reason ? `: ${reason}` : ''}`

/** A message that is too long is never read, so nothing says which job it was about. */
const describeBreach = (error: Error) =>
  codeOf(error) === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH'
    ? `sent a message that is ${OVER_THE_LIMIT}`
    : `broke the WebSocket protocol (${error.message})`

export class SocketAgent {
  private readonly socket: WebSocket
  private readonly stream: Duplex
  private readonly providers: Providers
  private readonly seats = new Map<string, SocketSeat>()
  private readonly jobs = new Map<string, Job>()

  /** `stream` is the connection under the socket. */
  constructor(socket: WebSocket, stream: Duplex, providers: Providers) {
    this.socket = socket
    this.stream = stream
    this.providers = providers
    socket.on('message', (data: Buffer) => this.hear(data))
    socket.on('error', (error) => this.leave(describeBreach(error)))
    stream.on('drain', () => this.seats.forEach(({ roster }) => roster?.advance()))
    socket.on('close', () => this.leave('closed its WebSocket'))
  }

  private hear(data: Buffer): void {
    let message: Record<string, unknown>
    try {
      message = Object(asJson(data))
    } catch (error) {
      // It may have been the end of any job, which would then wait for its deadline.
      this.socket.close(INVALID_DATA, 'Each message must be JSON.')
      return this.leave(`sent a message that is not JSON (${messageOf(error)})`)
    }
    if (typeof message.job === 'string') return this.hearReport(this.jobs.get(message.job), message)
    try {
      const request = parseWith(requestSchema, message)
      this.grant(request)
      this.tell({ type: 'ok', request: request.type, capability: request.capability })
    } catch (error) {
      this.tell({ type: 'refused', capability: message.capability, ...reasonOf(error) })
    }
  }

  /** A job that has ended leaves nobody to tell. */
  private hearReport(job: Job | undefined, message: unknown): void {
    try {
      const report = parseWith(reportSchema, message)
      const isAwaited = report.type === 'ask' || (report.type === 'progress' && report.ref != null)
      const reply = job?.receive(report)
      if (isAwaited) void reply?.then((said) => this.tell(said))
    } catch (error) {
      job?.garbled(`a message that is wrong: ${messageOf(error)}`)
    }
  }

  private grant(request: Request): void {
    const { capability: name } = request
    const known = this.seats.get(name)
    if (request.type === 'provide') return this.provide(name, request.options ?? {}, faultOf(request.ready ?? true))
    if (!known) throw new Error(`This socket does not provide "${name}". Send "provide" first.`)
    if (request.type === 'withdraw') return this.withdraw(name, known)
    known.fault = faultOf(request.ready, request.reason)
    this.providers.review(name)
  }

  private provide(name: string, options: CapabilityOptions, fault: string | undefined): void {
    if (this.socket.readyState !== this.socket.OPEN) return
    const seat = this.seats.get(name) ?? new SocketSeat(this.socket, (job, at) => this.give(job, at))
    const before = { options: seat.options, fault: seat.fault }
    try {
      seat.roster = this.providers.seat(name, Object.assign(seat, { options, fault }))
      this.seats.set(name, seat)
    } catch (error) {
      Object.assign(seat, before)
      throw error
    }
  }

  private withdraw(name: string, seat: SocketSeat): void {
    this.seats.delete(name)
    this.providers.unseat(name, seat)
  }

  private give(job: Job, seat: SocketSeat): void {
    if (this.socket.readyState !== this.socket.OPEN) {
      this.vacate()
      return job.lose('is closing its WebSocket')
    }
    seat.running++
    this.jobs.set(job.id, job)
    job.onCancel = (cancel) => this.tell(cancel)
    job.onEnd = () => {
      seat.running--
      this.jobs.delete(job.id)
      seat.roster?.advance()
    }
    job.reached()
    this.tell(job.message())
  }

  /** The messages of one turn share a write. */
  private tell(message: ToAgent | Ruling): void {
    if (!this.stream.writableCorked) {
      this.stream.cork()
      process.nextTick(() => this.stream.uncork())
    }
    this.socket.send(formatJson(message, 0))
  }

  private vacate(): void {
    for (const [name, seat] of this.seats) this.withdraw(name, seat)
  }

  private leave(why: string): void {
    this.vacate()
    for (const job of this.jobs.values()) job.lose(why)
  }
}
