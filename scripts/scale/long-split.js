/** A partition that outlasts every lease, which only virtual time can afford. */
import { HOUR } from '../../dist/src/protocol/limits.js'
import { reportTimes } from './report.js'
import { addMember, simulate, timeToConverge } from './simulated.js'

const TEAM = 20

export async function longSplit({ hours }) {
  const net = await simulate()
  while (net.nodes.length < TEAM) await addMember(net, `node-${net.nodes.length}`)
  await net.converged()
  net.partition([net.nodes.slice(TEAM / 2)])
  await net.sleep(hours * HOUR)
  net.heal()
  reportTimes(
    `a split of ${TEAM} simulated nodes for ${hours} h heals to one view`,
    [await timeToConverge(net)],
    10_000
  )
  await net.close()
}
