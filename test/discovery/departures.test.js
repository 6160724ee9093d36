import assert from 'node:assert/strict'
import { under } from '../../dist/src/protocol/journal.js'
import { HOUR, MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { DialError } from '../../dist/src/protocol/ports.js'
import { silence } from '../helpers/silence.js'
import { createTeam, namesOf } from '../helpers/virtual-team.js'

const savedIds = ({ disk, node }) => disk.range(under(`${node.team.id}/catalog/`)).map(([key]) => key.split('/')[2])

describe('departures', () => {
  let team, world
  beforeEach(() => ({ world } = team = createTeam()))

  for (const gossip of [false, true]) {
    it(`tells everyone of a leaver ${gossip ? 'without' : 'by'} gossip, and nobody dials it again`, async () => {
      const [leaver, ...rest] = (await team.startMany(20, { wrapNetwork: silence({ gossip }) })).toReversed()
      await world.run(leaver.node.close())
      await team.converge(rest, gossip ? SECOND : 100)
      await world.advance(20 * SECOND)
      const dials = rest.map(({ traffic }) => traffic.dials)
      await world.advance(20 * SECOND)
      assert.deepEqual(
        rest.map(({ traffic }) => traffic.dials),
        dials
      )
    })
  }

  for (const [fault, limitMs] of [
    ['crash', 5 * SECOND],
    ['powerCut', 25 * SECOND]
  ]) {
    it(`unlists a node everywhere after a ${fault}, and never shows it to a newcomer`, async () => {
      const [victim, ...rest] = (await team.startMany(12)).toReversed()
      victim[fault]()
      await team.converge(rest, limitMs)
      const newcomer = await team.start('newcomer')
      await team.converge([...rest, newcomer])
      assert.ok(!newcomer.everListed(victim))
      await victim.revive()
      await team.converge([...rest, newcomer, victim], SECOND)
    })
  }

  it('unlists a node that died with all its neighbours', async () => {
    const machines = await team.startMany(50)
    for (const victim of [machines[20], machines[49]]) {
      const dead = machines.filter(
        ({ host }) => host === victim.host || victim.host.network?.endsTowards(host).length > 0
      )
      for (const machine of dead) machine.crash()
    }
    await team.converge(
      machines.filter(({ clock }) => clock.isRunning),
      10 * SECOND
    )
  })

  it('lets a live node refute a suspicion before anyone acts on it, and then leaves it in peace', async () => {
    // Nodes whose IDs are next to each other are neighbours, and most of the others have no contact with them.
    const machines = (await team.startMany(20)).toSorted((a, b) => (a.node.id < b.node.id ? -1 : 1))
    const [accuser, accused] = machines.splice(-2)
    world.block(accuser, accused)
    world.block(accused, accuser)
    await world.advance(2 * MINUTE)
    const unlistings = [...machines, accuser, accused].flatMap(({ events }) =>
      events.filter(({ type }) => type === 'peer.unlisted')
    )
    assert.deepEqual(unlistings, [])
    await team.converge([...machines, accuser, accused], 0)

    const leaver = machines.pop()
    await world.run(leaver.node.close())
    await world.advance(MINUTE)
    for (const { events } of [...machines, accuser, accused])
      assert.ok(events.every(({ type, peer }) => type !== 'peer.unlisted' || peer === leaver.node.id))
  })

  for (const [cutOff, ending] of [
    [1, 'crashed'],
    [3, 'crashed'],
    [3, 'left']
  ]) {
    it(`unlists a node that ${cutOff} others heard of only through one that has ${ending}`, async () => {
      const [bridge, far, ...near] = await team.startMany(2 + cutOff)
      for (const machine of near) {
        world.block(machine, far)
        world.block(far, machine)
      }
      await world.advance(2 * MINUTE)
      await team.converge([bridge, far, ...near], 0)
      if (ending === 'left') await world.run(bridge.node.close())
      else bridge.crash()
      await team.converge(near, 30 * SECOND)
      await team.converge([far], 30 * SECOND)
    })
  }

  it('keeps a suspected node listed, and its work running, where a link to it is live', async () => {
    // The worker takes links but no neighbours, so it never hears of the suspicion.
    let isShunned = false
    const shun = (network) => ({
      ...silence({})(network),
      open: (target, protocol, options) =>
        isShunned && protocol === 'catalog' && (target.id ?? worker.node.id) === worker.node.id
          ? Promise.reject(new DialError('absent'))
          : network.open(target, protocol, options)
    })
    const deaf = (network) => ({
      ...shun(network),
      start: (listener) => network.start({ ...listener, gossip: (message) => isShunned || listener.gossip(message) }),
      open: (target, ...rest) => (isShunned ? Promise.reject(new DialError('absent')) : network.open(target, ...rest))
    })
    const [witness, caller] = await team.startMany(2, { wrapNetwork: shun })
    const worker = await team.start('worker', { wrapNetwork: deaf })
    worker.node.provide('slow', () => new Promise((resolve) => worker.clock.after(MINUTE, () => resolve('done'))))
    const calling = caller.node.call('slow')
    await world.advance(10 * SECOND)
    isShunned = true
    for (const machine of [witness, caller]) world.reset(machine, worker)
    await world.advance(30 * SECOND)
    assert.deepEqual([witness.lists(worker), caller.lists(worker)], [false, true])
    assert.equal(await world.run(calling), 'done')
  })

  it('renews the living, and forgets the dead for good, on disk and across restarts', async () => {
    const [seed, sleeper, victim] = await team.startMany(3)
    sleeper.crash()
    victim.crash()
    const keeper = await team.start('keeper')
    await world.advance(MINUTE)
    assert.ok(savedIds(keeper).includes(victim.node.id))
    await world.advance(HOUR)
    assert.deepEqual(savedIds(keeper), [seed.node.id])
    assert.ok(keeper.events.every(({ type, peer }) => type !== 'peer.unlisted' || peer !== seed.node.id))

    await sleeper.revive()
    await team.converge([seed, keeper, sleeper])
    await world.advance(5 * SECOND)
    for (const machine of [seed, keeper, sleeper]) assert.ok(!savedIds(machine).includes(victim.node.id))
  })

  it('unlists a node when its invite ends', async () => {
    const seed = await team.start('seed')
    const guest = await team.start('guest', { invite: world.invite('guest', { lifeMs: MINUTE }) })
    await team.converge([seed, guest])
    await team.converge([seed], MINUTE + 10 * SECOND)
  })

  it('redials the lost at a rate that does not grow with their number, and that falls', async () => {
    const [survivor, ...lost] = await team.startMany(30)
    for (const machine of lost) machine.crash()
    await team.converge([survivor], MINUTE)
    const dialsIn = async (ms) => {
      const before = survivor.traffic.dials
      await world.advance(ms)
      return survivor.traffic.dials - before
    }
    assert.ok((await dialsIn(5 * MINUTE)) <= 5 * 30)
    const later = await dialsIn(10 * MINUTE)
    assert.ok(later > 0 && later < 10 * 24, `${later} dials`)
  })
})

describe('a partition', () => {
  for (const seedSurvives of [true, false]) {
    it(`of three and three heals after every lease has ended, ${seedSurvives ? 'with' : 'without'} the seed`, async () => {
      const { world, startMany, converge, assertAllFind } = createTeam()
      const machines = await startMany(seedSurvives ? 6 : 7)
      if (!seedSurvives) machines.shift().crash()
      const sides = [machines.slice(0, 3), machines.slice(3)]
      world.partition(...sides)
      sides.forEach(([, machine], side) => machine.node.provide(`side${side}`, () => side))
      await world.advance(HOUR + MINUTE)
      await assertAllFind(sides[1], [...namesOf(sides[1]), 'side1'])
      assert.equal(savedIds(sides[1][0]).length, 2)
      world.heal()
      await converge(machines, 10 * SECOND)
      await assertAllFind(machines, [...namesOf(machines), 'side0', 'side1'])
      assert.equal(await world.run(sides[0][2].node.call('side1')), 1)
    })
  }

  it('stays healed, though each side has found enough neighbours of its own', async () => {
    const { world, startMany, converge, assertAllFind } = createTeam()
    const machines = await startMany(24)
    world.partition(machines.slice(0, 12))
    await world.advance(2 * MINUTE)
    world.heal()
    await converge(machines, 10 * SECOND)
    await world.advance(MINUTE)
    machines[0].node.provide('news', () => {})
    await world.advance(SECOND)
    await assertAllFind(machines, [...namesOf(machines), 'news'])
  })
})
