// Default settings. Each caller is a node of its own, and all share one process.
import { createNode } from '../../../dist/src/index.js'
import { labour } from './labour.js'
import { loadsOn } from './loads.js'

export async function serve({ offer, ...settings }) {
  const node = await createNode({ name: 'worker' })
  const { work, record } = labour(settings)
  node.provide('work', offer, work)
  return { record, leave: () => node.close().then(record), close: () => node.close() }
}

export async function connect({ callers, workers }) {
  const nodes = []
  while (nodes.length < callers) nodes.push(await createNode({ name: 'caller' }))
  for (const node of nodes) {
    while ((await node.explain('work')).candidates.length < workers) await new Promise((done) => setTimeout(done, 50))
  }
  return {
    ...loadsOn(nodes.map((node) => (input) => node.call('work', input))),
    close: () => Promise.all(nodes.map((node) => node.close({ graceMs: 0 })))
  }
}
