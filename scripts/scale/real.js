/** The cases on real nodes. */
import { setTimeout as sleep } from 'node:timers/promises'
import { Fleet } from './fleet.js'
import { kilobytes, LEVEL, mean, megabytes, report, reportTimes, seconds } from './report.js'

const LOAD = { perSecond: 200, durationMs: 25_000 }
const SPLIT_AFTER_MS = 5000
const PROVIDERS_A_SIDE = 3

async function watchIdle(fleet, durationMs) {
  const before = await fleet.totals()
  await sleep(durationMs)
  const after = await fleet.totals()
  const nodeMs = fleet.members.length * (after.at - before.at)
  const core = (100 * (after.cpuMs - before.cpuMs)) / nodeMs
  const bytes = (1000 * (after.bytes - before.bytes)) / nodeMs
  const connections = mean(after.connections)
  const what = `idle node among ${fleet.members.length}`
  report(`${what}: CPU`, `${core.toFixed(2)}% of a core`, 'under 1%', core < 1)
  report(`${what}: sent and received`, `${kilobytes(bytes)}/s`, 'under 2 KB/s', bytes < 2000)
  report(`${what}: connections`, `${connections.toFixed(1)}; the most ${Math.max(...after.connections)}`)
  return { connections, departures: after.departures - before.departures, rss: after.rss }
}

export const fleetCases = {
  async converge(fleet, { nodes }) {
    const startedAt = Date.now()
    await fleet.growTo(nodes)
    const upMs = Date.now() - startedAt
    const settledMs = await fleet.settleSince(startedAt)
    const measured = `${seconds(settledMs)} after the first began; all up after ${seconds(upMs)}`
    report(`${nodes} real nodes converge`, measured, 'all converge', settledMs < Infinity)
  },

  async departures(fleet, { watch }) {
    const { departures, rss } = await watchIdle(fleet, watch * 1000)
    report(`false departures in ${watch} idle seconds`, departures, 'none', departures === 0)
    report('memory of the processes, for each node', megabytes(rss / fleet.members.length))
  },

  async capability(fleet, { trials }) {
    const times = []
    for (let trial = 1; trial <= trials; trial++) {
      const [name, startedAt] = [`news.${trial}.capability`, Date.now()]
      await fleet.provide(fleet.members.at(-trial % fleet.members.length), name)
      times.push(await fleet.agreeSince(startedAt, name))
      await sleep(2000)
    }
    reportTimes('a new capability is known to all', times, 3000)
  },

  async kill(fleet, { nodes, trials }) {
    async function lose(how) {
      const [victim, startedAt] = [fleet.members.at(-1), Date.now()]
      await fleet.halt(victim, how)
      const goneMs = await fleet.agreeSince(startedAt)
      await victim.ask('halt', 'crash')
      await fleet.growTo(nodes)
      await fleet.agreeSince(startedAt)
      await sleep(6000)
      return goneMs
    }
    const times = []
    while (times.length < trials) times.push(await lose('crash'))
    reportTimes('a killed node is gone from every find', times, 10_000)
    reportTimes('a frozen node is gone from every find', [await lose('freeze')])
  },

  async heal(fleet, { splits }) {
    for (const length of splits) {
      await fleet.split()
      await sleep(length * 1000)
      const healedAt = Date.now()
      await fleet.heal()
      reportTimes(`a silent split of ${length} s heals to one view`, [await fleet.settleSince(healedAt)], 10_000)
    }
  },

  async load(fleet) {
    const [, caller, ...others] = fleet.members
    const far = others.slice(-PROVIDERS_A_SIDE)
    for (const provider of [...others.slice(0, PROVIDERS_A_SIDE), ...far]) await fleet.provide(provider, 'work')
    await fleet.agreeSince(Date.now())
    const loading = caller.ask('load', 'work', { ...LOAD, farIds: far.map(({ id }) => id) })
    await sleep(SPLIT_AFTER_MS)
    const splitAt = Date.now()
    await fleet.split()
    const { calls, failed, slowestMs, lastFarEndedAt } = await loading
    await fleet.heal()
    report('a silent split under load: failed calls', `${failed} of ${calls}`, 'none', failed === 0)
    reportTimes('a silent split under load: routed round', [lastFarEndedAt - splitAt], 4000)
    reportTimes('a silent split under load: the slowest call', [slowestMs])
    await fleet.settleSince(Date.now())
  }
}

export function idle(options) {
  return Fleet.use(options, async (fleet) => {
    const counts = []
    for (const size of options.sizes.toSorted((a, b) => a - b)) {
      await fleet.growTo(size)
      await fleet.settleSince(Date.now())
      counts.push((await watchIdle(fleet, options.window * 1000)).connections)
    }
    if (counts.length < 2) return
    const measured = counts.map((count) => count.toFixed(1)).join(', ')
    report('connections of a node as the team grows', measured, 'level off', counts.at(-1) <= LEVEL * counts.at(-2))
  })
}
