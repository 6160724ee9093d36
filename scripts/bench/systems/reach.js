// Default settings throughout. The nodes find each other through the REACH_HOME that they share.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode } from '../../../dist/src/index.js'
import { publishBursts, subscribeToBursts } from '../harness/bursts.js'
import { readChunks, writeChunks } from '../harness/chunks.js'

const echo = async (input) => input

export async function serve({ name = 'server', dir, options, workMs, subscribers, markEvery, validates }) {
  const node = await createNode({ name, ...(dir && { dir }), ...options })
  let served = 0
  node.provide('echo', echo)
  node.provide('echo.wide', { concurrency: 1024 }, echo)
  node.provide('stream', writeChunks)
  if (validates) {
    const { schemas } = await import('../harness/schemas.js')
    for (const [name, input] of Object.entries(schemas)) node.provide(name, { input }, echo)
  }
  if (subscribers) subscribeToBursts(node)
  const marks = []
  if (markEvery) {
    node.provide('backlog', () => {
      if (++served === 1 || served % markEvery === 0) marks.push(performance.now())
    })
  }
  if (workMs) {
    node.provide('work', { idempotent: true }, (input) => {
      served++
      return sleep(workMs, input)
    })
  }
  return { served: () => served, marks: () => marks, close: () => node.close() }
}

export async function connect({ name = 'client', dir, options, subscribers }) {
  const node = await createNode({ name, ...(dir && { dir }), ...options })
  return {
    operations: {
      echo: (input) => node.call('echo', input),
      wide: (input) => node.call('echo.wide', input),
      bytes: (input) => node.call('echo', input),
      keyed: (input) => node.call('echo', input, { key: randomUUID() }),
      jsonSchema: (input) => node.call('jsonSchema', input),
      zod: (input) => node.call('zod', input),
      work: (input) => node.call('work', input),
      send: async (input) => (await node.send('echo', input)).result(),
      enqueue: (input) => node.send('backlog', input).then(() => input),
      stream: readChunks((request, onProgress) => node.call('stream', request, { onProgress })),
      ...(subscribers && { publish: await publishBursts(node, subscribers) })
    },
    close: () => node.close()
  }
}
