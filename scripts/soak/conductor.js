/** Starts the nodes, injects the faults and takes the samples. `main.js` runs it in namespaces of its own. */
import { cpus } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createInvite, createTeam } from 'agent-reach/admin'
import { MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { createDice } from '../../dist/src/testing/dice.js'
import { Views } from '../../dist/src/testing/views.js'
import { note } from '../chaos/records.js'
import { megabytes, median, seconds, sum } from '../scale/report.js'
import { machineMs, openJournal, readHistory } from './journal.js'
import { Member } from './member.js'
import { addHost, cutOff, heal, startRouter } from './router.js'

/** In turn. `spared` nodes are never killed, frozen or parted from each other. `frozen` ones are never killed. */
const FATES = ['spared', 'killed', 'frozen', 'killed', 'spared', 'killed', 'frozen', 'killed', 'frozen', 'killed']
/** Either side of the times after which a peer counts as silent, as lost, and as gone. */
const FAULT_SECONDS = [1, 2, 5, 8, 15, 20, 30, 45, 100]
const PATIENCE_MS = 2 * MINUTE
const SEEDS = 2
const SEED_PORT = 4001

const run = { ...JSON.parse(process.argv[2]), origin: machineMs() }
const recorder = openJournal(run)
const { pick, between, fraction } = createDice(run.seed)
const home = join(run.folder, 'home')

startRouter()
const hosts = Array.from({ length: run.processes }, (_, index) => addHost(index))
await createTeam('soak', { home, bootstrap: hosts.slice(0, SEEDS).map(({ ip }) => `${ip}:${SEED_PORT}`) })
const members = []
for (const [index, host] of hosts.entries()) {
  const fate = FATES[index % FATES.length]
  const name = `${fate}-${index}`
  const plan = {
    name,
    fate,
    agent: `agent-${index % 4}`,
    ip: host.ip,
    // The others come back at a new port.
    listen: `${host.ip}:${index < SEEDS ? SEED_PORT : 0}`,
    dir: join(run.folder, 'nodes', name),
    keepsRecords: index % 3 !== 1,
    isSabotaged: run.sabotage && index === 0
  }
  members.push(new Member(plan, { run, recorder, host, invite: await createInvite(plan.agent, { home }) }))
}

const views = new Views(recorder, new Map(members.map((member) => [member.name, member])), { shows: () => true })
const askAll = (command) => Promise.all(members.map((member) => member.ask(command)))
const withFate = (...fates) => members.filter(({ fate }) => fates.includes(fate))
const some = (choices, most) => [...new Set(Array.from({ length: Math.ceil(fraction() * most) }, () => pick(choices)))]
const namesOf = (group) => group.map(({ name }) => name)

async function poll(isDone) {
  for (const end = recorder.now + PATIENCE_MS; !(await isDone()) && recorder.now < end;) await sleep(500)
}

async function settle() {
  const settling = { startedAt: recorder.now }
  await poll(async () => !(settling.difference = await views.difference()))
  recorder.history.settlings.push({ ...settling, endedAt: recorder.now })
  return settling.difference ?? `views agreed after ${seconds(recorder.now - settling.startedAt)}`
}

const faults = {
  async kill(victims, forMs) {
    await Promise.all(victims.map((victim) => victim.kill()))
    await sleep(forMs)
    await Promise.all(victims.map((victim) => victim.start().then(() => victim.ask('work'))))
  },
  async freeze(victims, forMs) {
    for (const victim of victims) victim.freeze()
    await sleep(forMs)
    for (const victim of victims) victim.thaw()
  },
  async partition(victims, forMs) {
    const groups = [victims, members.filter((member) => !victims.includes(member))].map(namesOf)
    recorder.fault({ kind: 'partition', text: `partition ${groups[0].join(', ')}`, nodes: [], groups })
    cutOff(victims.map(({ ip }) => ip))
    await sleep(forMs)
    heal()
    recorder.fault({ kind: 'heal', text: 'heal', nodes: [] })
  }
}

async function injectFault(kind, leftMs) {
  const exposed = kind === 'kill' ? withFate('killed') : withFate('killed', 'frozen')
  const victims = some(exposed, kind === 'partition' ? members.length / 2 : 3)
  const forMs = Math.min(pick(FAULT_SECONDS) * SECOND, leftMs)
  // So that the fault finds work at every stage.
  await Promise.all(victims.flatMap((victim) => [victim.ask('burst'), pick(members).ask('burst', victim.id)]))
  await sleep(between(0, pick([10, 300])))
  await faults[kind](victims, forMs)
  const settled = await settle()
  for (const victim of victims) {
    const other = pick(members.filter((member) => !victims.includes(member)))
    await Promise.all([victim.ask('greet', other.name), other.ask('greet', victim.name)])
  }
  console.log(`         ${kind} for ${seconds(forMs)}: ${namesOf(victims).join(', ')}; ${settled}`)
}

async function keepInjecting(endsAt) {
  const kinds = ['kill', 'partition', 'kill', 'freeze']
  for (let round = 0; ; round++) {
    await sleep(between(15, 35) * SECOND)
    if (recorder.now >= endsAt) return
    await injectFault(kinds[round % kinds.length], endsAt - recorder.now)
  }
}

async function takeSamples() {
  const samples = []
  for (const member of members) {
    if (member.state !== 'running') continue
    const sample = await Promise.race([member.sample(), sleep(5 * SECOND)])
    if (sample) note(run.folder, 'samples', samples[samples.push(sample) - 1])
  }
  const middle = (field) => median(samples.map((sample) => sample[field]))
  console.log(
    `${(recorder.now / MINUTE).toFixed(1).padStart(4)} min ${samples.length} running; the median has ` +
      `RSS ${megabytes(middle('rss'))}, heap ${megabytes(middle('heapUsed'))}, ${middle('fds')} fds, ` +
      `disk ${megabytes(middle('diskBytes'))}; ${sum(samples.map((sample) => sample.unfinishedTasks))} tasks open`
  )
}

async function keepSampling(startedAt, endsAt) {
  const everyMs = Math.min(MINUTE, (endsAt - startedAt) / 15)
  for (let dueAt = startedAt; dueAt <= endsAt; dueAt += everyMs) {
    await sleep(Math.max(0, dueAt - recorder.now))
    await takeSamples()
  }
}

async function finish() {
  await askAll('rest')
  await poll(async () => sum(await askAll('underWay')) === 0)
  await poll(async () => (await askAll('sample')).every(({ unfinishedTasks }) => unfinishedTasks === 0))
  console.log(`At rest, ${await settle()}.`)
  const stored = readHistory(run.folder).tasks.filter(({ isStored }) => isStored)
  for (const member of members) {
    const own = stored.filter(({ node }) => node === member.name)
    await member.ask(
      'audit',
      own.map(({ id }) => id)
    )
  }
  await askAll('close')
}

for (const member of members) await member.start()
console.log(`${members.length} processes have started, and ${await settle()}.`)
const startedAt = recorder.now
const endsAt = startedAt + run.minutes * MINUTE
setTimeout(
  () => {
    throw new Error('The run did not end in time: some node has stopped answering.')
  },
  endsAt - startedAt + 6 * PATIENCE_MS
)
await askAll('work')
await Promise.all([keepInjecting(endsAt), keepSampling(startedAt, endsAt)])
await finish()
const machine = `${cpus().length} x ${cpus()[0].model}, Node.js ${process.version}`
note(run.folder, 'run', { ...run, startedAt, endsAt, machine, members: members.map(({ plan }) => plan) })
process.exit(0)
