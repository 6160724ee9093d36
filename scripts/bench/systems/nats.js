import { connect as dial } from '@nats-io/transport-node'
import { publishBursts, subscribeToBursts } from '../harness/bursts.js'
import { sendToQueue, workOnQueue } from './jetstream.js'

// The default of one second is too short for the largest shape on a busy machine.
const patient = { timeout: 30_000 }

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
  if (settings.queue) await workOnQueue(nats)
  if (settings.subscribers) subscribeToBursts(busOf(nats))
  await nats.flush()
  return {}
}

export async function connect(settings) {
  const nats = await open(settings)
  return {
    operations: {
      echo: async (input) => (await nats.request('echo', JSON.stringify(input), patient)).json(),
      bytes: async (input) => (await nats.request('bytes', input, patient)).data,
      ...(settings.queue && { send: await sendToQueue(nats) }),
      ...(settings.subscribers && { publish: await publishBursts(busOf(nats), settings.subscribers) })
    }
  }
}
