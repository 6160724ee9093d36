import assert from 'node:assert/strict'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'
import { addressOf, Host } from '../../dist/src/testing/memory-hub.js'
import { MemoryNetwork } from '../../dist/src/testing/memory-network.js'
import { Timeline } from '../../dist/src/testing/timeline.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'
import { Catalog } from '../../dist/src/discovery/catalog.js'
import { createGate, createIdentity } from '../../dist/src/trust/credentials.js'
import { agentTag, SUSPENDED } from '../../dist/src/trust/membership-records.js'
import { signRecord } from '../../dist/src/trust/signed-records.js'
import { signTeamRecord } from '../../dist/src/trust/team-record.js'
import { HOUR, SECOND, limits, times } from '../delivery/team.js'
import { startAdministeredTeam } from './team.js'

const manifestOf = (changes) => ({
  kind: 'manifest',
  sequence: 1,
  incarnation: 'f'.repeat(20),
  addresses: [],
  tags: {},
  weight: 1,
  offers: [],
  left: false,
  ...changes
})

describe('a rogue member', () => {
  let team, world
  const identity = (invite) => createIdentity(invite, world.random.bytes(32))
  const parcelOf = (self, changes) => ({
    id: self.principal.id,
    leaseMs: HOUR,
    manifest: signRecord(self, manifestOf(changes)).bytes
  })

  async function connect(self, credential = self.credential) {
    const clock = new VirtualClock(world.timeline)
    const gate = { ...createGate(self, clock), credential }
    const network = new MemoryNetwork({ hub: world.hub, host: new Host(), clock, ...self.principal, gate })
    await network.start({ channel: (_, channel) => channel.close(), gossip: () => false })
    const channel = await world.run(network.open({ addresses: [addressOf(4001)] }, 'catalog'))
    channel.listen({ data() {}, drain() {}, closed() {} })
    return channel
  }

  async function tell(...messages) {
    const channel = await connect(identity(world.invite('rogue')))
    for (const message of messages) channel.send(frameMessage(message))
    await world.advance(SECOND)
    channel.close()
  }

  before(async () => ({ world } = team = await startAdministeredTeam()))

  it('cannot call the actions on the team', async () => {
    for (const name of ['records.list', 'records.put', 'records.publish', 'members']) {
      await team.fails(team.caller.node.call(`reach.${name}`, {}, { to: 'worker1' }), 'DENIED', 'not-run')
    }
  })

  it('cannot forge a revocation, and is heard no further once it has tried', async () => {
    const content = {
      kind: 'revoked-agent',
      name: agentTag(team.caller.node.team.id, 'worker1'),
      version: 2 ** 50,
      body: true
    }
    const pedigree = { teamKey: world.teamKey().publicKey }
    const forged = signTeamRecord(Object.assign(world.teamKey('other'), { pedigree }), content).bytes
    await tell(...times(20, () => ({ kind: 'team-records', records: [forged, forged] })))
    assert.deepEqual(
      team.seen('record.refused').map(({ reason }) => reason),
      ['forged']
    )
    assert.deepEqual(await team.listedBy(team.caller), ['operator', 'worker1'])
  })

  it('is reported once for the manifests that it forges', async () => {
    const [victim, forger] = ['victim', 'forger'].map((agent) => identity(world.invite(agent)))
    team.events.length = 0
    await tell({ kind: 'records', parcels: times(3, () => parcelOf({ ...victim, key: forger.key })) })
    assert.deepEqual([team.seen('record.refused').length, team.seen('peer.listed')], [1, []])
  })

  it('cannot bring back a suspension that has ended, nor end one by an earlier pardon', async () => {
    const latest = () => team.admin.records.latest(SUSPENDED.kind, agentTag(team.caller.node.team.id, 'idle')).bytes
    const idle = identity(world.invite('idle'))
    await team.suspend('idle', { force: true })
    const suspension = latest()
    await team.unsuspend('idle')
    const pardon = latest()
    await tell({ kind: 'team-records', records: [suspension] })
    ;(await connect(idle)).close()
    await team.suspend('idle')
    await assert.rejects(connect(idle, pack({ ...unpack(idle.credential), pardon })), { reason: 'suspended' })
  })

  it("cannot replay a revoked agent's manifest, or a node's earlier one", async () => {
    const [gone, left] = ['gone', 'left'].map((agent) => identity(world.invite(agent)))
    const replay = { kind: 'records', parcels: [parcelOf(gone), parcelOf(left)] }
    await tell(replay)
    assert.ok(['gone', 'left'].every((name) => team.seen('peer.listed').some(({ agent }) => agent === name)))
    await team.revoke('gone')
    await tell({ kind: 'records', parcels: [parcelOf(left, { sequence: 2, left: true })] })
    team.events.length = 0
    await tell(replay)
    assert.deepEqual(team.seen('peer.listed'), [])
  })

  it('gets no more instances listed than its invite allows, and no more than twice that connected', async () => {
    const invite = world.invite('flood', { limits: { instances: 2 } })
    const [first, second] = [await connect(identity(invite)), await connect(identity(invite))]
    const others = [await connect(identity(invite)), await connect(identity(invite))]
    await assert.rejects(connect(identity(invite)), { reason: 'surplus' })
    for (const channel of [first, second, ...others]) channel.sever()
    const channel = await connect(identity(world.invite('rogue')))
    channel.send(frameMessage({ kind: 'records', parcels: times(30, () => parcelOf(identity(invite))) }))
    await world.advance(20)
    assert.equal((await team.listedBy(team.caller)).filter((agent) => agent === 'flood').length, 2)
  })
})

describe("one invite's manifests", () => {
  function startCatalog() {
    const clock = new VirtualClock(new Timeline())
    const catalog = new Catalog({ clock, events: {}, roster: { barOn() {} }, self: { principal: { id: 'self' } } })
    const add = (id, { invite = 'flood', bytes = new Uint8Array(1), ...changes } = {}) =>
      catalog.add(
        { author: { id, invite, expiresAt: Infinity, limits: { instances: 2 } }, body: manifestOf(changes), bytes },
        HOUR
      )
    return { catalog, add }
  }

  it('take a bounded part of the catalog, by count and by size', () => {
    const large = new Uint8Array(limits.manifestBytes)
    for (const [bytes, most] of [
      [undefined, 2 + limits.departedPerInvite],
      [large, limits.catalogBytesPerInvite / large.length]
    ]) {
      const { catalog, add } = startCatalog()
      for (let count = 0; count < most + 10; count++) add(`node${count}`, { bytes })
      assert.deepEqual([catalog.size, catalog.listedCount], [most, 2])
      assert.ok(add('node0', { bytes, sequence: 2 }) && add('honest', { bytes, invite: 'other' }))
    }
  })

  it('are listed in the order that they came, as places come free', () => {
    const { catalog, add } = startCatalog()
    const listed = () =>
      catalog
        .listed()
        .map(({ id }) => id)
        .toSorted()
    for (const id of ['ccc', 'ddd', 'aaa', 'bbb']) add(id)
    assert.deepEqual(listed(), ['ccc', 'ddd'])
    add('ccc', { sequence: 2, left: true })
    assert.deepEqual(listed(), ['aaa', 'ddd'])
    add('ddd', { sequence: 2, invite: 'renewed' })
    assert.deepEqual(listed(), ['aaa', 'bbb', 'ddd'])
  })
})
