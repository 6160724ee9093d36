import assert from 'node:assert/strict'
import { DAY, MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { createVirtualWorld } from '../../dist/src/testing/virtual-world.js'

describe('a virtual world', () => {
  async function historyOf(seed) {
    const world = createVirtualWorld({ seed })
    const history = []
    const observe = (event) => history.push(JSON.stringify([world.now, event]))
    const caller = await world.start('caller', { observe })
    const workers = [await world.start('first', { observe }), await world.start('second', { observe })]
    for (const { node } of workers) node.provide('double', { idempotent: true }, (number) => 2 * number)
    const faults = [() => {}, () => world.partition([workers[0]]), () => world.heal(), () => workers[1].powerCut()]
    for (const inflict of faults) {
      inflict()
      await world.advance(20 * SECOND)
      assert.equal(await world.run(caller.node.call('double', 21)), 42)
    }
    return [history, caller.traffic]
  }

  it('gives the same history for the same seed', async () => {
    const history = await historyOf(1)
    assert.deepEqual(await historyOf(1), history)
    assert.notDeepEqual(await historyOf(2), history)
  })

  it("keeps a node's identity with its disk, and a machine's date across restarts", async () => {
    const world = createVirtualWorld({ seed: 1 })
    const machine = await world.start('ada')
    const [{ id, addresses }, backup, date] = [machine.node, machine.disk.copy(), machine.clock.date()]
    machine.stepClock(DAY)
    machine.powerCut()
    assert.deepEqual((await machine.restart()).addresses, addresses)
    assert.notEqual((await machine.restart({ disk: 'empty' })).id, id)
    assert.equal((await machine.restart({ disk: backup })).id, id)
    assert.ok(machine.clock.date() > date + DAY)
  })

  it('holds a call to a frozen node until the thaw', async () => {
    const world = createVirtualWorld({ seed: 1 })
    const [caller, worker] = [await world.start('caller'), await world.start('worker')]
    let runs = 0
    worker.node.provide('count', () => ++runs)
    await world.run(caller.node.call('count'))
    worker.freeze()
    const calling = caller.node.call('count')
    await world.advance(MINUTE / 2)
    assert.equal(runs, 1)
    worker.thaw()
    assert.equal(await world.run(calling), 2)
  })

  it("lets a test wrap a node's network and store", async () => {
    const wrapped = []
    const wrap = (port) => (wrapped.push(port.constructor.name), port)
    await createVirtualWorld({ seed: 1 }).start('ada', { wrapNetwork: wrap, wrapStore: wrap })
    assert.deepEqual(wrapped, ['MemoryStore', 'MemoryNetwork'])
  })
})
