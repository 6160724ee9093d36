// A work queue in a file, which the server does not sync for each message. The result returns by core NATS, unstored.
import { AckPolicy, jetstream, jetstreamManager, RetentionPolicy, StorageType } from '@nats-io/jetstream'
import { createInbox } from '@nats-io/transport-node'

/** Resolves with its consumer. Making it again changes nothing. */
export async function createQueue(nats) {
  const manager = await jetstreamManager(nats)
  await manager.streams.add({
    name: 'work',
    subjects: ['work'],
    retention: RetentionPolicy.Workqueue,
    storage: StorageType.File
  })
  await manager.consumers.add('work', { durable_name: 'workers', ack_policy: AckPolicy.Explicit })
  return jetstream(nats).consumers.get('work', 'workers')
}

export async function workOnQueue(nats) {
  const consumer = await createQueue(nats)
  await consumer.consume({
    max_messages: 1000, // far more than are in flight, so that no task waits for a pull
    callback(message) {
      // In the body, since the client is slower with headers.
      const { replyTo, id, input } = message.json()
      nats.publish(replyTo, JSON.stringify({ id, result: input }))
      message.ack()
    }
  })
}

/** Resolves with an operation that waits for the queue's acknowledgement, and for the result. */
export async function sendToQueue(nats) {
  const queue = jetstream(nats, { timeout: 30_000 })
  const replyTo = createInbox()
  const open = new Map()
  let lastId = 0
  nats.subscribe(replyTo, {
    callback(_, message) {
      const { id, result } = message.json()
      open.get(id)?.(result)
      open.delete(id)
    }
  })
  await nats.flush()
  return async (input, options) => {
    const id = ++lastId
    const result = new Promise((resolve) => open.set(id, resolve))
    await queue.publish('work', JSON.stringify({ replyTo, id, input }), options)
    return result
  }
}
