/** What each node of the soak provides, and asks of the others. */
import { randomBytes, randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { limits } from '../../dist/src/protocol/limits.js'
import { expected } from '../../dist/src/testing/search/orders.js'

/** A node uses one key for this long, and may come back to it at any later time, across restarts too. */
const KEY_SLOT_MS = 10_000
const LARGE_BYTES = [100_000, 300_000, 2_000_000]
const CALL = { timeoutMs: 30_000 }
/** Each makes two spans. */
const WARM_TASKS = limits.traces.shelved / 2

const loadOf = (size) => new Uint8Array(randomBytes(size))

/** No two runs give the same result, so a second run cannot pass for the first. */
async function perform({ ms = 0, updates = 0, load }, ctx) {
  const run = randomUUID()
  for (let index = 0; index < updates; index++) await ctx.progress({ run, index })
  if (ms > 0) await sleep(ms)
  return { run, load }
}

/** Keys and tasks go to `kept.*`, which only the nodes that keep such records provide. */
export function offer(node, { name, keepsRecords }) {
  const kept = (order, ctx) => perform({ ...order, load: undefined }, ctx)
  node.provide(`only.${name}`, perform)
  node.provide('once', perform)
  node.provide('again', { idempotent: true }, perform)
  node.subscribe('news', { group: 'desk' }, () => {})
  if (!keepsRecords) return void node.subscribe('alert', () => {})
  node.provide('kept.once', kept)
  node.provide('kept.again', { idempotent: true }, kept)
}

/**
 * A node keeps its newest spans, and a buffer that fits the largest value it has encoded. Its store's threads keep the
 * memory that its largest writes took. At a gentle rate these would take most of the run to reach their bounds, and
 * would look like a leak.
 */
export async function warmUp(node, { keepsRecords }) {
  const capability = node.provide('warm', { idempotent: true }, () => {})
  const call = (input) => node.call('warm', input, { to: node.id })
  const task = async (input) => (await node.send('warm', input, { to: node.id })).result()
  const repeat = async (work, count) => {
    for (let made = 0; made < count; made += 100) await Promise.all(Array.from({ length: 100 }, () => work()))
  }
  await call(new Uint8Array(Math.max(...LARGE_BYTES)))
  await repeat(call, limits.traces.recent / 2)
  if (keepsRecords) {
    await repeat(task, WARM_TASKS)
    for (let round = 0; round < 10; round++) for (const size of LARGE_BYTES) await task(loadOf(size))
  }
  capability.withdraw()
}

/** Returns the function that begins one piece of work, at `to` if that is given. */
export function workload(node, { name, keepsRecords }, { pick, chance, between }, now) {
  const order = () => ({
    token: randomUUID(),
    ms: Math.round(between(0, pick([0, 20, 300, 3000]))),
    load: chance(0.01) ? loadOf(pick(LARGE_BYTES)) : undefined
  })
  const plainName = () => pick(['once', 'again'])
  const call = (to) => node.call(plainName(), order(), { ...CALL, to })
  const stream = (to) => node.call(plainName(), { ...order(), updates: 5 }, { ...CALL, to, onProgress() {} })
  const event = async () => node.publish(pick(['news', 'alert']), randomUUID())
  const keyed = () => {
    const slot = Math.floor((chance(0.6) ? now() : between(0, now())) / KEY_SLOT_MS)
    const input = { token: `${name} ${slot}`, ms: 100 * (slot % 5) }
    return node.call(slot % 3 ? 'kept.once' : 'kept.again', input, { ...CALL, key: input.token })
  }
  const task = async () => {
    const updates = pick([0, 0, 3])
    const sent = await node.send(`kept.${plainName()}`, { ...order(), updates })
    if (updates) for await (const _ of sent.updates());
    await sent.result()
  }
  const ways = [call, call, call, stream, event, ...(keepsRecords ? [keyed, keyed, task, task] : [])]
  return (to) => pick(ways)(to).catch(expected)
}
