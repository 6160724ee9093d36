// The library at both ends, with or without a relay. With `prefix`, it calls the agent of socket.js.
import { start } from '../systems/reach-relayed.js'
import { handlers, operationsOf } from './work.js'

export async function serve(settings) {
  const node = await start(settings)
  for (const [name, handler] of Object.entries(handlers)) node.provide(name, handler)
  node.subscribe('note', handlers.note)
  return { address: node.addresses[0], close: () => node.close() }
}

export async function connect({ prefix = '', ...settings }) {
  const node = await start(settings)
  const operations = operationsOf({
    call: (name, input) => node.call(prefix + name, input),
    send: async (name, input) => (await node.send(prefix + name, input)).result(),
    notify: (name, input) => node.notify(prefix + name, input),
    publish: !prefix && node.publish,
    callAll: (name, input) => node.callAll(prefix + name, input),
    stream: (name, input, onProgress) => node.call(prefix + name, input, { onProgress })
  })
  const probe = (input) => node.call('echo', input, { timeoutMs: 1000 })
  return { operations: { ...operations, probe }, close: () => node.close() }
}
