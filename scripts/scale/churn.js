/** Thousands of simulated nodes that come and go, and from their costs those of a larger team. */
import { LEASE_MS } from '../../dist/src/discovery/catalog.js'
import { MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { rememberingCredentials } from '../../dist/src/trust/credentials.js'
import { openRecord } from '../../dist/src/trust/signed-records.js'
import { kilobytes, mean, megabytes, report, seconds, sum } from './report.js'
import {
  addMember,
  catalogOf,
  discardDisk,
  diskOf,
  memoryInUse,
  simulate,
  timeToConverge,
  totalOf
} from './simulated.js'

const PROJECTED_NODES = 10_000
const CHURN_A_MINUTE = 0.01
const RENEWING_NODES = 50
/** A team is built in waves of this many at once. */
const WAVE = 100
const WINDOW_MS = 20 * SECOND
/** A node renews its manifest after a third of its lease, less up to a quarter of that. */
const RENEWAL_MS = (LEASE_MS / 3) * (7 / 8)

/** Simulated nodes share the manifests and credentials that they have opened. A real one holds its own, so weigh a set. */
function weighRecords(node) {
  const before = memoryInUse()
  const open = rememberingCredentials()
  const records = Array.from(catalogOf(node).all(), ({ manifest }) => openRecord(manifest.bytes, open))
  const bytes = memoryInUse() - before
  // Used once more, or the collector could have taken them before they were weighed.
  return records.every(({ bytes: record }) => openRecord(record, open)) ? bytes : NaN
}

/** Bytes a second, for each of the `size` nodes that run. */
async function rateDuring(net, size, work) {
  const bytes = () => totalOf(net, ({ sentBytes, receivedBytes }) => sentBytes + receivedBytes)
  const [bytesBefore, startedAt] = [bytes(), net.now]
  await work()
  return (SECOND * (bytes() - bytesBefore)) / (net.now - startedAt) / size
}

/** What one renewal of a manifest costs each node. A third of a lease holds just one for each member. */
async function weighRenewal() {
  const net = await simulate()
  while (net.nodes.length < RENEWING_NODES) await addMember(net, `node-${net.nodes.length}`)
  await net.sleep(WINDOW_MS)
  const idleRate = await rateDuring(net, RENEWING_NODES, () => net.sleep(WINDOW_MS))
  const renewingRate = await rateDuring(net, RENEWING_NODES, () => net.sleep(LEASE_MS / 3))
  await net.close()
  return ((renewingRate - idleRate) * LEASE_MS) / 3 / SECOND / RENEWING_NODES
}

export async function churn({ simulated: size, churn: minutes }) {
  const renewalBytes = await weighRenewal()
  const emptyBytes = memoryInUse()
  const net = await simulate()
  let added = 0
  const join = () => addMember(net, `node-${added++}`)
  const members = [await join()]
  while (members.length < size) {
    members.push(...(await Promise.all(Array.from({ length: Math.min(WAVE, size - members.length) }, join))))
    await net.sleep(SECOND)
    console.error(`${members.length} of ${size} have joined`)
  }
  await net.sleep(WINDOW_MS)
  await net.sleep(WINDOW_MS)

  const idleRate = await rateDuring(net, size, () => net.sleep(WINDOW_MS))
  const replaced = Math.ceil(size * CHURN_A_MINUTE * minutes)
  const churnRate = await rateDuring(net, size, async () => {
    for (let count = 0; count < replaced; count++) {
      await net.sleep((minutes * MINUTE) / replaced)
      const index = 1 + Math.floor(net.random.fraction() * (size - 1))
      await members[index][count % 2 === 0 ? 'stop' : 'crash']()
      discardDisk(members[index])
      members[index] = await join()
    }
  })
  const convergedMs = await timeToConverge(net)
  const disk = sum(net.nodes.map((node) => diskOf(node).size.bytes)) / size
  const memory = (memoryInUse() - emptyBytes) / size - disk + weighRecords(members[0])

  const what = `${size} simulated nodes`
  const lag = `${seconds(convergedMs)} after the last of ${replaced} replacements`
  report(`${what} with churn converge`, lag, 'converge', convergedMs < Infinity)
  report(`${what}: connections of a node`, mean(members.map(({ traffic }) => traffic.connections)).toFixed(1))
  report('traffic of a node for one renewal by any member', kilobytes(renewalBytes))
  for (const [label, nodes] of [
    [what, size],
    [`${PROJECTED_NODES} nodes, projected`, PROJECTED_NODES]
  ]) {
    const parts = [idleRate, (SECOND * renewalBytes * nodes) / RENEWAL_MS, ((churnRate - idleRate) * nodes) / size]
    const [idle, renewals, churning] = parts.map(kilobytes)
    report(`${label}: traffic of a node a second`, `${idle} idle, ${renewals} for renewals, ${churning} for churn`)
    report(
      `${label}: memory and disk of a node`,
      [memory, disk].map((bytes) => megabytes((bytes * nodes) / size)).join(', ')
    )
  }
  await net.close()
}
