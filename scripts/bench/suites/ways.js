// Every way to reach, by every interface that offers it. The other end is always the library, so that a column shows
// the cost of one interface. The rounds are short: this finds cliffs, and is not for small differences.
import { randomUUID } from 'node:crypto'
import { PROGRAM } from '../harness/lab.js'
import { burstOf } from '../ways/work.js'
import { interleave, profilerFlags } from './comparison.js'
import { smallLoad } from './echo.js'
import { figure, table } from './format.js'
import { checkWasRelayed, pairOf } from './relay.js'
import { inputs } from './shapes.js'
import { startSidecar } from './sidecar.js'

const WAYS = ['call', 'send', 'notify', 'publish', 'callAll', 'stream']
const IN_BURSTS = ['notify', 'publish', 'stream']
const SHARE = 0.2
const LIBRARY = '../ways/library.js'

function rowsOf(size, load) {
  const bursts = { inFlight: load.inFlight / 4, itemsPerCall: burstOf(load.size) }
  return WAYS.map((operation) => {
    const more = IN_BURSTS.includes(operation) ? bursts : {}
    const count = more.inFlight ? `${more.inFlight} bursts of ${more.itemsPerCall}` : load.inFlight
    return { label: `\`${operation}\`, ${size} x ${count}`, load: { ...load, ...more, operation } }
  })
}

const groups = {
  'ways-small': { rows: rowsOf('256 B', smallLoad) },
  'ways-shapes': {
    columns: ['library', 'HTTP', 'WebSocket'],
    rows: Object.values(inputs).map(({ label, load }) => ({
      label: `\`call\`, ${label}`,
      load: { ...load, operation: 'call' }
    }))
  },
  // Last, because the stores' compaction would weigh on whatever came next.
  'ways-large': { rows: rowsOf('900 KB', { payload: 'text', size: 900 * 1024, inFlight: 4 }) }
}

async function startAll(lab, options) {
  const token = randomUUID()
  const flags = (role) => profilerFlags('reach', role, options)
  const up = (name) => startSidecar(lab, { name, http: { listen: 0, token } }, flags(name))
  const serve = async (module, settings) =>
    (await lab.agent('reach', [], `../ways/${module}.js`)).ask('serve', settings)
  async function connect(system, module, settings, load) {
    const client = await lab.agent('reach', [], `../ways/${module}.js`)
    const { operations } = await client.ask('connect', { token, program: PROGRAM, ...settings })
    return { system, client, operations, load }
  }
  const prefix = 'socket.'
  const [address, sidecar] = await Promise.all([up('caller'), up('provider'), serve('library', { name: 'server' })])
  await serve('socket', { sidecar, token, prefix })
  return Promise.all([
    connect('library', 'library', { name: 'client' }),
    connect('HTTP', 'http', { address }),
    connect('WebSocket', 'library', { name: 'client', prefix }),
    connect('command', 'command', {}, { inFlight: 1, calls: 1 }),
    connect('MCP', 'mcp', { execArgv: flags('mcp') }),
    connect('A2A', 'a2a', { address }),
    pairOf(lab, 'relayed', LIBRARY)
  ])
}

export const ways = {
  cases: Object.keys(groups),

  async measure(lab, { seconds, rounds, ...options }) {
    const pairs = await startAll(lab, options)
    // The rounds are too short to warm a process up.
    for (const { client, operations, load } of pairs)
      await client.ask('drive', { ...smallLoad, ...load, operation: operations[0], seconds: 2 * seconds })
    const results = {}
    for (const name of options.cases) {
      console.error(`  ${name}`)
      const { rows, columns } = groups[name]
      const cells = pairs
        .filter(({ system }) => columns?.includes(system) ?? true)
        .flatMap((pair) =>
          rows.map(({ label, load }) => ({
            ...pair,
            system: `${pair.system} ${label}`,
            load: { ...load, ...pair.load }
          }))
        )
      // All cells in each round, so that the first has warmed all the code that they share.
      const measured = await interleave(
        cells,
        {},
        { seconds: seconds * SHARE, rounds: Math.ceil(rounds / 3), warmUps: 1 }
      )
      for (const { label } of rows)
        results[label] = Object.fromEntries(pairs.map(({ system }) => [system, measured[`${system} ${label}`]]))
    }
    await checkWasRelayed(pairs.at(-1))
    return results
  },

  render(results) {
    const rows = Object.entries(results)
    const cell = (result) => result && (result.error ? 'FAILED' : figure(result.perSecond))
    return `${table(
      ['per s', ...Object.keys(rows[0][1])],
      rows.map(([label, cells]) => [label, ...Object.values(cells).map(cell)])
    )}

Rates count each note, event or chunk. WebSocket is the provider's interface, and the rest are the caller's.
The command runs one process at a time, and \`callAll\` has one agent to ask.`
  }
}
