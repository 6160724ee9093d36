import assert from 'node:assert/strict'
import { HOUR, MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { silence } from '../helpers/silence.js'
import { createTeam, namesOf } from '../helpers/virtual-team.js'

describe('joining', () => {
  let team, world
  beforeEach(() => ({ world } = team = createTeam()))

  it('lets a late joiner call within 2 s, from the catalog alone', async () => {
    await team.startMany(3)
    await world.advance(MINUTE)
    const began = world.now
    const late = await team.start('late', { wrapNetwork: silence({ dht: true }) })
    assert.equal(await world.run(late.node.call('agent2', null, { waitForProvider: false })), 'agent2')
    assert.ok(world.now - began < 2 * SECOND)
  })

  it('joins a crowded home with two handshakes, and by more if those nodes are gone', async () => {
    const hints = (await team.startMany(8)).map(({ node }) => ({ id: node.id, addresses: node.addresses }))
    await world.advance(MINUTE)
    const startAmong = (name, locals) =>
      team.start(name, { seeds: [], meetLocals: async (_self, isKnown) => locals.filter(({ id }) => !isKnown(id)) })
    assert.equal((await startAmong('visitor', hints)).traffic.dials, 2)

    const stale = hints.slice(1, 4).map(({ id }, at) => ({ id, addresses: [`/ip4/127.0.0.1/tcp/${9000 + at}`] }))
    for (const name of ['a', 'b', 'c', 'd']) {
      const { node } = await startAmong(name, [hints[0], ...stale])
      assert.equal(await world.run(node.call('agent2', null, { waitForProvider: false })), 'agent2')
    }
  })

  it('dials a stranger in its home only once that has had time to dial by itself', async () => {
    let locals = []
    await team.startMany(2)
    const { node } = await team.start('resident', { meetLocals: async () => locals })
    const apart = await team.start('apart', { seeds: [] })
    locals = [{ id: apart.node.id, addresses: apart.node.addresses }]
    const knows = async () => (await world.run(node.call('reach.peers'))).peers.some(({ id }) => id === apart.node.id)
    await world.advance(4 * SECOND)
    assert.equal(await knows(), false)
    await world.advance(3 * SECOND)
    assert.equal(await knows(), true)
  })

  it('starts before its seed, says why it is alone, and joins when the seed appears', async () => {
    const early = await team.start('early', { port: 5000, seeds: [4001] })
    await assert.rejects(world.run(early.node.call('seed')), { code: 'NO_PROVIDER', message: /4001 has no node/ })
    await world.advance(10 * MINUTE)
    assert.ok(early.traffic.dials < 10 * 30, `${early.traffic.dials} dials`)
    await team.converge([early, await team.start('seed', { port: 4001, seeds: [] })], 5 * SECOND)
  })

  for (const fault of ['crash', 'powerCut']) {
    it(`accepts any member at its seed's address, ten minutes after a ${fault}`, async () => {
      const [seed, ...others] = await team.startMany(3)
      seed[fault]()
      await world.advance(10 * MINUTE)
      await team.converge(others, 0)
      await seed.revive({ disk: 'empty' })
      await team.converge([seed, ...others])
    })
  }

  it('waits 2 s for a silent seed, and hardly at all once another has answered', async () => {
    await team.start('seed')
    const mute = await team.start('mute', { port: 5000 })
    mute.freeze()
    const timeToStart = async (name, seeds) => {
      const began = world.now
      await team.start(name, { seeds })
      return world.now - began
    }
    assert.ok((await timeToStart('first', [5000])) < 2.2 * SECOND)
    assert.ok((await timeToStart('second', [5000, 4001])) < 0.5 * SECOND)
  })

  it('refuses to start with a seed of another team, whoever else answers, and leaves no trace', async () => {
    const seed = await team.start('seed')
    await team.start('stranger', { invite: world.invite('stranger', { team: 'other' }), port: 5000, seeds: [] })
    await assert.rejects(team.start('lost', { seeds: [4001, 5000] }), { code: 'WRONG_TEAM', message: /5000/ })
    await team.converge([seed], 100)
  })

  it("reports once that another team has taken its seed's address", async () => {
    const early = await team.start('early', { port: 5000, seeds: [4001] })
    await team.start('stranger', { invite: world.invite('stranger', { team: 'other' }), port: 4001, seeds: [] })
    await world.advance(MINUTE)
    assert.deepEqual(
      early.problems.map(({ code }) => code),
      ['WRONG_TEAM']
    )
  })

  it('may be its own seed', async () => {
    const seed = await team.start('seed', { seeds: [4001] })
    await team.converge([seed, await team.start('other')])
    assert.deepEqual(seed.problems, [])
  })

  it('finds a peer from its disk after both have restarted, and lists nobody on the word of the disk', async () => {
    const [seed, first, second] = [
      await team.start('seed'),
      await team.start('first', { port: 5001 }),
      await team.start('second', { port: 5002 })
    ]
    await world.advance(10 * SECOND)
    for (const machine of [seed, first, second]) machine.crash()
    await first.revive()
    assert.deepEqual(await first.finds(), ['first'])
    await world.advance(MINUTE)
    await second.revive()
    await team.converge([first, second])
    assert.ok(!first.everListed(seed))
  })

  it('starts with a saved catalog that it cannot read', async () => {
    const [seed, other] = await team.startMany(2)
    other.crash()
    other.disk.write([[`${seed.node.team.id}/catalog/${seed.node.id}`, Uint8Array.of(0xc1)]])
    await other.revive()
    await team.converge([seed, other])
  })

  it('is unaffected by dates that differ by ten minutes, or step by hours', async () => {
    const machines = []
    for (const skewMs of [0, 10 * MINUTE, -10 * MINUTE]) machines.push(await team.start(`at${skewMs}`, { skewMs }))
    await team.converge(machines)
    machines[1].stepClock(-HOUR)
    machines[2].stepClock(3 * HOUR)
    machines[1].node.provide('later', () => 'done')
    await world.advance(MINUTE)
    await team.assertAllFind(machines, [...namesOf(machines), 'later'])
    assert.ok(machines.every(({ events }) => events.every(({ type }) => type !== 'peer.unlisted')))
    await machines[1].revive()
    assert.equal(
      await world.run(machines[1].node.call(machines[2].name, null, { timeoutMs: SECOND })),
      machines[2].name
    )
    await world.advance(SECOND)
    await team.assertAllFind(machines, namesOf(machines))
  })

  it('spreads a change by reconciling when gossip is lost', async () => {
    const machines = await team.startMany(20, { wrapNetwork: silence({ gossip: true }) })
    machines[7].node.provide('news', () => {})
    await world.advance(SECOND)
    await team.assertAllFind(machines, [...namesOf(machines), 'news'])
  })

  it('costs an idle node the same in a larger team, and its seed no more than the others', async () => {
    const idleCost = async (size) => {
      const { world, startMany } = createTeam()
      const machines = await startMany(size)
      await world.advance(20 * SECOND)
      const total = (field) => machines.reduce((sum, { traffic }) => sum + traffic[field], 0)
      const [bytes, dials] = [total('sentBytes'), total('dials')]
      await world.advance(20 * SECOND)
      assert.equal(total('dials'), dials)
      assert.ok(machines[0].connections < 20, `the seed holds ${machines[0].connections} connections`)
      return (total('sentBytes') - bytes) / size
    }
    const [small, large] = [await idleCost(15), await idleCost(60)]
    assert.ok(large < 1.3 * small, `${small} bytes, then ${large}`)
  })
})
