import { randomUUID } from 'node:crypto'
import { connect as dial } from '@nats-io/transport-node'
import { publishBursts, subscribeToBursts } from '../harness/bursts.js'
import { sendToQueue, workOnQueue } from './jetstream.js'

// The default of one second is too short for the largest shape on a busy machine.
export const patient = { timeout: 30_000 }

// Without noAsyncTraces the client captures a stack trace for every request.
export const open = ({ broker, tls }) => dial({ servers: broker, tls: { ca: tls.cert }, noAsyncTraces: true })

const busOf = (nats) => ({
  publish: (subject, value) => nats.publish(subject, JSON.stringify(value)),
  subscribe: (subject, handler) => nats.subscribe(subject, { callback: (_, message) => handler(message.json()) })
})

export async function serve(settings) {
  const nats = await open(settings)
  // Callbacks are faster than the client's async iterators.
  const answer = (subject, reply) =>
    nats.subscribe(subject, { queue: 'servers', callback: (_, message) => message.respond(reply(message)) })
  answer('echo', (message) => JSON.stringify(message.json()))
  // NATS carries bytes as they are, so its users would not wrap them in JSON.
  answer('bytes', (message) => message.data)
  if (settings.validates) {
    const { checks } = await import('../harness/schemas.js')
    for (const [name, check] of Object.entries(checks)) answer(name, (message) => JSON.stringify(check(message.json())))
  }
  if (settings.queue) await workOnQueue(nats)
  if (settings.subscribers) subscribeToBursts(busOf(nats))
  await nats.flush()
  return {}
}

export async function connect(settings) {
  const nats = await open(settings)
  const request = (subject) => async (input) => (await nats.request(subject, JSON.stringify(input), patient)).json()
  const send = settings.queue && (await sendToQueue(nats))
  return {
    operations: {
      echo: request('echo'),
      wide: request('echo'),
      jsonSchema: request('jsonSchema'),
      zod: request('zod'),
      bytes: async (input) => (await nats.request('bytes', input, patient)).data,
      // Only JetStream knows a repeat, by its message's id. It drops that, and does not give the first result.
      ...(send && { send, keyed: (input) => send(input, { msgID: randomUUID() }) }),
      ...(settings.subscribers && { publish: await publishBursts(busOf(nats), settings.subscribers) })
    }
  }
}
