import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { readdir } from 'node:fs/promises'
import { promisify } from 'node:util'
import { createSimulation, createTestNetwork } from 'agent-reach/testing'
import { createRealKit } from '../ports/kits.js'

const failureOf = (promise) => promise.then(assert.fail, ({ code, outcome }) => `${code} ${outcome}`)

for (const create of [createTestNetwork, createSimulation]) {
  describe(`a scenario on ${create.name}`, () => {
    let net, ada, bo, runs, ticks, release

    beforeEach(async () => {
      net = await create()
      runs = ticks = 0
      ada = await net.add('ada', (node) => {
        node.provide('next', () => ++runs)
        node.provide('hang', () => new Promise((resolve) => (release = resolve)))
        node.provide('tick', async (_, ctx) => {
          for (; ; ticks++) await node.sleep(5, ctx.signal)
        })
      })
      bo = await net.add('bo')
      await net.converged()
    })

    afterEach(() => net.close())

    it('carries a call through a partition, a block and a reset, and runs it once', async () => {
      assert.equal(await bo.call('next'), 1)
      net.partition([[ada], [bo]])
      const call = bo.call('next')
      await net.sleep(100)
      assert.equal(runs, 1)
      net.heal()
      net.block(ada, bo)
      await net.until(() => runs === 2)
      net.reset(ada, bo)
      net.unblock(ada, bo)
      assert.equal(await call, 2)
      assert.equal(await bo.call('next'), 3)
      await net.check()
    })

    it('takes at least as long as the shape of the wires demands', async () => {
      await bo.call('next')
      net.shape({ latencyMs: 40, jitterMs: 10 })
      net.shape({ from: bo, bytesPerSecond: 1_000_000 })
      const startedAt = net.now
      await bo.call('next', new Uint8Array(150_000))
      assert.ok(net.now - startedAt >= 200)
    })

    it('stops the timers of a frozen node, and of a crashed one for good', async () => {
      const call = failureOf(bo.call('tick', null, { attempts: 1 }))
      await net.until(() => ticks > 0)
      ada.freeze()
      const ticksAtFreeze = ticks
      await net.sleep(50)
      assert.equal(ticks, ticksAtFreeze)
      ada.thaw()
      await net.until(() => ticks > ticksAtFreeze)
      await ada.restart()
      const ticksAtRestart = ticks
      assert.match(await call, / unknown$/)
      assert.equal(ticks, ticksAtRestart)
    })

    it('neither sends nor stores the result of a handler that outlives its node', async () => {
      release = undefined
      const call = failureOf(bo.call('hang', null, { key: 'once' }))
      await net.until(() => release)
      const crashed = ada.crash()
      release('too late')
      await crashed
      await ada.restart()
      assert.match(await call, / unknown$/)
      await net.check()
    })

    it('restarts with the same disk, an old copy or an empty one', async () => {
      const { id } = ada
      const keyed = (key) => ada.call('next', null, { key })
      assert.equal(await keyed('early'), 1)
      const backup = await ada.backUp()
      assert.equal(await keyed('late'), 2)
      await ada.restart()
      assert.deepEqual([ada.id, await keyed('early'), await keyed('late')], [id, 1, 2])
      await ada.restart({ disk: backup })
      assert.deepEqual([ada.id, await keyed('early'), await keyed('late')], [id, 1, 3])
      await ada.restart({ disk: 'empty' })
      assert.notEqual(ada.id, id)
      assert.equal(await keyed('early'), 4)
    })

    it('gives a new node the address of one that is down, and refuses to share it', async () => {
      const addressOf = async (node, capability) => (await node.find(capability))[0].providers[0].addresses[0]
      const place = (await addressOf(ada, 'next')).split('/p2p/')[0]
      await ada.crash()
      const cy = await net.add('cy', { addressOf: ada, bootstrap: [bo] }, (node) => node.provide('heir', () => 'cy'))
      assert.equal(await bo.call('heir'), 'cy')
      assert.equal(await addressOf(bo, 'heir'), `${place}/p2p/${cy.id}`)
      await assert.rejects(ada.restart(), { code: 'INVALID_OPTION' })
      assert.equal(await bo.call('heir'), 'cy')
    })
  })
}

describe('a test network', () => {
  const kit = createRealKit()
  afterEach(() => kit.tidy())

  it("ignores the user's home and variables, and leaves nothing behind when closed amid faults", async () => {
    const folder = await kit.newFolder()
    const script = `
      import { createTestNetwork } from '${import.meta.resolve('agent-reach/testing')}'
      const net = await createTestNetwork()
      const ada = await net.add('ada', (node) => node.provide('echo', (input) => input))
      const [bo, cy] = await Promise.all([net.add('bo'), net.add('cy')])
      await bo.call('echo')
      net.partition([[ada]])
      net.shape({ latencyMs: 600_000 })
      bo.call('echo').catch(() => {})
      net.add('di').catch(() => {})
      await net.until(() => net.node('di').traffic.dials > 0)
      cy.freeze()
      net.add('ed').catch(() => {})
      await net.close()
      await new Promise(setImmediate)
      console.log(process.getActiveResourcesInfo().filter((kind) => /Timeout|TCP/.test(kind)).join())`
    const env = { HOME: folder, TMPDIR: folder, TEMP: folder, REACH_HOME: folder, REACH_INVITE: 'not an invite' }
    const options = { env: { ...process.env, ...env }, timeout: 20_000 }
    const output = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], options)
    assert.deepEqual({ ...output, files: await readdir(folder) }, { stdout: '\n', stderr: '', files: [] })
  })
})
