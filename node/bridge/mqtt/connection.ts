/**
 * One connection to the broker. It never reconnects, since the client would then publish again what it had sent, and
 * a job could run twice.
 */
import { resolve } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import mqtt, { type IClientOptions, type IConnackPacket, type MqttClient } from 'mqtt'
import { messageOf } from '../../failure.ts'
import { readTextFile } from '../../common/read-text.ts'
import type { MqttSettings } from './settings.ts'

const KEEPALIVE_S = 10
const GOODBYE_MS = 1000
const SESSION_TAKEN_OVER = 142

/** The files are read for each session, so a new password or certificate needs no restart. */
export async function optionsFor(settings: MqttSettings, folder: string): Promise<IClientOptions> {
  const read = async (file: string | undefined) => file && readTextFile(resolve(folder, file))
  const [password, ca, cert, key] = await Promise.all(
    [settings.passwordFile, settings.ca, settings.cert, settings.key].map(read)
  )
  const given = { username: settings.username, password: password?.replace(/[\r\n]+$/, ''), ca, cert, key }
  return {
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
    protocolVersion: 5,
    reconnectPeriod: 0,
    keepalive: KEEPALIVE_S,
    connectTimeout: settings.startTimeout
  }
}

export class Connection {
  readonly client: MqttClient
  /** Rejects if the connection closes first. */
  readonly opened: Promise<IConnackPacket>
  /** Resolves with a sentence that says why. */
  readonly closed: Promise<string>
  private readonly broker: string

  constructor(url: string, options: IClientOptions) {
    const { protocol, host } = new URL(url)
    const client = (this.client = mqtt.connect(url, options))
    this.broker = `The broker at ${protocol}//${host}`
    let fault = 'closed the connection'
    client.on('error', (error) => {
      const words = messageOf(error) || String((error as NodeJS.ErrnoException).code)
      fault = `${client.connected ? 'was lost' : 'gave no MQTT 5 connection'} (${words})`
      client.stream.destroy()
    })
    client.on('disconnect', ({ reasonCode = 0 }) => {
      const reason = (mqtt.ReasonCodes as Record<number, string>)[reasonCode] ?? reasonCode
      const advice = reasonCode === SESSION_TAKEN_OVER ? '. Another instance has the same `clientId`' : ''
      fault = `ended the connection (${reason})${advice}`
    })
    // A turn later, since the client may give the reason after it has closed.
    this.closed = new Promise((done) =>
      client.once('close', () => setImmediate(() => done(`${this.broker} ${fault}.`)))
    )
    this.opened = this.unlessClosed(new Promise((done) => client.once('connect', done)))
    // An `error` or a `close` must not find `opened` without a listener.
    this.opened.catch(() => {})
    client.once('connect', () => (client.stream as { setNoDelay?(): void }).setNoDelay?.())
  }

  /** At QoS 1, and without retained messages, which would come again with each connection. */
  async subscribe(filter: string): Promise<void> {
    const subscribing = this.client.subscribeAsync(filter, { qos: 1, rh: 2 }).catch((cause: unknown) => {
      throw new Error(`${this.broker} refused a subscription to ${filter} (${messageOf(cause)}).`, { cause })
    })
    const [grant] = await this.unlessClosed(subscribing)
    if (grant?.qos === 0) throw new Error(`${this.broker} gives ${filter} only at QoS 0, which can lose messages.`)
  }

  async close(): Promise<void> {
    const { client } = this
    if (client.connected) {
      client.end()
      await Promise.race([this.closed, delay(GOODBYE_MS, undefined, { ref: false })])
    } else client.end(true)
    client.stream.destroy()
  }

  private unlessClosed<T>(work: Promise<T>): Promise<T> {
    return Promise.race([work, this.closed.then((why) => Promise.reject(new Error(why)))])
  }
}
