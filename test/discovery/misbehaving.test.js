import assert from 'node:assert/strict'
import fc from 'fast-check'
import { Catalog } from '../../dist/src/discovery/catalog.js'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'
import { HOUR, limits, SECOND } from '../../dist/src/protocol/limits.js'
import { MAX_SEQUENCE } from '../../dist/src/protocol/records.js'
import { addressOf, Host } from '../../dist/src/testing/memory-hub.js'
import { MemoryNetwork } from '../../dist/src/testing/memory-network.js'
import { Timeline } from '../../dist/src/testing/timeline.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'
import { createGate, createIdentity } from '../../dist/src/trust/credentials.js'
import { signRecord } from '../../dist/src/trust/signed-records.js'
import { createTeam, namesOf } from '../helpers/virtual-team.js'

const INCARNATION = 'f'.repeat(20)
const manifestOf = (name, changes) => ({
  kind: 'manifest',
  sequence: 1,
  incarnation: INCARNATION,
  addresses: [],
  tags: {},
  weight: 1,
  offers: [{ name, description: '', idempotent: false, concurrency: 1 }],
  left: false,
  ...changes
})
const parcelOf = (id, { body, bytes }) => ({ id, leaseMs: HOUR, [body.kind]: bytes })

describe('a misbehaving member', () => {
  let team, world, machines, rogue, network
  const identity = (agent, terms) => createIdentity(world.invite(agent, terms), world.random.bytes(32))

  beforeEach(async () => {
    ;({ world } = team = createTeam())
    machines = await team.startMany(3)
    rogue = identity('rogue')
    const clock = new VirtualClock(world.timeline)
    const { id } = rogue.principal
    network = new MemoryNetwork({
      hub: world.hub,
      host: new Host(),
      clock,
      id,
      team: rogue.principal.team,
      gate: createGate(rogue, clock)
    })
    await network.start({ channel: (_, channel) => channel.close(), gossip: () => false })
  })

  async function send(chunks, rumours = []) {
    const channel = await world.run(network.open({ addresses: [addressOf(4001)] }, 'catalog'))
    channel.listen({ data() {}, drain() {}, closed() {} })
    for (const chunk of chunks) channel.send(chunk)
    for (const rumour of rumours) network.gossip(rumour)
    await world.advance(50)
    channel.close()
  }

  const tell = (...parcels) =>
    send(
      [frameMessage({ kind: 'records', parcels })],
      parcels.map((parcel) => pack(parcel))
    )

  async function assertUnharmed() {
    for (const { node } of machines) node.provide(`${node.name}.new`, () => 'done')
    await world.advance(5 * SECOND)
    await team.assertAllFind(
      machines,
      namesOf(machines).flatMap((name) => [name, `${name}.new`])
    )
    assert.equal(await world.run(machines[0].node.call('agent1.new')), 'done')
    assert.ok(machines.every(({ problems }) => problems.length === 0))
  }

  it('is believed about itself', async () => {
    await tell(parcelOf(rogue.principal.id, signRecord(rogue, manifestOf('honest'))))
    await team.assertAllFind(machines, [...namesOf(machines), 'honest'])
  })

  it('cannot list a forged, foreign, expired or malformed manifest', async () => {
    const own = (author, body) => parcelOf(author.principal.id, signRecord(author, body))
    await tell(
      parcelOf(machines[1].node.id, signRecord(rogue, manifestOf('misfiled', { sequence: 99 }))),
      own({ ...identity('other'), key: rogue.key }, manifestOf('forged')),
      own(identity('foreign', { team: 'other' }), manifestOf('foreign')),
      own(identity('expired', { lifeMs: -1 }), manifestOf('expired')),
      own(rogue, manifestOf('reach.status')),
      own(rogue, manifestOf('weightless', { weight: -1 })),
      { ...own(rogue, manifestOf('leaseless')), leaseMs: -1 }
    )
    await team.assertAllFind(machines, namesOf(machines))
    await assertUnharmed()
  })

  it("cannot use up a node's sequence numbers", async () => {
    const subject = machines[0].node.id
    const { seed } = unpack(machines[0].disk.get('header'))
    const stolen = createIdentity(world.invite('agent0'), seed)
    await tell({ id: subject, leaseMs: 0, version: [MAX_SEQUENCE, INCARNATION, 0, '', true] })
    const last = parcelOf(subject, signRecord(stolen, manifestOf('last', { sequence: MAX_SEQUENCE })))
    await send([frameMessage({ kind: 'records', parcels: [last] })])
    await assertUnharmed()
  })

  it('has a suspicion ignored that comes before its manifest, and counted when both come together', async () => {
    const subject = rogue.principal.id
    const suspicion = { id: subject, leaseMs: 0, version: [1, INCARNATION, 0, '', true] }
    await tell(suspicion)
    await tell({ ...suspicion, ...parcelOf(subject, signRecord(rogue, manifestOf('gone'))) })
    await world.advance(SECOND)
    await assertUnharmed()
    assert.ok(machines[1].events.every(({ peer }) => peer !== subject))
  })

  it('harms nobody with random catalog messages and gossip', async () => {
    const id = fc.oneof(fc.constantFrom(rogue.principal.id, ...machines.map(({ node }) => node.id)), fc.string())
    const number = fc.oneof(fc.integer({ min: -2, max: 130 }), fc.maxSafeInteger(), fc.double())
    const addresses = fc.array(fc.oneof(fc.string(), fc.constant(addressOf(4001))), { maxLength: 2 })
    const body = fc.oneof(
      fc
        .record({ sequence: number, addresses, left: fc.boolean() })
        .map((part) => manifestOf('', { ...part, offers: [] })),
      fc.dictionary(fc.string(), fc.jsonValue())
    )
    const record = fc.oneof(
      fc.uint8Array(),
      body.map((content) => signRecord(rogue, content).bytes)
    )
    const version = fc.tuple(number, fc.oneof(fc.constant(INCARNATION), fc.string()), number, fc.string(), fc.boolean())
    const parcel = fc.record({ id, leaseMs: number, manifest: record, version }, { requiredKeys: ['id', 'leaseMs'] })
    const ofKind = (kind, fields) => fc.record({ kind: fc.constant(kind), ...fields })
    const message = fc.oneof(
      ofKind('summary', { hash: number }),
      ofKind('buckets', { hashes: fc.uint8Array({ minLength: 511, maxLength: 513 }) }),
      ofKind('versions', {
        buckets: fc.array(number, { maxLength: 3 }),
        versions: fc.array(fc.tuple(id, version), { maxLength: 3 }),
        last: fc.boolean()
      }),
      ofKind('records', { parcels: fc.array(parcel, { maxLength: 3 }) }),
      ofKind('want', { ids: fc.array(id), last: fc.boolean() }),
      fc.jsonValue()
    )
    const chunk = fc.oneof(
      { weight: 9, arbitrary: message.map(frameMessage) },
      { weight: 1, arbitrary: fc.uint8Array() }
    )
    const rumour = fc.oneof(
      parcel.map((value) => pack(value)),
      fc.uint8Array()
    )
    await fc.assert(fc.asyncProperty(fc.array(chunk), fc.array(rumour, { maxLength: 3 }), send), {
      seed: 1,
      numRuns: 150
    })
    await assertUnharmed()
  })
})

describe('a full catalog', () => {
  for (const [limit, bytes] of [
    [limits.catalogNodes, new Uint8Array(1)],
    [limits.catalogBytes / limits.manifestBytes, new Uint8Array(limits.manifestBytes)]
  ]) {
    it(`of ${limit} nodes takes changes, gives up the departed, and then refuses newcomers`, () => {
      const clock = new VirtualClock(new Timeline())
      const catalog = new Catalog({ clock, events: {}, roster: { barOn() {} }, self: { principal: { id: 'self' } } })
      const add = (id, changes) =>
        catalog.add({ author: { id, invite: id, expiresAt: Infinity }, body: manifestOf('work', changes), bytes }, HOUR)
      for (let count = 0; count < limit; count++) add(`node${count}`)
      assert.ok(!add('newcomer'))
      assert.ok(add('node7', { sequence: 2, left: true }))
      assert.ok(add('newcomer'))
      assert.deepEqual([catalog.size, catalog.get('node7')], [limit, undefined])
    })
  }
})
