/** A sender or a provider of the chaos run. It ends with its parent. */
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createNode } from 'agent-reach'
import { note } from './records.js'

const IN_FLIGHT = 16
const MOST_WORK_MS = 300
/** A task that has not ended this long after the last kill counts as lost. */
const PATIENCE_MS = 60_000

process.on('disconnect', () => process.exit())
const [folder, name] = process.argv.slice(2)
const [role] = name.split('-')
const node = await createNode({ name: role, home: join(folder, 'home'), dir: join(folder, name) })
let isFinishing = false

function provide(capability) {
  node.provide(capability, { idempotent: capability === 'idempotent', concurrency: 4 }, async (token, ctx) => {
    note(folder, 'runs', { token, capability })
    await ctx.progress('begun')
    await sleep(Math.random() * MOST_WORK_MS)
    return token
  })
}

async function keepSending(lane) {
  while (!isFinishing) {
    const token = randomUUID()
    const options = [{}, {}, { key: token }, { delayMs: 50 }, { affinity: `lane ${lane % 2}` }][lane % 5]
    const task = await node.send(Math.random() < 0.75 ? 'once' : 'idempotent', token, options)
    note(folder, 'sent', { id: task.id, token })
    // Waiting for this puts the task in a provider's inbox. A task whose provider is down does not stop the load.
    const ended = task.accepted().then(() => task.result())
    await Promise.race([ended.catch(() => {}), sleep(2000)])
  }
}

async function endings() {
  const impatience = sleep(PATIENCE_MS)
  const all = []
  for (let page; (page = await node.tasks({ after: all.at(-1)?.id, limit: 1000 })).length > 0;) {
    for (const { id } of page) {
      const task = node.task(id)
      await Promise.race([task.result().catch(() => {}), impatience])
      const { state, error } = await task.status()
      const ending = { id, state, outcome: error?.outcome }
      if (state === 'done') ending.value = await task.result()
      if (state === 'dead') ending.value = (await node.deadLetters.inspect(id)).input
      all.push(ending)
    }
  }
  return all
}

if (role === 'provider') {
  provide('once')
  provide('idempotent')
  process.send('up')
} else {
  const sending = Promise.all(Array.from({ length: IN_FLIGHT }, (_, lane) => keepSending(lane)))
  process.send('up')
  await once(process, 'message')
  isFinishing = true
  await sending
  process.send(await endings())
}
