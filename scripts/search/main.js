/** Judges `find` and intents by words alone, and times them among 10,000 capabilities. With --misses, lists the errors. */
import { SeededRandom } from '../../dist/src/testing/seeded-random.js'
import { createVirtualWorld } from '../../dist/src/testing/virtual-world.js'
import { CAPABILITIES } from './capabilities.js'
import { QUERIES } from './queries.js'

const [NODES, PER_NODE] = [20, 500]
const showMisses = process.argv.includes('--misses')

async function judge() {
  const world = createVirtualWorld({ seed: 1 })
  const { node } = await world.start('judge')
  for (const [name, description] of Object.entries(CAPABILITIES)) node.provide(name, { description }, () => {})
  const rows = {}
  for (const [kind, queries] of Object.entries(QUERIES)) {
    const row = (rows[kind] = { queries: 0, first: 0, 'in three': 0, right: 0, refused: 0, wrong: 0 })
    for (const [query, meant] of Object.entries(queries)) {
      const names = (await world.run(node.find(query, { limit: 3 }))).map(({ name }) => name)
      const chosen = await world.run(node.resolveIntent(query, { waitForProvider: false }).catch(() => null))
      row.queries++
      row.first += Number(names[0] === meant)
      row['in three'] += Number(names.includes(meant))
      row[chosen === null ? 'refused' : chosen === meant ? 'right' : 'wrong']++
      if (showMisses && chosen !== meant)
        console.log(`${query}: meant ${meant}, chose ${chosen}, found ${names.join(' ')}`)
    }
  }
  console.table(rows)
}

async function cpuMs(work) {
  const before = process.cpuUsage()
  await work()
  const { user, system } = process.cpuUsage(before)
  return Math.round((user + system) / 100) / 10
}

/** Each text joins two of the set's, so every word is in hundreds of capabilities: the worst case for an index. */
async function time() {
  const world = createVirtualWorld({ seed: 1 })
  const random = new SeededRandom('search')
  const entries = Object.entries(CAPABILITIES)
  const any = () => entries[Math.floor(random.fraction() * entries.length)]
  const { node } = await world.start('searcher')
  for (let number = 0; number < NODES; number++) {
    const provider = (await world.start(`provider${number}`)).node
    for (let index = 0; index < PER_NODE; index++) {
      const [[name, first], [, second]] = [any(), any()]
      provider.provide(`${name}.${number * PER_NODE + index}`, { description: `${first}. ${second}` }, () => {})
    }
  }
  await world.advance(5000)
  const count = (await world.run(node.find())).length
  console.log(
    `The first search indexes ${count} capabilities: ${await cpuMs(() => world.run(node.find('invoice')))} ms of CPU`
  )
  const times = []
  for (const query of Object.values(QUERIES).flatMap(Object.keys))
    times.push(await cpuMs(() => world.run(node.find(query, { limit: 10 }))))
  times.sort((a, b) => a - b)
  console.log(`${times.length} more: median ${times[times.length >> 1]} ms, slowest ${times.at(-1)} ms`)
}

await judge()
await time()
