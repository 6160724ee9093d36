// A node in one of the private networks, with default settings and the invite in REACH_INVITE. main.js steers it.
import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { createNode } from '../../dist/src/index.js'

const digestOf = (bytes) => createHash('sha256').update(bytes).digest('hex')

const node = await createNode()
node.provide(`${node.name}.greet`, (_, ctx) => `${node.name} greets ${ctx.caller.agent}`)
node.provide(`${node.name}.echo`, (bytes) => bytes)

const actions = {
  addresses: () => node.addresses,
  greet: ({ agent, timeoutMs }) => node.call(`${agent}.greet`, undefined, { timeoutMs }),
  async echo({ agent, bytes }) {
    const sent = randomBytes(bytes)
    const task = await node.send(`${agent}.echo`, sent)
    return { sent: digestOf(sent), returned: digestOf(await task.result()) }
  },
  async canDial({ host, port }) {
    const socket = connect({ host, port, signal: AbortSignal.timeout(1000) })
    return once(socket, 'connect')
      .then(() => true)
      .catch(() => false)
      .finally(() => socket.destroy())
  }
}

process.on('message', async ({ action, args }) => {
  try {
    process.send({ value: await actions[action](args) })
  } catch (error) {
    process.send({ error: error.message })
  }
})
process.on('disconnect', () => process.exit())
process.send({})
