import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { mean, median, sampleStandardDeviation, sum } from 'simple-statistics'
import { PROGRAM } from '../harness/lab.js'
import { smallLoad } from './echo.js'
import { atMost, figure, table, verdict } from './format.js'

const NODES = 50
const AGENTS = 8
const WITHOUT_SPANS = ['--import', new URL('../harness/without-spans.js', import.meta.url).href]
/** Many short turns, since a machine's speed drifts by more than the difference that is looked for. */
const TURNS = 20
const TURN_SECONDS = 0.1
const WARM_UP_SECONDS = 5
/** Two processes with the same code differ too, for as long as they run. So each fresh start is one sample. */
const FRESH_STARTS = 6

const cpuMsOf = async ({ client, server }) => sum(await Promise.all([client.ask('cpuMs'), server.ask('cpuMs')]))

/** Totals over the turns, since their median would leave out the collector's pauses. */
async function compareFreshPairs(lab, start) {
  const pairWith = (isOn) =>
    lab.pair('reach', {
      execArgv: () => (isOn ? [] : WITHOUT_SPANS),
      settings: () => ({ options: { tracing: isOn, home: join(lab.dir, `home-${start}-${isOn}`) } })
    })
  const pairs = await Promise.all([pairWith(true), pairWith(false)])
  const drive = ({ client }, seconds) => client.ask('drive', { ...smallLoad, seconds })
  await Promise.all(pairs.map((pair) => drive(pair, WARM_UP_SECONDS)))
  const sides = await Promise.all(pairs.map(async (pair) => ({ pair, cpuBefore: await cpuMsOf(pair), turns: [] })))
  for (let turn = 0; turn < TURNS; turn++) {
    for (const { pair, turns } of (start + turn) % 2 ? sides : sides.toReversed())
      turns.push(await drive(pair, TURN_SECONDS))
  }
  const [on, off] = await Promise.all(
    sides.map(async ({ pair, cpuBefore, turns }) => {
      const calls = sum(turns.map((turn) => turn.calls))
      const seconds = sum(turns.map((turn) => turn.calls / turn.perSecond))
      return { perSecond: calls / seconds, perCpuSecond: (1000 * calls) / ((await cpuMsOf(pair)) - cpuBefore) }
    })
  )
  await Promise.all(pairs.flatMap(({ client, server }) => [client.stop(), server.stop()]))
  return { on, off }
}

function costIn(starts, rate) {
  const costs = starts.map(({ on, off }) => 100 * (1 - on[rate] / off[rate]))
  return { percent: mean(costs), standardError: sampleStandardDeviation(costs) / Math.sqrt(costs.length) }
}

export const tracing = {
  async measure(lab) {
    const starts = []
    for (let start = 0; start < FRESH_STARTS; start++) starts.push(await compareFreshPairs(lab, start))
    const [cost, cpuCost] = [costIn(starts, 'perSecond'), costIn(starts, 'perCpuSecond')]
    return { starts, cost, cpuCost, must: { text: 'under 10%', met: cost.percent < 10 } }
  },

  render({ starts, cost, cpuCost, must }) {
    const row = (what, rate, { percent, standardError }, target) => [
      what,
      ...['on', 'off'].map((side) => figure(mean(starts.map((start) => start[side][rate])))),
      `${percent.toFixed(1)}% ± ${standardError.toFixed(1)}`,
      target
    ]
    return table(
      ['tracing and metrics, 256 B x 64', 'by default', 'with no spans', 'cost ± standard error', 'must reach'],
      [
        row('calls a second', 'perSecond', cost, verdict(must)),
        row('calls a second of CPU time', 'perCpuSecond', cpuCost)
      ]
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
