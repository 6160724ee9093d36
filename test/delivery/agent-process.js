/** An agent that tells its parent of each run, and holds the run until the parent says "finish". */
import { once } from 'node:events'
import { createNode } from 'agent-reach'

const [home, name] = process.argv.slice(2)
const node = await createNode({ home, name })

const orders = {
  provide(capability, options) {
    node.provide(capability, options, async () => {
      process.send({ run: capability })
      await once(process, 'finish')
      return name
    })
  },
  finish: () => process.emit('finish'),
  call: async (...call) => process.send({ result: await node.call(...call) })
}

process.on('message', ([order, ...values]) => orders[order](...values))
process.on('disconnect', () => process.exit())
process.send({ id: node.id })
