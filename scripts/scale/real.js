/** The cases on real nodes. */
import { randomInt } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { heal } from './heal.js'
import { kilobytes, LEVEL, mean, megabytes, report, reportTimes, reportWork, seconds } from './report.js'

const LOAD = { perSecond: 200, durationMs: 25_000 }
const SPLIT_AFTER_MS = 5000
/** A call to the far side that ends this long after the split cannot have had its answer from there. */
const CAUGHT_AFTER_MS = 1000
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

async function converge(fleet, { nodes }) {
  const { length } = fleet.members
  if (length === nodes) return
  const before = await fleet.totals()
  await fleet.growTo(nodes)
  const upMs = Date.now() - before.at
  const settledMs = await fleet.settleSince(before.at)
  const measured = `${seconds(settledMs)} after the first of ${nodes - length} began; all up after ${seconds(upMs)}`
  report(`${nodes} real nodes converge`, measured, 'all converge', settledMs < Infinity)
  reportWork('the start', before, await fleet.totals())
}

export const fleetCases = {
  /** On the way it measures the idle cost at the smaller sizes, so that one fleet serves them all. */
  async idle(fleet, { nodes, sizes, window }) {
    const counts = []
    for (const size of new Set([...sizes.filter((size) => size < nodes).toSorted((a, b) => a - b), nodes])) {
      await converge(fleet, { nodes: size })
      counts.push((await watchIdle(fleet, window * 1000)).connections)
    }
    if (counts.length < 2) return
    const measured = counts.map((count) => count.toFixed(1)).join(', ')
    report('connections of a node as the team grows', measured, 'level off', counts.at(-1) <= LEVEL * counts.at(-2))
  },

  converge,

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
      // Any but the seed, whose address the newcomers need.
      const [victim, startedAt] = [fleet.members[randomInt(1, fleet.members.length)], Date.now()]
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

  heal,

  async load(fleet) {
    const [, caller, ...others] = fleet.members
    const far = others.slice(-PROVIDERS_A_SIDE)
    for (const provider of [...others.slice(0, PROVIDERS_A_SIDE), ...far]) await fleet.provide(provider, 'work')
    await fleet.agreeSince(Date.now())
    const loading = caller.ask('load', 'work', { ...LOAD, farIds: far.map(({ id }) => id) })
    await sleep(SPLIT_AFTER_MS)
    const splitAt = Date.now()
    await fleet.split()
    const { calls, failed, slowestMs, farEndings } = await loading
    await fleet.heal()
    report('a silent split under load: failed calls', `${failed} of ${calls}`, 'none', failed === 0)
    const caught = farEndings.filter((at) => at > splitAt + CAUGHT_AFTER_MS)
    report('a silent split under load: calls sent into it', caught.length, 'some', caught.length > 0)
    reportTimes('a silent split under load: routed round', [Math.max(splitAt, ...caught) - splitAt], 4000)
    reportTimes('a silent split under load: the slowest call', [slowestMs])
    await fleet.settleSince(Date.now())
  }
}
