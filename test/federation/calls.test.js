import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { errorOf, MINUTE, never, SECOND, times, untilAborted } from '../delivery/team.js'
import { startPartners, startTeams } from './teams.js'

describe('work across two teams', () => {
  it('finds and calls what is granted, under the names that each team gave the other', async () => {
    const stage = await startTeams('acme', 'globex')
    const { acme, globex } = stage
    const [billing, shop] = [await acme.start('billing'), await globex.start('shop', { roles: ['operator'] })]
    const input = { type: 'object', description: 'x'.repeat(2000) }
    await stage.provide(billing, 'verify', { description: 'Checks', input }, ({ ctx }) => ctx.caller)
    await acme.add(globex, { as: 'buyer' })
    await globex.add(acme, { as: 'bank' })
    assert.deepEqual(await stage.run(shop.node.find()), [])

    await acme.grant('buyer', ['verify'])
    const [found, ...others] = await stage.run(shop.node.find())
    assert.deepEqual([found.name, found.description, found.input, others], ['bank/verify', 'Checks', input, []])
    assert.equal(found.providers[0].agent, 'bank/billing')
    for (const to of [undefined, 'billing', 'bank/billing', billing.node.id]) {
      const { agent, roles, team } = await stage.run(shop.node.call('bank/verify', {}, { to }))
      assert.deepEqual([agent, roles, team], ['buyer/shop', ['buyer/operator'], globex.id])
    }
    const calls = stage.seen('partner.call').filter(({ capability }) => capability === 'verify')
    assert.deepEqual(
      calls.map(({ node, partner, caller }) => [node, partner, caller.agent]),
      times(4, () => ['acme-billing', 'buyer', 'buyer/shop'])
    )
  })

  it("never gives an unqualified call to a partner that announces the same name, nor counts it in the team's", async () => {
    const stage = await startPartners(['verify'])
    const own = await stage.globex.start('billing')
    await stage.provide(stage.billing, 'verify', {}, () => 'theirs')
    const handle = await stage.provide(own, 'verify', {}, () => 'ours')
    assert.equal(await stage.call('acme/verify'), 'theirs')
    assert.deepEqual(new Set(await stage.callAll(50, 'verify')), new Set(['ours']))
    const agentsOf = async (name) => (await stage.run(stage.shop.node.callAll(name))).map(({ agent }) => agent)
    assert.deepEqual([await agentsOf('verify'), await agentsOf('acme/verify')], [['billing'], ['acme/billing']])
    assert.deepEqual(await agentsOf('reach.status'), ['billing', 'seed', 'shop'])

    handle.withdraw()
    for (const to of [undefined, 'billing', 'acme/billing', stage.billing.node.id])
      await stage.fails(stage.shop.node.call('verify', 1, { to }), 'NO_PROVIDER', 'not-run')
    await stage.fails(stage.shop.node.call('verify'), 'NO_PROVIDER', 'not-run', /granted it: call "acme\/verify"/)
    assert.doesNotMatch((await stage.run(errorOf(stage.shop.node.call('other')))).message, /acme\/other/)
    await stage.fails(stage.shop.node.call({ intent: 'verify' }), 'NO_PROVIDER', 'not-run')
    assert.equal(stage.runsAt(stage.billing).length, 2)
    assert.equal(await stage.call({ intent: 'verify' }, 1, { to: 'acme/billing' }), 'theirs')
  })

  it('keeps apart the keys of two agents with one name, and keeps a key when the partner is renamed', async () => {
    const stage = await startPartners(['charge'])
    const namesake = await stage.acme.start('shop')
    await stage.provide(stage.billing, 'charge', {}, () => stage.runs.length)
    const theirs = () => stage.call('acme/charge', 1, { key: 'k' })
    assert.deepEqual([await theirs(), await stage.run(namesake.node.call('charge', 1, { key: 'k' }))], [1, 2])
    await stage.acme.remove('globex')
    await stage.acme.add(stage.globex, { as: 'buyer' })
    await stage.acme.grant('buyer', ['charge'])
    await stage.world.advance(3 * SECOND)
    assert.equal(await theirs(), 1)
  })

  it('carries progress, questions and cancellation', async () => {
    const stage = await startPartners(['draft'])
    await stage.provide(stage.billing, 'draft', {}, async ({ ctx }) => {
      await ctx.progress(await ctx.ask('Which?'))
      return untilAborted(ctx)
    })
    const stop = new AbortController()
    const options = { onAsk: (question) => `${question} This.`, onProgress: (told) => stop.abort(told) }
    const calling = stage.shop.node.call('acme/draft', 1, { ...options, signal: stop.signal })
    await stage.fails(calling, 'CANCELED', 'unknown', /Which\? This\./)
    await stage.run(() => stage.runs[0].ctx.signal.aborted)
  })

  it('runs tasks once through restarts of both sides, for a provider that was asleep', async () => {
    const stage = await startPartners(['build'])
    const { billing, shop } = stage
    const provide = () =>
      stage.provide(billing, 'build', { concurrency: 1 }, ({ input, sleep }) => sleep(input).then(() => input))
    const sent = []
    for (const ms of [1, 2, 3]) sent.push(await stage.run(shop.node.send('acme/build', ms * SECOND)))
    await shop.restart()
    await stage.world.advance(MINUTE)
    await provide()
    await stage.started(3)
    shop.crash()
    await stage.world.advance(5 * SECOND)
    await billing.restart()
    await provide()
    await shop.restart()
    const results = await stage.run(Promise.all(sent.map(({ id }) => shop.node.task(id).result())))
    assert.deepEqual([results, stage.runs.length], [[1000, 2000, 3000], 3])
  })

  it("frees the slot of a question whose sender has gone, without calling the partner's built-ins", async () => {
    const stage = await startPartners(['draft'])
    await stage.provide(stage.billing, 'draft', { idempotent: true }, ({ ctx }) => ctx.ask('Which?'))
    await stage.run(stage.shop.node.send('acme/draft'))
    const { ctx } = await stage.started()
    stage.shop.crash()
    await stage.world.advance(9 * MINUTE)
    assert.equal(ctx.signal.aborted, false)
    await stage.run(() => ctx.signal.aborted, 2 * MINUTE)
    assert.ok(!stage.seen('call.started').some(({ capability }) => capability === 'reach.task.wanted'))
  })

  it('sees a cycle through both teams that would wait for its own slot', async () => {
    const stage = await startPartners(['ping'])
    await stage.globex.grant('acme', ['pong'])
    await stage.provide(stage.billing, 'ping', { concurrency: 1 }, ({ ctx }) => ctx.call('globex/pong'))
    await stage.provide(stage.shop, 'pong', {}, ({ ctx }) => ctx.call('acme/ping'))
    assert.ok((await stage.time(() => stage.fails(stage.shop.node.call('acme/ping'), 'LOOP', 'failed'))) < SECOND)
  })

  it("passes on the errors that a handler makes itself, and a schema's", async () => {
    const stage = await startPartners(['verify'])
    await stage.provide(stage.billing, 'verify', { input: { type: 'number' } }, () => {
      throw new ReachError('UNPAID', 'Invoice 7 is unpaid.', { details: { due: 12 }, final: true })
    })
    const { details } = await stage.fails(stage.shop.node.call('acme/verify', 7), 'UNPAID', 'failed', /7 is unpaid/)
    assert.deepEqual(details, { due: 12 })
    await stage.fails(stage.shop.node.call('acme/verify', '7'), 'INVALID_INPUT', 'not-run', /number/)
  })

  it("delivers granted events from the first, and gives a partner's group no share of the team's", async () => {
    const stage = await startPartners([], ['paid'])
    const { acme, globex, billing, shop } = stage
    const got = { ours: [], theirs: [], lone: [], wrong: [] }
    const hear = (list) => (value, ctx) =>
      void got[list].push(list === 'lone' ? `${ctx.event} ${ctx.caller.agent}` : value)
    acme.seed.node.subscribe('paid', { group: 'books' }, hear('ours'))
    for (const { node } of [shop, globex.seed]) node.subscribe('acme/paid', { group: 'books' }, hear('theirs'))
    shop.node.subscribe('acme/paid', hear('lone'))
    for (const event of ['paid', 'acme/private']) shop.node.subscribe(event, hear('wrong'))
    await stage.world.advance(SECOND)
    const values = times(20, (index) => index)
    for (const value of values) for (const event of ['paid', 'private']) billing.node.publish(event, value)
    await stage.world.advance(SECOND)
    got.theirs.sort((a, b) => a - b)
    assert.deepEqual(got, { ours: values, theirs: values, lone: values.map(() => 'acme/paid acme/billing'), wrong: [] })
    assert.throws(() => shop.node.publish('acme/paid', 1), { code: 'INVALID_OPTION' })

    await acme.withdraw('globex', [], ['paid'])
    billing.node.publish('paid', 20)
    await stage.world.advance(SECOND)
    assert.deepEqual([got.ours.length, got.theirs.length], [21, 20])
  })

  describe('that is not granted', () => {
    it('is denied at once and once, alike for what exists and what does not', async () => {
      const stage = await startPartners(['verify'])
      await stage.provide(stage.billing, 'secret', {}, () => 1)
      const messages = []
      for (const name of ['secret', 'absent', 'reach.status']) {
        const calling = stage.shop.node.call(`acme/${name}`, 1, { waitForProvider: true })
        const ms = await stage.time(async () =>
          messages.push((await stage.fails(calling, 'DENIED', 'not-run')).message.replace(name, ''))
        )
        assert.ok(ms < 100, `${ms} ms`)
      }
      assert.equal(new Set(messages).size, 1)
      const task = await stage.run(stage.shop.node.send('acme/secret'))
      await stage.fails(task.result(), 'DENIED', 'not-run')
      assert.deepEqual(stage.seen('call.retried'), [])
      await stage.fails(stage.shop.node.call('acme/verify'), 'NO_PROVIDER', 'not-run')
      await stage.fails(stage.shop.node.call('akme/verify'), 'NO_PROVIDER', 'not-run', /no partner "akme"/)
    })

    for (const [how, end] of Object.entries({
      withdrawn: ({ acme }) => acme.withdraw('globex', ['work']),
      'ended by removing the partner': ({ acme }) => acme.remove('globex')
    })) {
      it(`stops queued and running work when a grant is ${how}, and leaves the team's own`, async () => {
        const stage = await startPartners(['work'])
        const { acme, billing, shop } = stage
        await stage.provide(billing, 'work', { concurrency: 1 }, ({ ctx, input }) => input ?? untilAborted(ctx))
        const running = errorOf(shop.node.call('acme/work'))
        const { ctx } = await stage.started()
        const queued = await stage.run(shop.node.send('acme/work', 'queued'))
        await stage.run(queued.accepted())
        const waiting = errorOf(shop.node.call('acme/work', 'waiting'))
        const own = acme.seed.node.call('work', 'own')
        await end(stage)
        const endings = await stage.run(Promise.all([running, errorOf(queued.result()), waiting]), SECOND)
        assert.deepEqual(
          endings.map(({ code, outcome }) => `${code} ${outcome}`),
          ['DENIED unknown', 'DENIED not-run', 'DENIED not-run']
        )
        assert.deepEqual([ctx.signal.aborted, await stage.run(own), stage.runs.length], [true, 'own', 2])
        await stage.world.advance(20 * SECOND)
        assert.deepEqual(await stage.namesFoundBy(shop), [])
        assert.ok((await stage.time(() => stage.fails(shop.node.call('acme/work'), 'DENIED', 'not-run'))) < 100)
      })
    }

    it('is dropped from the inbox of a provider that was down when the grant was withdrawn', async () => {
      const stage = await startPartners(['work'])
      const { acme, billing, shop } = stage
      await stage.provide(billing, 'work', { concurrency: 1 }, never)
      void errorOf(acme.seed.node.call('work'))
      await stage.started()
      const task = await stage.run(shop.node.send('acme/work'))
      await stage.run(task.accepted())
      billing.crash()
      await acme.withdraw('globex', ['work'])
      await billing.restart()
      await stage.provide(billing, 'work', {}, () => 'ran')
      await stage.world.advance(10 * SECOND)
      assert.deepEqual([(await stage.run(errorOf(task.result()))).code, stage.runs.length], ['DENIED', 1])
    })
  })
})
