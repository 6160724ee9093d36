import assert from 'node:assert/strict'
import { digestOf } from '../../dist/src/protocol/codec.js'
import { ACCEPTED, ANSWER, CONFIRM, PIECE } from '../../dist/src/protocol/envelopes.js'
import { decodeValue } from '../../dist/src/protocol/values.js'
import { assertBetween, errorOf, limits, never, SECOND, times } from '../delivery/team.js'
import { startPartners, startTeams } from './teams.js'

const large = (title) => ({ type: 'object', title, description: 'x'.repeat(2000) })

describe('what a partner can learn or do', () => {
  it('hears no name, schema, tag, event, error or chain that was not granted', async () => {
    const stage = await startPartners(['verify', 'broken', 'resting'], ['paid'])
    const { acme, globex, shop } = stage
    await globex.grant('acme', ['lookup'], ['sold'])
    const front = await acme.start('front', { settings: { tags: { zone: 'secret-zone' } } })
    const back = await acme.start('secret-agent')
    const declared = { aliases: ['secret-alias'], tags: { tier: 'secret-tag' }, description: 'shown-description' }
    await stage.provide(front, 'verify', declared, ({ ctx }) => ctx.call('secret-step'))
    await stage.provide(front, 'secret-neighbour', { input: large('secret-schema') }, () => 1)
    await stage.provide(front, 'broken', {}, ({ ctx, input }) => ctx.call(input ? 'secret-failing' : 'secret-typo'))
    ;(await stage.provide(front, 'resting', {}, () => 1)).setReady(false, 'secret-reason')
    const onAsk = () => Promise.reject(new Error('secret-prompt'))
    await stage.provide(back, 'secret-step', {}, ({ ctx }) => ctx.call('globex/lookup', 1, { onAsk }))
    await stage.provide(back, 'secret-failing', {}, () => Promise.reject(new Error('secret-database is down')))
    await stage.provide(shop, 'lookup', {}, ({ ctx }) => ctx.ask('?').catch(() => 'looked up'))
    front.node.declareEvent('secret-event', { schema: large('secret-event-schema') })
    front.node.declareEvent('paid', { description: 'shown-event' })
    front.node.subscribe('globex/sold', { group: 'secret-group', schema: { title: 'secret-filter' } }, () => {})
    await stage.world.advance(SECOND)

    assert.deepEqual(await stage.namesFoundBy(shop), ['acme/broken', 'acme/resting', 'acme/verify', 'lookup'])
    assert.deepEqual(
      (await stage.run(shop.node.findEvents())).map(({ name }) => name),
      ['acme/paid', 'sold']
    )
    assert.equal(await stage.call('acme/verify'), 'looked up')
    for (const input of [0, 1]) await stage.fails(shop.node.call('acme/broken', input), 'HANDLER_FAILED', 'failed')
    front.node.publish('secret-event', {})
    await stage.world.advance(5 * SECOND)

    // An agent that calls a partner shows its own credential, in the handshake and not on a channel.
    const heard = Buffer.concat(globex.heard).toString('latin1')
    assert.deepEqual(heard.match(/secret[\w-]*/g), null)
    assert.match(heard, /shown-description[^]*shown-event/)
    assert.ok(stage.seen('partner.withheld').some(({ message }) => message.includes('secret-database')))
  })

  it("is shown only those names in an invite's limits that are granted to it, or are its own", async () => {
    const stage = await startPartners(['verify', 'build'])
    const { acme, globex, shop } = stage
    const provide = ['veri*', 'secret-payroll', 'paid']
    const limited = await acme.start('limited', {
      limits: { provide, call: ['secret-ledger', 'secret-bank/*', 'globex/sold'] }
    })
    await stage.provide(limited, 'verify', {}, () => 'verified')
    assert.equal(await stage.call('acme/verify'), 'verified')
    const rogue = await globex.rogue('rogue')
    await rogue.link(limited)
    await stage.world.advance(SECOND)
    for (const bytes of [globex.heard, rogue.credentials]) {
      const names = Buffer.concat(bytes)
        .toString('latin1')
        .match(/secret|paid|veri\*|globex\/sold/g)
      assert.deepEqual(new Set(names), new Set(['veri*', 'globex/sold']))
    }

    // The two are connected already, by a handshake in which the event's name was sealed.
    const got = []
    shop.node.subscribe('acme/paid', (value) => void got.push(value))
    await acme.grant('globex', [], ['paid'])
    await stage.world.advance(3 * SECOND)
    limited.node.publish('paid', 7)
    await stage.run(() => got.length > 0, SECOND)
  })

  it('hears nothing when something ungranted changes, nor of an agent that wants nothing of it', async () => {
    const stage = await startPartners(['verify'])
    const { acme, globex, billing } = stage
    await stage.provide(billing, 'verify', {}, () => 1)
    const rogue = await globex.rogue('rogue')
    const [talk, link] = [await rogue.open(acme.seed, 'partner'), await rogue.link(billing)]
    await stage.world.advance(SECOND)
    const count = () => [talk.messages.filter(({ kind }) => kind !== 'ping').length, link.frames().length]
    const [before, dials] = [count(), globex.seed.traffic.dials]
    assert.ok(talk.messages.some(({ kind, id }) => kind === 'manifest' && id === billing.node.id))
    const quiet = await acme.start('quiet')
    await stage.provide([billing, quiet], 'secret', {}, () => 1)
    await stage.world.advance(5 * SECOND)
    assert.deepEqual([count(), globex.seed.traffic.dials, rogue.gossip], [before, dials, []])
    assert.ok(!Buffer.concat(globex.heard).includes(quiet.node.id))
  })

  it('gets one answer for the ungranted, the absent, the built-in and their schemas, whatever its roles', async () => {
    const stage = await startPartners(['verify'])
    const { acme, globex, billing } = stage
    const [shown, hidden] = [large('shown'), large('hidden')]
    await stage.provide(billing, 'verify', { input: shown, aliases: ['check'] }, () => 1)
    await stage.provide(billing, 'secret', { input: hidden, concurrency: 2 }, never)
    billing.node.subscribe('paid', { group: 'books' }, () => assert.fail('A partner published to the team'))
    void errorOf(acme.seed.node.call('secret', {}))
    await stage.started()

    const link = await (await globex.rogue('billing', { roles: ['operator'] })).link(billing)
    const absent = await link.ask('absent')
    assert.deepEqual([absent.body.code, absent.body.outcome], ['DENIED', 'not-run'])
    const builtIns = ['status', 'peers', 'tasks.list', 'task.wanted', 'records.list', 'partners.contacts', 'none']
    for (const name of ['secret', 'check', 'acme/secret', ...builtIns.map((action) => `reach.${action}`)]) {
      assert.deepEqual(await link.ask(name, {}), absent, name)
      link.send({ kind: 'watch', capability: name })
    }
    assert.deepEqual(await link.ask('_shares/paid/books'), await link.ask('_shares/unpaid/none'))
    assert.deepEqual(await link.ask('_schema', digestOf(JSON.stringify(hidden))), absent)
    assert.equal(decodeValue((await link.ask('_schema', digestOf(JSON.stringify(shown)))).body), JSON.stringify(shown))
    link.send({ kind: 'watch', capability: 'verify' })
    await stage.world.advance(100)
    const vacancies = link.frames().filter(({ kind }) => kind === 'vacant')
    assert.deepEqual([vacancies.map(({ capability }) => capability), stage.runs.length], [['verify'], 1])
    const { partner, caller, reason, capability } = stage.seen('partner.refused')[1]
    assert.deepEqual([partner, caller.agent, reason, capability], ['globex', 'globex/billing', 'not-granted', 'secret'])
  })

  it('cannot open the catalog, ask the DHT, or serve as a seed', async () => {
    const stage = await startPartners(['verify'])
    const { acme, globex, billing } = stage
    await stage.provide(billing, 'verify', {}, () => 1)
    const rogue = await globex.rogue('rogue')
    await rogue.link(billing)
    await stage.world.advance(3 * SECOND)
    assert.deepEqual(await stage.run(rogue.network.findPeer(acme.seed.node.id)), [])
    await assert.rejects(rogue.open(billing, 'catalog'), { name: 'DialError' })
    assert.equal(stage.seen('partner.refused').at(-1).reason, 'protocol')
    await assert.rejects(globex.start('lost', { seeds: [acme.port] }), { code: 'WRONG_TEAM' })
  })

  it('gives a partner of a partner nothing, by any way', async () => {
    const stage = await startTeams('acme', 'globex', 'initech')
    const { acme, globex, initech } = stage
    for (const [one, other] of [
      [acme, globex],
      [globex, acme],
      [globex, initech],
      [initech, globex],
      [initech, acme]
    ])
      await one.add(other)
    await acme.grant('globex', ['verify'])
    await globex.grant('initech', ['verify', 'order'])
    await stage.provide(acme.seed, 'verify', {}, () => 'verified')
    await stage.provide(globex.seed, 'order', {}, () => 'ordered')
    assert.equal(await stage.run(globex.seed.node.call('acme/verify')), 'verified')
    const { node } = initech.seed
    assert.deepEqual(
      (await stage.run(node.find())).map(({ name }) => name),
      ['globex/order']
    )
    await stage.fails(node.call('globex/verify'), 'NO_PROVIDER', 'not-run')
    await stage.fails(node.call('acme/verify'), 'DENIED', 'not-run', /has not added this team's card/)
    await assert.rejects(node.call('globex/acme/verify'), { code: 'INVALID_OPTION' })
    assert.throws(() => globex.grant('initech', ['acme/verify']), /only that team can grant it/)
    const rogue = await initech.rogue('rogue')
    await assert.rejects(rogue.open(acme.seed, 'link'), { reason: 'other-team' })
    assert.equal((await (await rogue.link(globex.seed)).ask('acme/verify')).body.code, 'DENIED')
    assert.ok(!Buffer.concat(initech.heard).includes(acme.id))
  })

  it("takes at most half of a queue and of the store, and the team's own work goes on", async () => {
    const stage = await startPartners(['work', 'keep'])
    const { acme, globex } = stage
    const small = await acme.start('small', { settings: { maxStoredBytes: 100_000 } })
    await stage.provide(small, 'work', { concurrency: 1 }, never)
    await stage.provide(small, 'keep', {}, () => 'x'.repeat(20_000))
    const link = await (await globex.rogue('rogue')).link(small)
    times(limits.partner.queuedJobs + 11, () => link.request('work'))
    await stage.world.advance(100)
    const count = (test) => link.frames().filter(test).length
    assert.equal(
      count(({ kind, queued }) => kind === ACCEPTED && queued),
      limits.partner.queuedJobs
    )
    assert.equal(
      count(({ kind, body }) => kind === ANSWER && body.code === 'BUSY' && /first 512 places/.test(body.message)),
      10
    )
    await stage.run((await stage.run(acme.seed.node.send('work'))).accepted())

    const codes = []
    for (const digit of '12345') {
      const { body } = await link.ask('keep', 0, { key: `d-${digit.repeat(32)}`, fingerprint: '0'.repeat(32) })
      codes.push(body.code ?? 'kept')
    }
    assert.deepEqual(codes, ['kept', 'kept', 'kept', 'STORE_FULL', 'STORE_FULL'])
    assert.equal((await stage.run(acme.seed.node.call('keep', 0, { key: 'own' }))).length, 20_000)
  })

  it("is not told of a limit that is the team's own", async () => {
    const stage = await startPartners(['work'])
    const slow = await stage.acme.start('slow')
    await stage.provide(slow, 'work', { rateLimit: { calls: 1, perMs: 60 * SECOND } }, () => 1)
    const link = await (await stage.globex.rogue('rogue')).link(slow)
    await link.ask('work')
    const { code, message } = (await link.ask('work')).body
    assert.deepEqual([code, message], ['BUSY', 'The partner is at one of its limits. Call more slowly.'])
  })

  it('is remembered only so many unconfirmed answers, over all its nodes', async () => {
    const stage = await startPartners(['work'])
    const { exchanges } = limits.partner
    // The limit is lowered, since the real one would cost this test a second.
    limits.partner.exchanges = 10
    try {
      const links = []
      for (const agent of ['one', 'two']) links.push(await (await stage.globex.rogue(agent)).link(stage.billing))
      const codeOf = async (link) => (await link.ask('absent')).body.code
      for (const link of times(10, (index) => links[index % 2])) assert.equal(await codeOf(link), 'DENIED')
      assert.deepEqual([await codeOf(links[0]), await codeOf(links[1])], ['BUSY', 'BUSY'])
      assert.match((await links[0].ask('absent')).body.message, /limit of \d+ open calls and unconfirmed answers/)
      links[0].send({ kind: CONFIRM, ids: [1] })
      assert.equal(await codeOf(links[0]), 'DENIED')
    } finally {
      limits.partner.exchanges = exchanges
    }
  })

  it("cannot fill the store of a task's sender with progress", async () => {
    const stage = await startPartners(['flood'])
    const maxStoredBytes = 4_000_000
    const { node } = await stage.globex.start('small', { settings: { maxStoredBytes } })
    await stage.provide(stage.billing, 'flood', {}, async ({ ctx }) => {
      for (let count = 0; count < 50; count++) await ctx.progress(new Uint8Array(100_000))
    })
    await stage.run(node.send('acme/flood'))
    await stage.world.advance(5 * SECOND)
    const { storedBytes } = await stage.run(stage.globex.seed.node.call('reach.status', 0, { to: node.id }))
    assertBetween(storedBytes, maxStoredBytes / 2, maxStoredBytes / 2 + limits.updateWindowBytes)
  })

  it('is cut off when it sets aside more memory for unfinished inputs than it may', async () => {
    const stage = await startPartners(['work'])
    const links = []
    const most = limits.partner.heldBytes / limits.payloadBytes
    while (links.length <= most) {
      const link = await (await stage.globex.rogue(`rogue${links.length}`)).link(stage.billing)
      link.send({ kind: PIECE, totalBytes: limits.payloadBytes, offset: 0, bytes: new Uint8Array(1) })
      links.push(link)
      await stage.world.advance(20)
    }
    assert.deepEqual(
      links.map(({ isClosed }) => isClosed),
      [...times(most, () => false), true]
    )
  })
})
