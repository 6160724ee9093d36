/** One of two scripts that call each other with no set-up. Prints the answer, and the timers that outlast `close`. */
import { createHook } from 'node:async_hooks'
import { createNode } from 'agent-reach'

const timers = []
createHook({ init: (_id, type, _trigger, timer) => type === 'Timeout' && timers.push(timer) }).enable()

const [name, other, silentPort] = process.argv.slice(2)
const node = await createNode({ name })
const called = new Promise((resolve) => node.provide(name, (input) => (resolve(), `${name} greets ${input}`)))
console.log(await node.call(other, name, { waitForProvider: true }))
await called
await node.close()

if (silentPort) {
  const seed = await createNode({ name: 'seed' })
  const busy = await createNode({ name: 'busy', bootstrap: [...seed.addresses, `127.0.0.1:${silentPort}`] })
  // A dial of the silent seed, and this call's look-up in the DHT, are under way at the close.
  await busy.call('nothing', null, { waitForProvider: 50 }).catch(() => {})
  await createNode({ name: 'unstarted', listen: seed.addresses }).catch(() => {})
  await Promise.all([busy.close(), seed.close()])
}
const lasting = timers.filter((timer) => timer.hasRef() && !timer._destroyed && timer._idleTimeout > 100)
for (const timer of lasting) console.log(`${timer._idleTimeout} ms: ${timer._onTimeout}`)
