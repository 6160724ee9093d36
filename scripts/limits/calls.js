import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { createSimulation } from 'agent-reach/testing'
import { eventually } from '../../test/helpers/real-team.js'
import { all, forgone, held, holding, inTurn, KiB, nearly, never, plateau, refused, times } from './parts.js'

const DAY = 86_400_000

function run({ provider, caller }, handler, options) {
  provider.provide('trial', handler)
  return caller.call('trial', undefined, { waitForProvider: true, ...options })
}

const errorOf = (nodes, error) => run(nodes, () => Promise.reject(error)).catch((heard) => heard)

/** How many MiB of `size` wait at the publisher, over that many subscriptions that never finish an event. */
async function backlog(size, { provider, caller }, subscriptions) {
  for (const index of times(subscriptions, String)) provider.subscribe(`news${index}`, never)
  await eventually(async () => (await caller.findEvents()).length === subscriptions)
  for (let index = 0; index < size; index++) caller.publish(`news${index % subscriptions}`, nearly(1))
  const { pending, dropped } = (await caller.metrics()).events
  assert.equal(pending + dropped.full, size)
  return pending
}

export const callTrials = {
  'an input, in MiB': refused([16, 256], 'TOO_LARGE', /16 MiB/, (size, { caller }) =>
    caller.call('echo', nearly(size))
  ),
  'a result, in MiB': refused([16, 256], 'TOO_LARGE', /16 MiB/, (size, nodes) => run(nodes, () => nearly(size))),
  nesting: refused([128, 1e6], 'TOO_LARGE', /128 levels/, (size, { caller }) =>
    caller.call(
      'echo',
      times(size, String).reduce((inner) => [inner], 0)
    )
  ),
  'open calls': refused([100_000, 200_000], 'BUSY', /100000 open calls/, (size, { caller }) =>
    all(size, (index) => caller.call('echo', index))
  ),
  'inputs of open calls, in MiB': refused([512, 2048], 'BUSY', /512 MiB/, (size, { provider, caller }) => {
    const input = nearly(8)
    provider.provide('drop', () => {})
    return all(size / 8, () => caller.call('drop', input, { waitForProvider: true }))
  }),
  'calls in flight to one provider': held([4096, 20_000], 4096, async (size, nodes) => {
    const hold = await holding(nodes, { concurrency: 20_000 })
    return hold.release(all(size, () => nodes.caller.call('hold')))
  }),
  'queued at a provider': held([1024, 5000], 1024, async (size, nodes) => {
    const hold = await holding(nodes, { concurrency: 1 })
    let queued = 0
    nodes.provider.observe(({ type, capability }) => (queued += type === 'job.queued' && capability === 'hold'))
    // Work waits at its caller, but for a task whose acceptance is awaited.
    const tasks = all(size + 1, async () => {
      const task = await nodes.caller.send('hold')
      await task.accepted()
      await task.result()
    })
    return hold.release(tasks, () => queued)
  }),
  'inputs that a provider holds, in MiB': held([504, 960], 512 + 128, async (size, nodes) => {
    const hold = await holding(nodes, {})
    const callers = [nodes.caller, await nodes.team.create({ name: 'second' })]
    const input = nearly(8)
    const calls = all(size / 8, (index) => callers[index % 2].call('hold', input, { waitForProvider: true }))
    return 8 * (await hold.release(calls))
  }),
  // Simulated, since a real caller cannot be made to stop reading.
  'results yet to be read, in MiB': held([63, 512], 64 + 1, async (size) => {
    const net = await createSimulation({ record: { calls: false } })
    let runs = 0
    await net.add('provider', (node) => node.provide('get', { concurrency: 1024 }, () => (runs++, nearly(1))))
    const caller = await net.add('caller')
    // A newcomer is given work slowly at first.
    await net.sleep(60_000)
    await caller.call('get')
    net.block('provider', 'caller')
    const calls = all(size, () => caller.call('get').then(() => {}))
    await net.sleep(1000)
    const unread = runs - 1
    net.heal()
    await calls
    return unread
  }),
  'stored tasks, in MiB': refused([1016, 4096], 'STORE_FULL', /1024 MiB.*maxStoredBytes/, (size, { caller }) =>
    inTurn(size / 8, () => caller.send('absent', nearly(8)))
  ),
  'affinity keys with tasks': refused(
    [20_000, 100_000],
    'BUSY',
    /20000 capabilities and affinity keys/,
    (size, { caller }) =>
      inTurn(size / 500, (round) => all(500, (index) => caller.send('absent', 0, { affinity: `${round} ${index}` })))
  ),
  'a chain of calls': refused([16, 1000], 'LOOP', /deeper than 16/, (size, { provider, caller }) => {
    provider.provide('descend', (left, ctx) => left > 1 && ctx.call('descend', left - 1))
    return caller.call('descend', size, { waitForProvider: true })
  }),
  'updates on their way, in KiB': held([900, 100_000], KiB, async (size, nodes) => {
    let given = 0
    const give = (_, ctx) => inTurn(size, () => ctx.progress(new Uint8Array(KiB)).then(() => given++))
    void run(nodes, give, { onProgress: never })
    return plateau(() => given)
  }),
  'updates that are not awaited, in MiB': refused([63, 1024], 'BUSY', /64 MiB of unread updates/, (size, nodes) =>
    run(nodes, (_, ctx) => void times(size, () => ctx.progress(nearly(1))), { onProgress() {} })
  ),
  'open questions': refused([64, 10_000], 'NO_ANSWER', /64 questions/, (size, nodes) =>
    run(nodes, (_, ctx) => all(size, ctx.ask), { onAsk: (question) => question }).catch(({ cause }) =>
      Promise.reject(cause)
    )
  ),
  'events for one subscription, in MiB': held([15, 1024], 16, (size, nodes) => backlog(size, nodes, 1)),
  'events for all subscriptions, in MiB': held([240, 1024], 256, (size, nodes) => backlog(size, nodes, 40)),
  'a key': refused([1024, 1e7], 'INVALID_OPTION', /key.*1024/, (size, { caller }) =>
    caller.call('echo', 0, { key: 'k'.repeat(size) })
  ),
  'timeoutMs, in days': refused([20, 365], 'INVALID_OPTION', /timeoutMs.*(20 days|1728000000)/, (size, { caller }) =>
    caller.call('echo', 0, { timeoutMs: size * DAY })
  ),
  'delayMs, in days': refused([20, 365], 'INVALID_OPTION', /delayMs.*(20 days|1728000000)/, (size, { caller }) =>
    caller.send('echo', 0, { delayMs: size * DAY })
  ),
  fallbacks: refused([8, 10_000], 'INVALID_OPTION', /fallback.*8\b/, (size, { caller }) =>
    caller.call('absent', 0, { fallback: times(size, (index) => `absent${index}`).with(-1, 'echo') })
  ),
  attempts: refused([100, 1e6], 'INVALID_OPTION', /attempts.*100\b/, (attempts, { caller }) =>
    caller.call('echo', 0, { attempts })
  ),
  "an error's message": held([2000, 1e8], 2000, async (size, nodes) => {
    return (await errorOf(nodes, new ReachError('OWN', 'm'.repeat(size)))).message.length
  }),
  "an error's details": forgone([16_000, 1e7], async (size, nodes) => {
    const { code, details } = await errorOf(nodes, new ReachError('OWN', 'It failed.', { details: 'd'.repeat(size) }))
    assert.equal(code, 'OWN')
    return details?.length === size
  }),
  "an error's causes": held([7, 10_000], 7, async (size, nodes) => {
    const depthOf = ({ cause }) => (cause ? 1 + depthOf(cause) : 0)
    const thrown = times(size, String).reduce((cause, text) => new Error(text, { cause }), new Error('first'))
    return depthOf(await errorOf(nodes, thrown))
  })
}
