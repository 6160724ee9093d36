import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { median } from 'simple-statistics'
import { smallLoad } from './echo.js'
import { atMost, figure, table, verdict } from './format.js'

const PROGRAM = join(import.meta.dirname, '../../../dist/node/main.js')
const NODES = 50
const AGENTS = 8
/** Many short turns, since a machine's speed drifts by more than the difference that is looked for. */
const TURNS = 6
const TURN_SECONDS = 0.3
/** Two processes with the same code differ too, for as long as they run. */
const FRESH_STARTS = 5

export const tracing = {
  async measure(lab) {
    const pairWith = (isOn) =>
      lab.pair('reach', { settings: () => ({ options: { tracing: isOn, home: join(lab.dir, `home-${isOn}`) } }) })
    const rateOf = async ({ client }, seconds) => (await client.ask('drive', { ...smallLoad, seconds })).perSecond
    const turns = []
    for (let start = 0; start < FRESH_STARTS; start++) {
      const [on, off] = await Promise.all([pairWith(true), pairWith(false)])
      await Promise.all([on, off].map((pair) => rateOf(pair, 2)))
      for (let turn = 0; turn < TURNS; turn++) {
        const rates = new Map()
        for (const pair of turn % 2 ? [on, off] : [off, on]) rates.set(pair, await rateOf(pair, TURN_SECONDS))
        turns.push({ on: rates.get(on), off: rates.get(off) })
      }
      await Promise.all([on, off].flatMap(({ client, server }) => [client.stop(), server.stop()]))
    }
    const costPercent = 100 * (1 - median(turns.map((turn) => turn.on / turn.off)))
    return { turns, costPercent, must: { text: 'under 10%', met: costPercent < 10 } }
  },

  render({ turns, costPercent, must }) {
    const rate = (side) => figure(median(turns.map((turn) => turn[side])))
    return table(
      ['256 B x 64', 'by default, per s', 'with `tracing: false`', 'cost', 'must reach'],
      [['tracing and metrics', rate('on'), rate('off'), `${figure(costPercent)}%`, verdict(must)]]
    )
  }
}

/** From the start of the command's process to its output. */
async function timeCommand(lab, ...args) {
  const startedAt = performance.now()
  const running = promisify(execFile)(process.execPath, [PROGRAM, ...args, '--json'], { env: lab.env })
  let shownAt
  running.child.stdout.once('data', () => (shownAt = performance.now()))
  const { stdout } = await running
  return { ms: shownAt - startedAt, stdout }
}

async function timeTrace(lab, traceId) {
  const { ms, stdout } = await timeCommand(lab, 'trace', traceId)
  const { spans, asked, unasked } = JSON.parse(stdout)
  const agents = new Set(spans.map(({ node }) => node.agent)).size
  if (agents !== AGENTS || unasked.length > 0)
    throw new Error(`The trace has ${agents} agents, and lacks ${unasked.length}.`)
  return { ms, asked }
}

export const trace = {
  async measure(lab, { rounds }) {
    const crowds = []
    for (const parity of [0, 1]) {
      const crowd = await lab.agent('reach', [], 'crowd.js')
      await crowd.ask('serve', { numbers: Array.from({ length: NODES / 2 }, (_, at) => 2 * at + parity) })
      crowds.push(crowd)
    }
    for (const crowd of crowds) while ((await crowd.ask('inspect', { what: 'known' })) < NODES) await sleep(100)
    const chain = (traceId) => crowds[0].ask('inspect', { what: 'chain', last: AGENTS - 1, traceId })
    const [own, foreign, joining] = [[], [], []]
    for (let round = 0; round < rounds; round++) {
      joining.push({ ms: (await timeCommand(lab, 'peers')).ms })
      own.push(await timeTrace(lab, await chain()))
      foreign.push(await timeTrace(lab, await chain(randomBytes(16).toString('hex'))))
    }
    return { own, foreign, joining, must: atMost(median(own.map(({ ms }) => ms)), 1000, 'ms') }
  },

  render({ own, foreign, joining, must }) {
    const row = (what, samples, target) => {
      const times = samples.map(({ ms }) => ms)
      return [what, samples.at(-1).asked, `${figure(median(times))} ms`, `${figure(Math.max(...times))} ms`, target]
    }
    return table(
      [`\`reach trace\`, ${AGENTS} agents among ${NODES}`, 'nodes asked', 'median', 'slowest', 'must reach'],
      [
        row('a trace that began in the team', own, verdict(must)),
        row('one whose id came from outside', foreign),
        row('starting and joining alone, as in `reach peers`', joining)
      ]
    )
  }
}
