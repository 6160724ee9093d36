import assert from 'node:assert/strict'
import { HOUR, MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { inMemory } from './networks.js'

describe('faults of the memory network', () => {
  let kit, hub, ada, bo, hosts, near, far
  const advance = (ms) => kit.timeline.advance(ms)

  beforeEach(async () => {
    kit = inMemory()
    hub = kit.hub
    ada = await kit.join('ada')
    bo = await kit.join('bo', { port: 4001 })
    hosts = [ada.network.host, bo.network.host]
    ;[near, far] = await kit.connect(ada, bo)
  })

  async function assertSilent(options) {
    const started = kit.timeline.now
    await assert.rejects(ada.open(bo, 'link', options), { reason: 'silent' })
    assert.equal(Math.round(kit.timeline.now - started), 6 * SECOND)
  }

  it('holds blocked bytes until the way heals, in one direction only', async () => {
    hub.block(...hosts)
    near.say('one ')
    near.say('two')
    far.say('back')
    await advance(MINUTE)
    assert.deepEqual([far.text(), near.text()], ['', 'back'])
    hub.heal()
    await advance(10 * MINUTE)
    assert.deepEqual([far.text(), far.events, near.events], ['one two', ['data'], ['data']])
  })

  it('ends a connection that stalls for two minutes, at each end in its own time', async () => {
    hub.block(...hosts)
    near.say('lost')
    await advance(2 * MINUTE - 1)
    assert.deepEqual(near.events, [])
    await kit.run(() => near.has('closed'))
    assert.deepEqual(far.events, [])
    await kit.run(() => far.has('closed'))
    assert.equal(far.text(), '')
  })

  const silences = {
    'a block on the way there': () => hub.block(...hosts),
    'a block on the way back': () => hub.block(...hosts.toReversed()),
    'a partition': () => hub.partition([[hosts[0]]]),
    'a frozen peer': () => bo.network.clock.freeze(),
    'a power cut': () => bo.network.cutPower()
  }
  for (const [cause, inflict] of Object.entries(silences)) {
    it(`meets channels and dials with silence across ${cause}`, async () => {
      inflict()
      await assertSilent()
      await assertSilent({ fresh: true })
    })
  }

  it('gives a frozen reader its bytes after the thaw, and holds the writer back till then', async () => {
    bo.network.clock.freeze()
    assert.equal(near.channel.send(new Uint8Array(2 ** 21)), false)
    await advance(10 * MINUTE)
    assert.deepEqual([near.events, far.events], [[], []])
    bo.network.clock.thaw()
    await kit.run(() => near.has('drain') && far.receivedBytes === 2 ** 21)
  })

  it('loses bytes in flight to a reset', async () => {
    near.say('lost')
    far.say('lost')
    hub.reset(...hosts)
    await advance(SECOND)
    assert.deepEqual([near.events, far.events], [['closed'], ['closed']])
  })

  it('leaves an end that was not told open until it sends', async () => {
    near.say('lost')
    hub.reset(...hosts, { tellOnlyFirst: true })
    await advance(10 * MINUTE)
    assert.deepEqual([near.events, far.events], [['closed'], []])
    far.say('anyone?')
    await kit.run(() => far.has('closed'))
  })

  it('can deliver stalled bytes after their sender has seen the connection close', async () => {
    hub.block(...hosts)
    near.say('stale')
    await advance(SECOND)
    hub.reset(...hosts, { deliverLate: true })
    await advance(SECOND)
    assert.deepEqual([near.events, far.events], [['closed'], []])
    hub.heal()
    await kit.run(() => far.text() === 'stale')
  })

  it('shows a killed node at once, and a power cut only when the host is back', async () => {
    ada.network.kill()
    await advance(10)
    assert.deepEqual(far.events, ['closed'])
    const [toBo] = await kit.connect(await kit.join('cy'), bo)
    bo.network.cutPower()
    toBo.say('anyone?')
    await advance(MINUTE)
    assert.deepEqual(toBo.events, [])
    await kit.join('bo', { host: hosts[1], port: 4001 })
    await advance(10)
    assert.deepEqual(toBo.events, ['closed'])
  })

  it('closes a connection that carries no channel, and counts dials and bytes', async () => {
    const before = hosts[1].traffic.receivedBytes
    near.say('12345')
    near.channel.close()
    await advance(9 * SECOND)
    assert.deepEqual([ada.network.ends.size, hosts[1].traffic.receivedBytes - before], [1, 5])
    await advance(2 * SECOND)
    assert.deepEqual([ada.network.ends.size, bo.network.ends.size], [0, 0])
    await ada.open(bo)
    assert.deepEqual(
      hosts.map(({ traffic }) => traffic.dials),
      [2, 0]
    )
  })

  it('hides advertisements across a partition, and after three hours', async () => {
    async function providers() {
      const ids = []
      await kit.run(ada.network.findProviders('key', ({ id }) => ids.push(id)))
      return ids
    }
    await kit.run(bo.network.advertise('key'))
    hub.partition([[hosts[0]], [hosts[1]]])
    assert.deepEqual(await providers(), [])
    hub.heal()
    assert.deepEqual(await providers(), [bo.id])
    await advance(3 * HOUR)
    assert.deepEqual(await providers(), [])
  })

  it('refuses a port that is in use', () => assert.rejects(kit.join('cy', { port: 4001 }), { code: 'INVALID_OPTION' }))
})
