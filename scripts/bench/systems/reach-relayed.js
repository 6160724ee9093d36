// Nodes that share no home. Each announces a port of the benchmark's own that drops every connection, so that only
// the relay can join them.
import { once } from 'node:events'
import { createServer } from 'node:net'
import { createNode } from '../../../dist/src/index.js'

export async function start({ isHidden, name, invite, dir, home, bootstrap }) {
  const wall = createServer((socket) => socket.destroy()).unref()
  await once(wall.listen(0, '127.0.0.1'), 'listening')
  const announce = isHidden ? `127.0.0.1:${wall.address().port}` : []
  return createNode({ name, invite, dir, home, bootstrap, announce })
}

export async function serve(settings) {
  const node = await start(settings)
  if (!settings.isRelay) node.provide('echo', async (input) => input)
  return { address: node.addresses[0], close: () => node.close() }
}

export async function connect(settings) {
  const node = await start(settings)
  return {
    operations: {
      echo: (input) => node.call('echo', input),
      probe: (input) => node.call('echo', input, { timeoutMs: 1000 })
    },
    close: () => node.close()
  }
}
