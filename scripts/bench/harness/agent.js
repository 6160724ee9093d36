// One server or client of one system, in a process of its own, steered by lab.js.
import { drive, pace } from './drive.js'

let system
let settings
let endpoint

async function timed(work) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

const actions = {
  load(args) {
    settings = args.settings
    return timed(async () => (system = await import(`../systems/${args.module}`)))
  },

  async serve(args) {
    endpoint = await system.serve({ ...settings, ...args })
    return endpoint.address
  },

  async connect(args) {
    const connectMs = await timed(async () => (endpoint = await system.connect({ ...settings, ...args })))
    if (args.alone) return { connectMs }
    const operations = Object.keys(endpoint.operations)
    const first = { operation: operations[0], payload: 'text', size: 256, inFlight: 1, calls: 1 }
    return { connectMs, firstCallMs: await timed(() => actions.drive(first)), operations }
  },

  drive: ({ operation = 'echo', ...load }) => drive(endpoint.operations[operation], load),

  async pace({ beside, ...load }) {
    const busy = beside && actions.drive({ ...beside, seconds: load.seconds })
    const [transfers, paced] = await Promise.all([busy, pace(endpoint.operations.echo, load)])
    return { ...paced, besidePerSecond: transfers?.perSecond }
  },

  inspect: ({ what, ...args }) => endpoint[what](args),

  cpuMs() {
    const { user, system: kernel } = process.cpuUsage()
    return (user + kernel) / 1000
  },

  memory() {
    const rss = process.memoryUsage.rss()
    globalThis.gc?.() // only where a suite asks for --expose-gc
    return { rss, peakRss: process.resourceUsage().maxRSS * 1024, heap: process.memoryUsage().heapUsed }
  }
}

process.on('message', async ({ action, args }) => {
  try {
    process.send({ value: await actions[action](args) })
  } catch (error) {
    process.send({ error: `${action}: ${error.stack}` })
  }
})

// An orderly exit is what makes --cpu-prof write its file.
process.on('SIGTERM', async () => {
  await endpoint?.close?.()
  process.exit()
})
process.on('disconnect', () => process.exit())
