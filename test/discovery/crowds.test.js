import assert from 'node:assert/strict'
import { Catalog } from '../../dist/src/discovery/catalog.js'
import { HOUR, MINUTE, SECOND } from '../../dist/src/protocol/limits.js'
import { Timeline } from '../../dist/src/testing/timeline.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'
import { silence } from '../helpers/silence.js'
import { createTeam, namesOf } from '../helpers/virtual-team.js'

describe('changes in a crowd', () => {
  let team, world, gossiped
  const wrapNetwork = (network) => ({
    ...silence({})(network),
    gossip(message) {
      gossiped++
      network.gossip(message)
    }
  })
  beforeEach(() => ({ world } = team = createTeam()))

  it('reach everyone within a second, mostly without gossip', async () => {
    const machines = await team.startMany(20, { wrapNetwork })
    gossiped = 0
    for (const { node } of machines) {
      node.provide(`${node.name}.new`, () => {})
      await world.advance(20)
    }
    await world.advance(SECOND)
    const names = namesOf(machines).flatMap((name) => [name, `${name}.new`])
    await team.assertAllFind(machines, names)
    assert.ok(gossiped > 0 && gossiped < machines.length / 2, `${gossiped} were gossiped`)
  })

  it('need not be many to spare gossip, if they are renewals', async () => {
    const machines = await team.startMany(6, { wrapNetwork })
    gossiped = 0
    await world.advance(HOUR + MINUTE)
    await team.converge(machines, 0)
    assert.equal(gossiped, 0)
  })

  it('leave most of a large team out of redialling a lost seed', async () => {
    const [seed, ...rest] = await team.startMany(60)
    seed.crash()
    await team.converge(rest)
    const dials = () => rest.reduce((sum, { traffic }) => sum + traffic.dials, 0)
    const before = dials()
    await world.advance(MINUTE)
    const dialsEach = (dials() - before) / rest.length
    assert.ok(dialsEach > 0 && dialsEach < 12, `${dialsEach} dials each`)
    await seed.revive()
    await team.converge([seed, ...rest])
  })
})

describe('a backlog of suspicions', () => {
  const COUNT = 20
  let timeline, catalog
  const record = (id, body) => ({
    author: { id, invite: id, expiresAt: Infinity },
    body: { incarnation: 'a', ...body },
    bytes: []
  })
  const publish = (id, sequence) => catalog.add(record(id, { kind: 'manifest', sequence }), HOUR)

  beforeEach(() => {
    timeline = new Timeline()
    catalog = new Catalog({
      clock: new VirtualClock(timeline),
      events: {},
      roster: { barOn() {} },
      self: { principal: { id: 'self' } }
    })
    for (let index = 0; index < COUNT; index++) {
      publish(`node${index}`, 1)
      catalog.advance(catalog.get(`node${index}`), [1, 'a', 0, '', true])
    }
  })

  it('is acted on in the usual time if nobody refutes', async () => {
    await timeline.advance(3 * SECOND)
    assert.equal(catalog.listedCount, 0)
  })

  it('gets more time while refutations keep coming, but not for ever', async () => {
    for (let index = 0; index < 8; index++) {
      assert.equal(catalog.listedCount, COUNT)
      publish(`node${index}`, 2)
      await timeline.advance(2 * SECOND)
    }
    assert.equal(catalog.listedCount, 8)
  })
})
