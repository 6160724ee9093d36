/** Makes a task of each message on a topic. The broker keeps a message until its task is on this node's disk. */
import { createHash } from 'node:crypto'
import { setTimeout as delay } from 'node:timers/promises'
import type { IClientOptions, IPublishPacket } from 'mqtt'
import { hasCode, isReachError, messageOf } from '../../failure.ts'
import type { Session } from '../bridge.ts'
import { Connection } from './connection.ts'
import { DECODERS } from './payloads.ts'
import type { FeedSettings, Format, MqttSettings } from './settings.ts'

const SESSION_EXPIRY_S = 7 * 24 * 3600
const RETRY_MS = 1000
/** What is wrong with the message itself, so that trying again would only hold up those behind it. */
const UNCARRIABLE = ['INVALID_INPUT', 'TOO_LARGE']
/** A payload that is not of its format is kept as it came, for its capability to judge. */
const READINGS: Record<Format, Format[]> = {
  json: ['json', 'text', 'bytes'],
  text: ['text', 'bytes'],
  bytes: ['bytes']
}

const digestOf = (text: string, payload: Buffer | string = '') =>
  createHash('sha256').update(text).update(payload).digest('hex')

export class Feed {
  private readonly feed: FeedSettings
  private readonly url: string
  private readonly options: IClientOptions
  private readonly session: Session
  private connection: Connection | undefined
  private storing: Promise<unknown> | undefined
  private complaint: string | undefined

  /** Each feed has a session of its own at the broker, so one that is changed or removed leaves no subscription behind. */
  constructor(feed: FeedSettings, settings: MqttSettings, options: IClientOptions, session: Session) {
    const { node, name } = session
    // Not by the node's id: a bridge with a new data folder must still find the messages that wait for it.
    const own = digestOf(JSON.stringify([node.team.id, node.name, name, feed.topic, feed.capability])).slice(0, 16)
    const clientId = `${settings.clientId ?? 'reach'}-${own}`
    this.feed = feed
    this.url = settings.url
    this.session = session
    this.options = { ...options, clientId, clean: false, properties: { sessionExpiryInterval: SESSION_EXPIRY_S } }
  }

  /** Resolves once it has subscribed. From then on it reconnects by itself, so that its troubles cost no worker a job. */
  async start(): Promise<void> {
    await this.open()
    this.keepOpen().catch(() => {})
  }

  /** The message in hand is acknowledged first, or it would come again. */
  async stop(): Promise<void> {
    await this.storing
    await this.connection?.close()
  }

  private async open(): Promise<void> {
    this.session.signal.throwIfAborted()
    const connection = (this.connection = new Connection(this.url, this.options))
    let onMessage!: () => void
    const hasMessage = new Promise<void>((resolve) => (onMessage = resolve))
    // The client reads no further packet, and sends no acknowledgement, until it is called back.
    connection.client.handleMessage = (packet, done) => {
      onMessage()
      this.storing = this.store(packet, connection).then(
        () => done(),
        (error: Error) => done(error)
      )
    }
    await connection.opened
    // A message shows that the session has the subscription. While the store is full, it holds up the broker's word.
    await Promise.race([connection.subscribe(this.feed.topic), hasMessage])
  }

  private async keepOpen(): Promise<void> {
    for (;;) {
      const why = await this.connection!.closed
      await this.stop()
      await delay(RETRY_MS, undefined, { signal: this.session.signal })
      this.complain(`The feed from ${this.feed.topic} is connecting again. ${why}`)
      await this.open().catch(async (error: unknown) => {
        this.complain(messageOf(error))
        await this.connection!.close()
      })
    }
  }

  /** Rejects, which leaves the message with the broker, only once the connection or the session is over. */
  private async store(packet: IPublishPacket, { client }: Connection): Promise<void> {
    const { signal } = this.session
    for (;;) {
      signal.throwIfAborted()
      if (!client.connected) throw new Error('The connection has closed.')
      try {
        return await this.send(packet)
      } catch (error) {
        const isClosing = hasCode(error, 'CLOSED')
        if (!isClosing)
          this.complain(`Messages on ${this.feed.topic} stay with the broker for now: ${messageOf(error)}`)
        await delay(RETRY_MS, undefined, { signal })
      }
    }
  }

  private async send(packet: IPublishPacket): Promise<void> {
    const { capability, format, ordered, timeout: timeoutMs, withTopic } = this.feed
    const { topic } = packet
    let fault: unknown
    for (const reading of READINGS[format]) {
      try {
        const payload = DECODERS[reading](packet.payload as Buffer)
        const options = { key: this.keyOf(packet, payload), affinity: ordered ? digestOf(topic) : undefined, timeoutMs }
        await this.session.node.send(capability, withTopic ? { topic, payload } : payload, options)
        if (fault) this.complain(`A message on ${this.feed.topic} is not ${format}, and was passed on as ${reading}.`)
        return
      } catch (error) {
        // The key covers the payload, so this is a repeat that was first stored under other settings.
        if (hasCode(error, 'KEY_CONFLICT')) return
        if (isReachError(error) && !UNCARRIABLE.includes(error.code)) throw error
        fault = error
      }
    }
    this.session.log(`error: A message on ${topic} is dropped: ${messageOf(fault)}`)
  }

  /** With the topic and the payload in it, a key that a device uses again for other data loses nothing. */
  private keyOf({ topic, payload, properties }: IPublishPacket, value: unknown): string | undefined {
    const { keyField } = this.feed
    const hasField = keyField !== undefined && (value as Record<string, unknown> | null)?.[keyField] != null
    const given = properties?.userProperties?.key
    return given !== undefined || hasField ? digestOf(JSON.stringify([topic, given]), payload) : undefined
  }

  private complain(words: string): void {
    if (words !== this.complaint) this.session.log(`warning: ${words}`)
    this.complaint = words
  }
}
