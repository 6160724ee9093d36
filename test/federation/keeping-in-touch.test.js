import assert from 'node:assert/strict'
import { GRANT } from '../../dist/src/federation/records.js'
import { addressOf } from '../../dist/src/testing/memory-hub.js'
import { revokeAgent } from '../../dist/src/trust/exclusion.js'
import { CURRENT_KEY, TEAM_KEY } from '../../dist/src/trust/membership-records.js'
import { signRecord } from '../../dist/src/trust/signed-records.js'
import { nextTeamKey } from '../../dist/src/trust/team-key.js'
import { signTeamRecord } from '../../dist/src/trust/team-record.js'
import { errorOf, limits, SECOND, times } from '../delivery/team.js'
import { startPartners, startTeams } from './teams.js'

describe('keeping in touch with a partner', () => {
  it('learns its new addresses, keeps them through a restart, and tells them to a new teammate', async () => {
    const stage = await startPartners(['verify'])
    const { acme, globex, billing, shop } = stage
    const provide = () => stage.provide(billing, 'verify', {}, () => 'verified')
    await provide()
    assert.equal(await stage.call('acme/verify'), 'verified')
    await stage.world.advance(2 * SECOND)
    // Nothing on the card answers from here on, and no teammate is up to ask.
    for (const machine of [acme.seed, globex.seed]) machine.crash()
    await shop.restart()
    assert.equal(await stage.call('acme/verify'), 'verified')

    const [before] = billing.node.addresses
    await globex.seed.restart()
    await billing.restart()
    await provide()
    assert.notEqual(billing.node.addresses[0], before)
    await stage.world.advance(2 * SECOND)
    const { node } = await globex.start('newcomer')
    assert.equal(await stage.run(node.call('acme/verify')), 'verified')
  })

  it('calls a partner whose card has no address, once one of its providers has dialled', async () => {
    const stage = await startTeams('acme', 'globex')
    const { acme, globex } = stage
    await globex.add(acme, { addresses: [] })
    await acme.add(globex)
    await acme.grant('globex', ['verify'])
    await stage.provide(acme.seed, 'verify', {}, () => 'verified')
    assert.equal(await stage.run((await globex.start('shop')).node.call('acme/verify')), 'verified')
  })

  it('delivers events to a partner whose card has no address, and whose subscriber has called first', async () => {
    const stage = await startTeams('acme', 'globex')
    const { acme, globex } = stage
    await acme.add(globex, { addresses: [] })
    await globex.add(acme)
    await acme.grant('globex', ['verify'], ['paid'])
    await stage.provide(acme.seed, 'verify', {}, () => 'verified')
    const { node } = await globex.start('shop')
    await stage.run(node.call('acme/verify'))
    const got = []
    node.subscribe('acme/paid', (value) => void got.push(value))
    await stage.world.advance(2 * SECOND)
    acme.seed.node.publish('paid', 7)
    await stage.run(() => got.length > 0, SECOND)
  })

  it('dials no loopback address outside the accepted ranges, and says so', async () => {
    const stage = await startTeams('acme', 'globex')
    const { acme, globex } = stage
    await acme.add(globex)
    await globex.add(acme, { ranges: ['127.0.0.2/32'] })
    await acme.grant('globex', ['verify'])
    await stage.provide(await acme.start('billing'), 'verify', {}, () => 'verified')
    const shop = await globex.start('shop')
    await stage.world.advance(SECOND)
    const { dials } = shop.traffic
    await stage.fails(shop.node.call('acme/verify'), 'UNREACHABLE', 'not-run', /--allow/)
    assert.equal(shop.traffic.dials, dials)
    await globex.add(acme)
    assert.equal(await stage.run(shop.node.call('acme/verify')), 'verified')
  })

  it('unlists it during a partition, and delivers the tasks that waited', async () => {
    const stage = await startPartners(['build'])
    const { acme, billing, shop } = stage
    await stage.provide(billing, 'build', {}, () => 'built')
    assert.deepEqual(await stage.namesFoundBy(shop), ['acme/build'])
    stage.world.partition([acme.seed, billing])
    await stage.world.advance(30 * SECOND)
    assert.deepEqual(await stage.namesFoundBy(shop), [])
    await stage.fails(shop.node.call('acme/build'), 'UNREACHABLE', 'not-run', /"acme" does not answer/)
    const task = await stage.run(shop.node.send('acme/build'))
    stage.world.heal()
    assert.equal(await stage.run(task.result(), 10 * SECOND), 'built')
  })

  it("honours the partner's revocations on every node, and after a restart", async () => {
    const stage = await startPartners(['verify'])
    const { acme, globex, billing, shop } = stage
    await stage.provide(billing, 'verify', {}, () => 'verified')
    const rogue = await globex.rogue('thief')
    const link = await rogue.link(billing)
    assert.ok((await link.ask('verify')).body instanceof Uint8Array)
    const asleep = await acme.start('asleep')
    asleep.crash()
    await stage.run(revokeAgent(globex.admin, 'thief', { force: true }))
    await stage.run(() => link.isClosed, SECOND)
    assert.equal(await stage.call('acme/verify'), 'verified')
    assert.ok(!Buffer.concat(acme.heard).includes('thief'))

    // These two have it from their teammates alone.
    for (const machine of [globex.seed, shop]) machine.crash()
    await asleep.restart()
    await stage.world.advance(SECOND)
    const fresh = await acme.start('fresh')
    await stage.world.advance(SECOND)
    for (const machine of [acme.seed, billing, asleep]) machine.crash()
    await fresh.restart()
    await assert.rejects(rogue.open(fresh, 'link'), { reason: 'revoked' })
  })

  it('drops a provider that the partner has revoked', async () => {
    const stage = await startPartners(['verify'])
    await stage.provide(stage.billing, 'verify', {}, () => 'verified')
    assert.equal(await stage.call('acme/verify'), 'verified')
    await stage.run(revokeAgent(stage.acme.admin, 'billing', { force: true }))
    await stage.world.advance(SECOND)
    assert.deepEqual(await stage.namesFoundBy(stage.shop), [])
  })

  it("follows the partner's new key with no new card, and refuses the old one once it is retired", async () => {
    const stage = await startPartners(['verify'])
    const { globex, billing } = stage
    await stage.provide(billing, 'verify', {}, () => 'verified')
    const old = await globex.rogue('old')
    const key = (globex.admin.key = nextTeamKey(globex.key, new Uint8Array(32)))
    const resigned = globex.admin.records
      .all()
      .map(({ kind, name, version, body }) => signTeamRecord(key, { kind, name, version, body }))
    await globex.publish([...resigned, globex.admin.sign(TEAM_KEY, CURRENT_KEY, { retired: 0 })])
    const renewed = await globex.start('renewed', { key, roles: ['operator'] })
    assert.equal(await stage.run(renewed.node.call('acme/verify')), 'verified')
    await old.link(billing)
    const admin = await stage.world.administrator(renewed, key)
    await stage.run(admin.set(TEAM_KEY, CURRENT_KEY, { retired: 1 }))
    await stage.world.advance(SECOND)
    await assert.rejects(old.open(billing, 'link'), { reason: 'retired' })
    assert.equal(await stage.run(renewed.node.call('acme/verify')), 'verified')
  })

  it("applies the limits of a partner's invite, in the names that its own team uses", async () => {
    const stage = await startPartners(['verify', 'build'], ['paid'])
    for (const name of ['verify', 'build']) await stage.provide(stage.billing, name, {}, () => name)
    const limited = await stage.globex.start('limited', {
      limits: { call: ['acme/verify', 'acme/paid', 'build', 'other/build'] }
    })
    const got = []
    limited.node.subscribe('acme/paid', (value) => void got.push(value))
    assert.equal(await stage.run(limited.node.call('acme/verify')), 'verify')
    assert.equal((await stage.run(errorOf(limited.node.call('acme/build')))).code, 'DENIED')
    await stage.world.advance(SECOND)
    stage.billing.node.publish('paid', 7)
    await stage.run(() => got.length > 0, SECOND)
  })

  describe('through a node of its own that lies', () => {
    /** Globex's card for Acme leads to the liar, which shows what `show` gives it. */
    async function meetLiar() {
      const stage = await startTeams('acme', 'globex', 'initech')
      const { acme, globex } = stage
      let talk
      const liar = await acme.rogue('liar', { port: 6000, onChannel: (end) => (talk = end) })
      await acme.add(globex, { addresses: [] })
      await acme.grant('globex', ['verify', 'build'])
      await globex.add(acme, { addresses: [addressOf(6000)] })
      const { node } = globex.seed
      const found = async () => (await stage.run(node.find())).map(({ name }) => name)
      const finding = found()
      await stage.run(() => talk)
      const grant = acme.admin.records.latest(GRANT.kind, globex.id)
      talk.say({ kind: 'team-records', records: [grant.bytes] })
      talk.say({ kind: 'level' })
      await finding
      const manifest = (names, { by = liar, audience = globex.id, sequence = 1 } = {}) => {
        const offers = names.map((name) => ({ name, description: '', idempotent: false, concurrency: 1 }))
        const body = { kind: 'manifest', sequence, incarnation: '0'.repeat(20), addresses: [], tags: {}, weight: 1 }
        return signRecord(by.self, { ...body, offers, left: false }, audience ?? undefined).bytes
      }
      const say = async (message) => {
        talk.say(message)
        await stage.world.advance(50)
      }
      const show = (record, id = liar.self.principal.id) => say({ kind: 'manifest', id, record })
      return { stage, grant, found, manifest, say, show, talk }
    }

    const FORGERIES = {
      'signed for another team': ({ manifest, stage }) => [manifest(['verify'], { audience: stage.initech.id })],
      'signed for its own team': ({ manifest }) => [manifest(['verify'], { audience: null })],
      'changed after it was signed': ({ manifest }) => {
        const bytes = Buffer.from(manifest(['verifz']))
        bytes.write('verify', bytes.indexOf('verifz'))
        return [bytes]
      },
      "said to be another node's": ({ manifest, stage }) => [manifest(['verify']), stage.acme.seed.node.id],
      'by a member of a third team': async ({ manifest, stage }) => {
        const by = await stage.initech.rogue('stranger')
        return [manifest(['verify'], { by }), by.self.principal.id]
      }
    }
    for (const [what, forge] of Object.entries(FORGERIES)) {
      it(`hangs up on a manifest ${what}`, async () => {
        const met = await meetLiar()
        await met.show(...(await forge(met)))
        assert.deepEqual([met.talk.isClosed, met.stage.seen('partner.refused')[0].reason], [true, 'forged'])
        assert.deepEqual(await met.found(), [])
      })
    }

    it('is not taken back by a replayed manifest or grant, nor beyond the grant by any manifest', async () => {
      const { stage, grant, found, manifest, say, show } = await meetLiar()
      const first = manifest(['verify', 'build', 'ungranted'])
      await show(first)
      assert.deepEqual(await found(), ['acme/build', 'acme/verify'])
      await show(manifest(['build'], { sequence: 2 }))
      await show(first)
      assert.deepEqual(await found(), ['acme/build'])
      await stage.acme.withdraw('globex', ['build'])
      const later = stage.acme.admin.records.latest(GRANT.kind, stage.globex.id)
      await say({ kind: 'team-records', records: [later.bytes, grant.bytes] })
      assert.deepEqual(await found(), [])
    })

    it('stores only so much of what the partner signs, and only what is meant for it', async () => {
      const { stage, say } = await meetLiar()
      const signed = (kind, name, body) => signTeamRecord(stage.acme.key, { kind, name, version: 1, body }).bytes
      const padding = new Uint8Array(limits.teamRecordBytes - 1000)
      const fitting = Math.floor(limits.partner.recordBytes / limits.teamRecordBytes)
      for (const record of times(fitting + 1, (index) => signed('revoked-invite', `${index}`, padding)))
        await say({ kind: 'team-records', records: [record] })
      await say({ kind: 'team-records', records: [signed('policy', 'current', {})] })
      assert.deepEqual(
        stage.seen('record.refused').map(({ reason }) => reason),
        ['full', 'forged']
      )
      assert.equal(stage.seen('team.changed').filter(({ kind }) => kind === 'revoked-invite').length, fitting)
    })
  })
})
