// Workers that take one job at a time: in a queue group, or each pulling its next job from a JetStream work queue.
import { createQueue, sendToQueue } from '../systems/jetstream.js'
import { open } from '../systems/nats.js'
import { labour } from './labour.js'
import { loadsOn } from './loads.js'

async function pull(nats, work) {
  const consumer = await createQueue(nats)
  const loop = async () => {
    for (;;) {
      const message = await consumer.next()
      if (!message) continue
      const { replyTo, id, input } = message.json()
      nats.publish(replyTo, JSON.stringify({ id, result: await work(input) }))
      message.ack()
    }
  }
  void loop()
}

async function share(nats, work) {
  const subscription = nats.subscribe('job', { queue: 'workers' })
  const loop = async () => {
    for await (const message of subscription) message.respond(JSON.stringify(await work(message.json())))
  }
  void loop()
  await nats.flush()
}

export async function serve(settings) {
  const { work, record } = labour(settings)
  await (settings.isPulled ? pull : share)(await open(settings), work)
  return { record }
}

export async function connect(settings) {
  const callers = []
  while (callers.length < settings.callers) {
    const nats = await open(settings)
    const request = async (input) => (await nats.request('job', JSON.stringify(input), { timeout: 120_000 })).json()
    callers.push(settings.isPulled ? await sendToQueue(nats) : request)
  }
  return loadsOn(callers)
}
