// Default settings throughout. The nodes find each other through the REACH_HOME that they share.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode } from '../../../dist/src/index.js'

const textSchema = {
  type: 'object',
  properties: { text: { type: 'string', minLength: 1 } },
  required: ['text'],
  additionalProperties: false
}

const echo = async (input) => input

export async function serve({ name = 'server', dir, workMs }) {
  const node = await createNode({ name, ...(dir && { dir }) })
  let served = 0
  node.provide('echo', echo)
  node.provide('echo.validated', { input: textSchema }, echo)
  if (workMs) {
    node.provide('work', { idempotent: true }, (input) => {
      served++
      return sleep(workMs, input)
    })
  }
  return { served: () => served, close: () => node.close() }
}

export async function connect({ name = 'client', dir }) {
  const node = await createNode({ name, ...(dir && { dir }) })
  return {
    operations: {
      echo: (input) => node.call('echo', input),
      bytes: (input) => node.call('echo', input),
      keyed: (input) => node.call('echo', input, { key: randomUUID() }),
      validated: (input) => node.call('echo.validated', input),
      work: (input) => node.call('work', input)
    },
    close: () => node.close()
  }
}
