import assert from 'node:assert/strict'
import { mock } from 'node:test'
import { MemoryDht } from '../../dist/src/testing/memory-dht.js'
import { errorOf, limits, MINUTE, startTeam, times } from '../delivery/team.js'
import { eventually, RealTeam } from '../helpers/real-team.js'

describe('a runaway publisher', () => {
  afterEach(() => mock.restoreAll())

  it('holds a bounded backlog after a tight loop, and a call does not wait behind it', async () => {
    const team = await startTeam({ caller: { roles: ['operator'] } })
    const { node } = team.caller
    const value = 'x'.repeat(1024)
    let handled = 0
    team.worker.node.subscribe('flood', () => void handled++)
    await team.provide(team.worker, 'handled', {}, () => handled)
    await team.call('handled')

    for (let count = 0; count < 30_000; count++) node.publish('flood', value)
    await team.run(() => handled > 0)
    const handledByThen = await team.call('handled')
    await team.world.advance(MINUTE)

    const { events } = await team.call('reach.status')
    assert.ok(handled > 10_000 && handled * value.length <= limits.eventQueueBytes, `${handled} were held`)
    assert.ok(handledByThen < 500, `the call waited for ${handledByThen} events`)
    assert.deepEqual([events.pending, handled + events.dropped.full], [0, 30_000])
    assert.equal(team.seen('event.dropped').length, 1)
  })

  it("leaves the subscriber's event loop free for calls, on real nodes", async () => {
    const team = new RealTeam()
    let handled = 0
    let isFlooding = true
    try {
      const subscriber = await team.create({ name: 'subscriber' })
      subscriber.provide('handled', () => handled)
      subscriber.subscribe('flood', () => {
        handled++
        // A millisecond of work that never yields.
        for (const end = performance.now() + 1; isFlooding && performance.now() < end;);
      })
      const publisher = await team.create({ name: 'publisher' })
      await eventually(async () => (await publisher.findEvents('flood')).length > 0)
      await publisher.call('handled')

      const flood = () => {
        if (!isFlooding) return
        times(2000, (number) => publisher.publish('flood', number))
        setImmediate(flood)
      }
      flood()
      await eventually(() => handled > 0)
      for (let call = 0; call < 5; call++) {
        const before = handled
        const waitedFor = (await publisher.call('handled')) - before
        assert.ok(waitedFor < 100, `a call waited for ${waitedFor} events`)
      }
      assert.ok(handled < 1000, `${handled} events were handled in the time of five calls`)
    } finally {
      isFlooding = false
      await team.remove()
    }
  })

  it('puts nothing in the DHT, and asks nothing of it', async () => {
    const team = await startTeam()
    const spies = ['advertise', 'findProviders'].map((method) => mock.method(MemoryDht.prototype, method))
    team.worker.node.subscribe('flood', () => {})
    team.worker.node.declareEvent('flood')
    await team.provideWork()
    await team.world.advance(MINUTE)
    team.worker.crash()
    team.caller.node.publish('flood')
    await team.run(errorOf(team.caller.node.call('work')))
    const keys = new Set(spies.flatMap((spy) => spy.mock.calls.map((call) => call.arguments[0])))
    assert.equal(keys.size, 1, 'only "work" has a key')
  })
})
