// The server is many members and the client is one. Each provides an echo, and calls the other side's.
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode } from '../../../dist/src/index.js'
import { sameFromAll } from '../harness/payloads.js'
import { open, patient } from './nats.js'

const members = {
  async reach({ name, own, other, many }) {
    const node = await createNode({ name })
    node.provide(own, async (input) => input)
    return {
      call: (input) => node.call(other, input),
      callAll: async (input) => (await node.callAll(other, input)).map(({ result }) => result),
      knowsAll: async () => (await node.explain(other)).candidates.length === many,
      close: () => node.close()
    }
  },

  async nats({ own, other, many, ...settings }) {
    const nats = await open(settings)
    const callback = (_, message) => message.respond(JSON.stringify(message.json()))
    nats.subscribe(own, { queue: own, callback })
    nats.subscribe(`${own}.all`, { callback })
    await nats.flush()
    return {
      call: async (input) => (await nats.request(other, JSON.stringify(input), patient)).json(),
      async callAll(input) {
        const replies = []
        const until = { strategy: 'count', maxMessages: many, maxWait: patient.timeout }
        for await (const reply of await nats.requestMany(`${other}.all`, JSON.stringify(input), until))
          replies.push(reply.json())
        return replies
      },
      knowsAll: () => true
    }
  }
}

export async function serve({ system, ...settings }) {
  const all = []
  while (all.length < settings.many)
    all.push(await members[system]({ ...settings, name: `many-${all.length}`, own: 'many', other: 'one' }))
  let turn = 0
  return {
    operations: { echo: (input) => all[turn++ % all.length].call(input) },
    close: () => Promise.all(all.map(({ close }) => close?.()))
  }
}

export async function connect({ system, ...settings }) {
  const { call, callAll, knowsAll, close } = await members[system]({
    ...settings,
    name: 'one',
    own: 'one',
    other: 'many'
  })
  while (!(await knowsAll())) await sleep(50)
  // `all` is first, so that the first call opens every link.
  return { operations: { all: async (input) => sameFromAll(await callAll(input), settings.many), echo: call }, close }
}
