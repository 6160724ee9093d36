/** Whether memory, handles and disk level off. */
import { join } from 'node:path'
import { MINUTE } from '../../dist/src/protocol/limits.js'
import { openLevelStore } from '../../dist/src/store/level-store.js'
import { read } from '../chaos/records.js'
import { kilobytes, LEVEL, median, megabytes, report, sum } from '../scale/report.js'

/** What a node may hold in the run's last fifth, as a multiple of what it held in the middle fifth. */
const GAUGES = [
  ['Heap and buffers after GC', ({ heapUsed, external }) => heapUsed + external, megabytes, 1.05],
  ['RSS', ({ rss }) => rss, megabytes, 1.1],
  ['File descriptors', ({ fds }) => fds, String, LEVEL],
  ['Timers and other handles', ({ handles }) => handles, String, LEVEL]
]
/** Dead records stay in LevelDB's log of 3 MiB, then in four tables of that size, then in a level of 10 MiB. */
const UNCOMPACTED_BYTES = 28e6
const BYTES_PER_KEPT_WORK = 2000
const FIXED_BYTES = 10_000
/** The results and spans of the warm-up's tasks, as a node that does nothing else stores them. */
const WARM_UP_BYTES = 2_200_000
/** They stand for work under way. */
const PASSING_RECORDS = ['queue', 'delayed', 'inbox', 'child']

const worstBy = (items, score) => items.toSorted((a, b) => score(b) - score(a))[0]

function judgeGauges(run, survivors) {
  const fifth = ({ at }) => Math.min(4, Math.floor((5 * (at - run.startedAt)) / (run.endsAt - run.startedAt)))
  for (const [what, valueOf, show, most] of GAUGES) {
    const trends = survivors.map(({ name, samples }) => {
      const [middle, last] = [2, 4].map((part) => median(samples.filter((one) => fifth(one) === part).map(valueOf)))
      return { name, middle, last }
    })
    const typical = ['middle', 'last'].map((part) => show(median(trends.map((trend) => trend[part])))).join(' to ')
    const { name, middle, last } = worstBy(trends, (trend) => trend.last / trend.middle)
    const isLevel = trends.every((trend) => trend.last <= most * trend.middle)
    report(what, `median ${typical}; at worst ${show(middle)} to ${show(last)}, ${name}`, `${most} times`, isLevel)
  }
}

/** A connection is known by its two ports, so one that was dialled again counts as another. */
function judgeConnections(run, survivors) {
  const lasting = survivors.flatMap(({ samples }) =>
    samples[1].connections.filter((connection) => samples.at(-1).connections.includes(connection))
  )
  const count = new Set(lasting.map((ends) => ends.split(' ').sort().join())).size
  report('Connections open from the second sample to the last', count, 'some', count > 0)
  const cpuMs = sum(survivors.map(({ samples }) => samples.at(-1).cpuMs - samples[0].cpuMs)) / survivors.length
  report('CPU of a node that is never killed', `${((100 * cpuMs) / (run.minutes * MINUTE)).toFixed(2)}% of a core`)
}

async function recordsOf(folder, { name }) {
  const store = await openLevelStore(join(folder, 'nodes', name, 'store'))
  const entries = await store.range({ from: '', before: '\uffff' })
  await store.close()
  const records = entries.map(([key, value]) => {
    const [, kind, id] = key.split('/')
    return { kind, id, bytes: key.length + value.length }
  })
  // A dead letter keeps its input, of whatever size.
  const dead = new Set(records.filter(({ kind }) => kind === 'dead').map(({ id }) => id))
  return records.filter(({ kind, id }) => kind !== 'task' || !dead.has(id))
}

/** Keys, tasks and the traces of failures are kept for a day or more. So disk is judged by how many a node has had. */
async function judgeDisks(folder, nodes, { calls, tasks, runs }) {
  const troubled = new Set(calls.filter(({ end, sends }) => !end?.ok || sends.length > 1).map(({ id }) => id))
  const isKept = ({ capability, id, call = id }) => capability.startsWith('kept.') || troubled.has(call)
  const keptWork = [...calls, ...tasks, ...runs].filter(isKept)
  const disks = []
  for (const node of nodes) {
    const records = await recordsOf(folder, node)
    const kept = keptWork.filter((work) => work.node === node.name).length
    const liveBytes = sum(records.map(({ bytes }) => bytes))
    disks.push({
      ...node,
      liveBytes,
      kept,
      bytesEach:
        Math.max(0, liveBytes - FIXED_BYTES - (node.keepsRecords && node.fate !== 'killed' ? WARM_UP_BYTES : 0)) /
        Math.max(1, kept),
      spareBytes: Math.max(...node.samples.map(({ diskBytes }) => diskBytes)) - liveBytes,
      passing: records.filter(({ kind }) => PASSING_RECORDS.includes(kind)).length
    })
  }
  for (const keeps of [false, true]) {
    const group = disks.filter(({ keepsRecords }) => keepsRecords === keeps)
    const { name, liveBytes, kept, bytesEach } = worstBy(group, (disk) => disk.bytesEach)
    report(
      `Records of a node ${keeps ? 'with' : 'without'} keys and tasks, at worst`,
      `${kilobytes(liveBytes)} for ${kept} keys, tasks and failures, ${name}`,
      `${FIXED_BYTES / 1000} KB, and ${BYTES_PER_KEPT_WORK / 1000} KB each`,
      bytesEach <= BYTES_PER_KEPT_WORK
    )
  }
  const passing = sum(disks.map((disk) => disk.passing))
  report('Records of work under way, at rest', passing, 0, passing === 0)
  const { name, spareBytes } = worstBy(disks, (disk) => disk.spareBytes)
  const isCompact = spareBytes <= UNCOMPACTED_BYTES
  report(
    'A folder at its largest, less its records',
    `${megabytes(spareBytes)}, ${name}`,
    megabytes(UNCOMPACTED_BYTES),
    isCompact
  )
}

export async function judgeResources(folder, run, history) {
  const samples = read(folder, 'samples')
  const nodes = run.members.map((member) => ({
    ...member,
    samples: samples.filter(({ node }) => node === member.name)
  }))
  const survivors = nodes.filter(({ fate }) => fate !== 'killed')
  judgeGauges(run, survivors)
  judgeConnections(run, survivors)
  await judgeDisks(folder, nodes, history)
}
