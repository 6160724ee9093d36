/** A small team whose members are replaced again and again, each by a new node at its address. */
import { MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { LEVEL, report } from './report.js'
import { addMember, catalogOf, discardDisk, diskOf, simulate, timeToConverge, totalOf } from './simulated.js'

const TEAM = 10
const REPLACE_EVERY_MS = 10 * SECOND
const STAGES = 5

export async function replacements({ replacements: total }) {
  const net = await simulate()
  const members = []
  while (members.length < TEAM) members.push(await addMember(net, `first-${members.length}`))
  const [catalogs, keys, dialRates] = [[], [], []]
  const most = (count) => Math.max(...members.map(count))
  const dials = () => totalOf(net, (traffic) => traffic.dials)
  for (let stage = 1, count = 0; stage <= STAGES; stage++) {
    const [dialsBefore, startedAt] = [dials(), net.now]
    for (; count < (total * stage) / STAGES; count++) {
      const index = 1 + Math.floor(net.random.fraction() * (TEAM - 1))
      await members[index].crash()
      discardDisk(members[index])
      members[index] = await addMember(net, `node-${count}`, { addressOf: members[index] })
      await net.sleep(REPLACE_EVERY_MS)
    }
    catalogs.push(most((node) => catalogOf(node).size))
    keys.push(most((node) => diskOf(node).size.keys))
    dialRates.push(Math.round((MINUTE * (dials() - dialsBefore)) / (net.now - startedAt) / TEAM))
  }
  const hasConverged = (await timeToConverge(net)) < Infinity
  const isLevel = (series) => hasConverged && series.at(-1) <= LEVEL * series[0]
  const what = `${total} replacements, by fifths`
  report(`${what}: the largest catalog`, catalogs.join(', '), 'level', isLevel(catalogs))
  report(`${what}: the most keys on a disk`, keys.join(', '), 'level', isLevel(keys))
  report(`${what}: dials of a node a minute`, dialRates.join(', '), 'level', isLevel(dialRates))
  await net.close()
}
