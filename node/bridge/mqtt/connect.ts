/** Joins an MQTT 5 broker, both ways. */
import { randomBytes } from 'node:crypto'
import type { Connect, Offer } from '../bridge.ts'
import { Connection, optionsFor } from './connection.ts'
import { Feed } from './feed.ts'
import type { MqttSettings } from './settings.ts'
import { Workers } from './workers.ts'

export const connect: Connect<MqttSettings> = async (settings, session) => {
  const options = await optionsFor(settings, session.folder)
  session.signal.throwIfAborted()
  const clientId = `${settings.clientId ?? 'reach'}-${randomBytes(8).toString('hex')}`
  const connection = new Connection(settings.url, { ...options, clientId, clean: true })
  session.onEnd(() => connection.close())
  void connection.closed.then((why) => session.lose(why))
  const workers = new Workers(connection, await connection.opened, settings.replyTopic)

  const offers = Object.entries(settings.capabilities).map(([name, capability]): [string, Offer] => {
    const { topic, format, replyWithin, ...rest } = capability
    return [name, { options: rest, way: { start: (job) => workers.start(job, { topic, format, replyWithin }) } }]
  })
  if (offers.length > 0) await workers.listen()
  const feeds = settings.feeds.map((feed) => new Feed(feed, settings, options, session))
  session.onEnd(() => Promise.all(feeds.map((feed) => feed.stop())))
  await Promise.all(feeds.map((feed) => feed.start()))
  session.offer(new Map(offers))
}
