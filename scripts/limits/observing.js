import assert from 'node:assert/strict'
import { Registry } from 'prom-client'
import { registerMetrics } from 'agent-reach/prometheus'
import { all, forgone, held, inTurn, times } from './parts.js'

const traceOf = (node, id) => node.call('reach.trace', { id }, { to: node.id })
const isKept = (node, id) =>
  traceOf(node, id).then(Boolean, (error) => (assert.equal(error.code, 'NO_SUCH_TRACE'), false))
/** A function cannot be carried, so this fails at its caller. */
const fail = (node, name = 'echo') => node.call(name, () => {}).catch((error) => error)

async function labelsOf(node) {
  const registry = new Registry()
  registerMetrics(node, registry)
  return new Set((await registry.metrics()).match(/capability="name\d+"/g)).size
}

export const observingTrials = {
  'observing: spans in memory': forgone([9500, 50_000], async (size, { provider, caller }) => {
    provider.provide('traced', (_, ctx) => ctx.traceId)
    const id = await caller.call('traced', 0, { waitForProvider: true })
    await inTurn(size / 100, () => all(100, () => caller.call('echo', 0)))
    return isKept(caller, id)
  }),
  'observing: failures on disk': forgone([4900, 20_000], async (size, { team, caller }) => {
    const { traceId } = await fail(caller)
    await inTurn(size / 100, () => all(100, () => fail(caller)))
    await caller.close()
    return isKept(await team.create({ name: 'caller' }), traceId)
  }),
  'observing: spans of a trace at one node': held([1000, 5000], 1000, async (size, { caller }) => {
    const traceId = '7'.repeat(32)
    await all(size, () => caller.call('echo', 0, { traceId }))
    return (await traceOf(caller, traceId)).spans.filter(({ node }) => node.id === caller.id).length
  }),
  // The provider has `echo` too.
  'observing: names in metrics': held([499, 999], 499, async (size, { provider, caller }) => {
    times(size, (index) => provider.provide(`name${index}`, () => {}))
    await all(size, (index) => caller.call(`name${index}`, 0, { waitForProvider: true }))
    return labelsOf(provider)
  }),
  'observing: names in metrics that nobody provides': held([50, 10_000], 50, async (size, { caller }) => {
    await all(size, (index) => fail(caller, `name${index}`))
    return labelsOf(caller)
  }),
  // More are allowed while the calls are being made.
  'observing: log lines at once': held([90, 2000], 2 * 100, async (size, { team }) => {
    let lines = 0
    const count = (_, message) => void (lines += /echo/.test(message))
    const node = await team.create({ name: 'noisy', logger: { debug() {}, info: count, warn: count, error: count } })
    await all(size, () => fail(node))
    return lines
  })
}
