/** The work of a call with a small catalog and with a large one, on simulated nodes, where no socket hides it. */
import { limits } from '../../dist/src/protocol/limits.js'
import { median, report } from './report.js'
import { simulate } from './simulated.js'

const SMALL = 10
const ROUNDS = 21
const CALLS_A_ROUND = 5000
/** Rounds with one and the same catalog differ by about this much. */
const NOISE = 1.1

async function teamWith(count, providers) {
  const net = await simulate()
  const caller = await net.add('caller')
  for (let provider = 0; provider < providers; provider++) {
    await net.add(`provider-${provider}`, (node) => {
      for (let index = provider; index < count; index += providers) node.provide(`skill.${index}`, (input) => input)
    })
  }
  await net.converged()
  // Until they have been advertised, that would be timed too.
  await net.sleep(600_000)
  /** Microseconds for each call, of `SMALL` names unless `nameOf` gives others. */
  async function time(calls, nameOf = (index) => index % SMALL) {
    const startedAt = performance.now()
    for (let index = 0; index < calls; index++) await caller.call(`skill.${nameOf(index)}`, index)
    return (1000 * (performance.now() - startedAt)) / calls
  }
  return { net, time, rounds: [] }
}

export async function capabilities({ capabilities: count }) {
  const providers = Math.max(SMALL, Math.ceil(count / limits.capabilitiesPerNode))
  const teams = [await teamWith(SMALL, providers), await teamWith(count, providers)]
  for (let round = 0; round < ROUNDS; round++) {
    for (const team of teams) team.rounds.push(await team.time(CALLS_A_ROUND))
  }
  const [small, large] = teams.map(({ rounds }) => median(rounds))
  const measured = `${large.toFixed(1)} µs, against ${small.toFixed(1)} µs among ${SMALL}`
  report(`a call among ${count} capabilities`, measured, 'no slower', large <= NOISE * small)
  report('the first call of each name', `${(await teams[1].time(count, (index) => index)).toFixed(1)} µs`)
  for (const { net } of teams) await net.close()
}
