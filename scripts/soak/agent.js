/** One process of the soak: a node as a user would make it, with the test network's witness round it. */
import { createNode } from 'agent-reach'
import { MENDING_MS } from '../../dist/src/testing/checker/limits.js'
import { createDice } from '../../dist/src/testing/dice.js'
import { Process } from '../../dist/src/testing/process.js'
import { openJournal } from './journal.js'
import { sabotage } from './sabotage.js'
import { warmUp, offer, workload } from './work.js'

const BURST = 8

const { run, member, life } = JSON.parse(process.argv[2])
const { name, agent, dir, listen, fate } = member
const recorder = openJournal(run)
const dice = createDice(`${run.seed} ${name} ${life}`)

const made = await createNode({ dir, listen })
const bare = member.isSabotaged ? sabotage(made) : made
if (fate !== 'killed') await warmUp(bare, member)
const watched = new Process({}, recorder, { node: name, agent })
bare.observe((event) => {
  watched.witness.observe(event)
  // The witness was made for short runs, and would keep these for good.
  if (event.type === 'call.ended') recorder.callsById.delete(event.call)
  if (event.type === 'task.ended') watched.witness.tasks.keysByTask.delete(event.task)
})
const node = watched.attach(bare)
offer(node, member)

const begin = workload(node, member, dice, () => recorder.now)
const underWay = new Set()
let timer

function step(to) {
  const work = begin(to).finally(() => underWay.delete(work))
  underWay.add(work)
}

const commands = {
  hello: () => ({ id: bare.id, provided: [...watched.provided] }),
  work() {
    timer = setTimeout(() => (step(), commands.work()), dice.between(0, (2000 * run.processes) / run.rate))
  },
  burst(to) {
    for (let count = 0; count < BURST; count++) step(to)
  },
  rest: () => clearTimeout(timer),
  underWay: () => underWay.size,
  find: () => bare.find(),
  /** The history has the outcome. A dial that began during a partition may still have to time out. */
  greet: (other) => node.call(`only.${other}`, {}, { waitForProvider: MENDING_MS }).catch(() => {}),
  async sample() {
    const { storedBytes, unfinishedTasks, openCalls } = await bare.metrics()
    globalThis.gc()
    const { rss, heapUsed, external } = process.memoryUsage()
    const { user, system } = process.cpuUsage()
    const handles = process.getActiveResourcesInfo().length
    return { rss, heapUsed, external, handles, cpuMs: (user + system) / 1000, storedBytes, unfinishedTasks, openCalls }
  },
  async audit(ids) {
    for (const id of ids) await watched.witness.tasks.audit(bare.task(id))
  },
  close: () => bare.close()
}

process.on('message', async ({ id, command, argument }) =>
  process.send({ id, value: await commands[command](argument) })
)
process.send({ id: 'ready' })
