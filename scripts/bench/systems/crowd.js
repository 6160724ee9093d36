// Many nodes in one process. `step.N` calls the next step, until the chain is as long as its input asks.
import { createNode } from '../../../dist/src/index.js'

export async function serve({ numbers }) {
  const nodes = []
  for (const number of numbers) {
    const node = await createNode({ name: `agent-${number}` })
    node.provide(`step.${number}`, (last, ctx) =>
      number === last ? ctx.traceId : ctx.call(`step.${number + 1}`, last)
    )
    nodes.push(node)
  }
  return {
    known: async () => Math.min(...(await Promise.all(nodes.map(async (node) => (await node.find('step')).length)))),
    chain: ({ last, traceId }) => nodes[0].call('step.1', last, { traceId }),
    close: () => Promise.all(nodes.map((node) => node.close({ graceMs: 0 })))
  }
}
