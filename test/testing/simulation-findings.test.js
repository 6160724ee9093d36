import assert from 'node:assert/strict'
import { createSimulation } from 'agent-reach/testing'

const KEYS = Array.from({ length: 8 }, (_, index) => `key ${index}`)

// Each key ranks the providers its own way, so among several keys some meet the order that matters.
describe('keys among replicas', () => {
  let net, p1, p2, c1, c2

  const callAll = (node, capability, options) =>
    Promise.all(KEYS.map((key) => node.call(capability, 100, { key, ...options }).catch(({ code }) => code)))

  beforeEach(async () => {
    net = await createSimulation()
    let serial = 0
    const provide = (node) => {
      const work = (ms) => node.sleep(ms).then(() => ({ run: ++serial }))
      node.provide('charge', work)
      node.provide('lookup', { idempotent: true }, work)
    }
    c1 = await net.add('c1', { agent: 'client' })
    c2 = await net.add('c2', { agent: 'client' })
    p1 = await net.add('p1', provide)
    p2 = await net.add('p2', provide)
    await net.converged()
  })

  afterEach(() => net.close())

  it("never give a key's result to other input that was resumed after a restart", async () => {
    await c1.call('charge', 1, { key: 'k', to: 'p1' })
    await p1.cutPower()
    const other = assert.rejects(c1.call('charge', 2, { key: 'k' }), { code: 'KEY_CONFLICT' })
    await net.sleep(100)
    await p1.restart()
    await other
  })

  it('look for a key at a provider that they failed to dial long ago', async () => {
    const first = await callAll(c1, 'lookup', { to: 'p2' })
    net.partition([[p2]], { reset: true })
    await c2.call('lookup', 0)
    await net.sleep(100)
    net.heal()
    await net.sleep(10_000)
    assert.deepEqual(await callAll(c2, 'lookup'), first)
  })

  it('follow a key that a replica took elsewhere, when their own call never arrived', async () => {
    await c1.call('charge', 0, { to: 'p1' })
    net.block(c1, p1)
    assert.deepEqual(new Set(await callAll(c1, 'charge', { to: 'p1', timeoutMs: 500 })), new Set(['DEADLINE']))
    net.reset(c1, p1)
    net.heal()
    const first = await callAll(c2, 'charge', { to: 'p2' })
    assert.deepEqual(await callAll(c1, 'charge'), first)
  })

  it('pass over a provider where idempotent work was cut short, for the one that finished it', async () => {
    await callAll(c2, 'lookup', { to: 'p1', timeoutMs: 80 })
    assert.equal(net.history.runs.length, KEYS.length)
    await p1.crash()
    const first = await callAll(c1, 'lookup')
    await p1.restart()
    await net.converged()
    assert.deepEqual(await callAll(c2, 'lookup'), first)
  })
})
