/** Kills real senders and providers under load, and judges the tasks by records that are kept outside the nodes. */
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Command } from 'commander'
import { createTeam } from 'agent-reach/admin'
import { tally } from './chaos/records.js'
import { from } from './whole-number.js'

/** How long the load runs between one node's return and the next kill. */
const MOST_CALM_MS = 1000

const { kills } = new Command('npm run chaos --')
  .option('--kills <count>', 'how many times to SIGKILL a node', from(1), 200)
  .parse()
  .opts()

const folder = mkdtempSync(join(tmpdir(), 'reach-chaos-'))
const children = new Map()

/** Resolves with the child's next message. */
async function heardFrom(name) {
  const { child, exited } = children.get(name)
  const [message] = await Promise.race([once(child, 'message'), exited.then(() => [])])
  if (message === undefined) throw new Error(`${name} ended by itself. Its records are in ${folder}.`)
  return message
}

function start(name) {
  const env = { ...process.env, REACH_INVITE: undefined }
  const child = fork(new URL('chaos/agent.js', import.meta.url), [folder, name], { env })
  children.set(name, { child, exited: once(child, 'exit') })
  return heardFrom(name)
}

function kill(name) {
  const { child, exited } = children.get(name)
  child.kill('SIGKILL')
  return exited
}

const senders = ['sender-1', 'sender-2']
const providers = ['provider-1', 'provider-2']
let killsMade = 0

async function keepKilling(names) {
  while (killsMade < kills) {
    if (++killsMade % 20 === 0) console.error(`${killsMade} of ${kills} kills`)
    await sleep(Math.random() * MOST_CALM_MS)
    const victim = names[Math.floor(Math.random() * names.length)]
    await kill(victim)
    await start(victim)
  }
}

const startedAt = performance.now()
try {
  await createTeam('chaos', { home: join(folder, 'home') })
  await Promise.all([...senders, ...providers].map(start))
  await Promise.all([senders, providers].map(keepKilling))
  const endings = await Promise.all(senders.map((name) => (children.get(name).child.send('finish'), heardFrom(name))))
  const { faults, ...counts } = tally(folder, endings.flat())
  const seconds = Math.round((performance.now() - startedAt) / 1000)
  for (const [label, count] of Object.entries({ kills, seconds, ...counts, ...faults }))
    console.log(label.padEnd(28), count)
  process.exitCode = Object.values(faults).some(Boolean) || counts.finished === 0 ? 1 : 0
} finally {
  await Promise.all([...children.keys()].map(kill))
}
if (process.exitCode) console.error(`The records and data folders are in ${folder}.`)
else rmSync(folder, { recursive: true })
