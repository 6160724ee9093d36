/** Publishes jobs for MQTT workers, and gives each job the replies on its own topic. */
import { randomBytes } from 'node:crypto'
import { ReachError } from 'agent-reach'
import type { IClientPublishOptions, IConnackPacket, IPublishPacket } from 'mqtt'
import { formatDuration } from '../../common/durations.ts'
import { parseWith } from '../../common/shapes.ts'
import { Line } from '../../common/turns.ts'
import { messageOf } from '../../failure.ts'
import type { Job } from '../../provide/job.ts'
import { errorIn, MAX_MESSAGE_BYTES, OVER_THE_LIMIT, reportSchema, type Reply } from '../../provide/messages.ts'
import { asJson } from '../../provide/read.ts'
import type { Connection } from './connection.ts'
import { DECODERS, encode } from './payloads.ts'
import type { WorkerSettings } from './settings.ts'

const NO_SUBSCRIBERS = 16
const NO_WORKER_PAUSE_MS = 1000
const EXCERPT_LENGTH = 300

interface Open {
  job: Job
  settings: WorkerSettings
  silence?: NodeJS.Timeout | undefined
}

export class Workers {
  private readonly connection: Connection
  private readonly root: string
  private readonly maxPacketBytes: number
  /** By the topic of their replies. */
  private readonly open = new Map<string, Open>()
  /** The broker takes only so many publications that it has yet to acknowledge. The client does not count them. */
  private readonly publishing: Line
  /** The client does not pass on why a publication was acknowledged, so that is read from the packet. */
  private readonly unheard = new Set<number | undefined>()

  constructor(connection: Connection, { properties }: IConnackPacket, replyTopic: string) {
    this.connection = connection
    this.root = `${replyTopic}/${randomBytes(8).toString('hex')}`
    this.maxPacketBytes = properties?.maximumPacketSize ?? Infinity
    this.publishing = new Line(properties?.receiveMaximum ?? 65_535)
    connection.client.on('packetreceive', (packet) => {
      if (packet.cmd === 'puback' && packet.reasonCode === NO_SUBSCRIBERS) this.unheard.add(packet.messageId)
    })
    connection.client.on('message', (topic, payload, packet) => this.receive(this.open.get(topic), payload, packet))
  }

  listen(): Promise<void> {
    return this.connection.subscribe(`${this.root}/+/reply`)
  }

  start(job: Job, settings: WorkerSettings): void {
    const { topic, format, replyWithin } = settings
    const replyTo = `${this.root}/${job.id}/reply`
    const { id, attempt, traceId, caller } = job.ctx
    const payload =
      format === 'messages'
        ? encode({ ...job.message(), replyTo, listenOn: this.topicFor(job) }, 'json')
        : encode(job.input, format)
    const open: Open = { job, settings }
    this.open.set(replyTo, open)
    job.onEnd = () => {
      clearTimeout(open.silence)
      this.open.delete(replyTo)
    }
    job.onCancel = (cancel) => (format === 'messages' ? this.tell(job, cancel) : job.lose('cannot be told to stop'))
    const properties = {
      responseTopic: replyTo,
      correlationData: Buffer.from(job.id),
      userProperties: { id, attempt: String(attempt), traceId, caller: caller.agent, capability: job.capability },
      // A worker that is away must not start on a job that has been given up.
      ...(replyWithin && { messageExpiryInterval: Math.ceil(replyWithin / 1000) })
    }
    // As JSON the properties take more room than in a packet. One that is too large would cost the connection.
    if (payload.length + Buffer.byteLength(topic + JSON.stringify(properties)) > this.maxPacketBytes) {
      const message = `The broker behind "${job.capability}" takes packets of up to ${this.maxPacketBytes} bytes.`
      return job.fail(new ReachError('TOO_LARGE', message, { outcome: 'not-run', final: true }))
    }
    void this.publishing.run(async () => {
      if (job.isEnded) return
      job.reached()
      this.expectReply(open)
      const refusal = await this.publish(topic, payload, properties)
      if (refusal) job.fail(refusal)
    })
  }

  private topicFor(job: Job): string {
    return `${this.root}/${job.id}/worker`
  }

  private expectReply(open: Open): void {
    const { job, settings } = open
    const { replyWithin } = settings
    clearTimeout(open.silence)
    if (replyWithin === undefined || job.isEnded) return
    open.silence = setTimeout(() => job.lose(`did not reply within ${formatDuration(replyWithin)}`), replyWithin)
  }

  private receive(open: Open | undefined, payload: Buffer, { properties }: IPublishPacket): void {
    if (!open) return
    const { job } = open
    const { format } = open.settings
    const excerpt = () => payload.toString('utf8', 0, EXCERPT_LENGTH)
    if (payload.length > MAX_MESSAGE_BYTES) return job.garbled(`a reply that is ${OVER_THE_LIMIT}`, 'TOO_LARGE')
    if (properties?.userProperties?.error !== undefined) {
      const message = `The worker behind "${job.capability}" failed: ${excerpt() || String(properties.userProperties.error)}`
      return job.fail(errorIn(payload.toString()) ?? new ReachError('HANDLER_FAILED', message))
    }
    try {
      if (format !== 'messages') return job.succeed(DECODERS[format](payload))
      const report = parseWith(reportSchema, asJson(payload))
      const reply = job.receive(report)
      if (report.type !== 'ask') return this.expectReply(open)
      // The wait for an answer is not the worker's silence.
      clearTimeout(open.silence)
      void reply?.then((answer) => {
        if (!job.isEnded) this.tell(job, answer)
        this.expectReply(open)
      })
    } catch (error) {
      job.garbled(`${JSON.stringify(excerpt())}, which cannot be read: ${messageOf(error)}`)
    }
  }

  private tell(job: Job, reply: Reply): void {
    void this.publishing.run(async () => {
      if (await this.publish(this.topicFor(job), encode(reply, 'json')))
        job.lose(`is not listening for its ${reply.type}`)
    })
  }

  /** Resolves with the broker's word that it has passed the message to nobody. */
  private publish(topic: string, payload: Buffer, properties: IClientPublishOptions['properties'] = {}) {
    const { client } = this.connection
    return new Promise<ReachError | undefined>((resolve) => {
      client.publish(topic, payload, { qos: 1, properties }, (error, sent) => {
        const code = (error as { code?: unknown } | null)?.code
        if (typeof code === 'number') {
          const message = `The broker refused a message on ${topic} (${error!.message}).`
          return resolve(new ReachError('DENIED', message, { outcome: 'not-run' }))
        }
        if (!this.unheard.delete(sent?.messageId)) return resolve(undefined)
        const options = { outcome: 'not-run', retryAfterMs: NO_WORKER_PAUSE_MS } as const
        resolve(new ReachError('UNREACHABLE', `No worker is subscribed to ${topic}.`, options))
      })
    })
  }
}
