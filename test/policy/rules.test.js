import assert from 'node:assert/strict'
import fc from 'fast-check'
import { findMistakes } from '../../dist/src/policy/mistakes.js'
import { Rulebook } from '../../dist/src/policy/rulebook.js'
import { CURRENT_POLICY, POLICY } from '../../dist/src/policy/schema.js'
import { preparePolicy } from '../../dist/src/policy/signing.js'
import { isDuring } from '../../dist/src/policy/windows.js'
import { signTeamRecord } from '../../dist/src/trust/team-record.js'
import { startPartners, startTeams } from '../federation/teams.js'
import { codesOf } from '../trust/team.js'
import { errorOf, HOUR, MINUTE, never, SECOND, startGovernedTeam, times, withPolicyMoves } from './team.js'

describe('policy', () => {
  let team
  const denied = (calling, message) => team.fails(calling, 'DENIED', 'not-run', message)
  const echo = (...rest) => team.caller.node.call('echo', 1, ...rest)

  describe('in a team', () => {
    beforeEach(async () => {
      team = await startGovernedTeam()
      await team.provideEcho({ aliases: ['repeat'] })
    })

    it('is decided by the first rule that names the capability and the caller', async () => {
      const clerk = await team.start('clerk', { roles: ['finance'] })
      await team.apply([
        { allow: 'ec*', roles: 'finance' },
        { name: 'others', deny: '*' }
      ])
      assert.equal(await team.run(clerk.node.call('echo', 1)), 1)
      team.events.length = 0
      const tookMs = await team.time(() => denied(echo(), /"caller" may not call "echo".*rule 2 \("others"\)/))
      assert.ok(tookMs < 100)
      assert.equal(team.seen('call.sent').length, 1)
      await denied(team.worker.node.call('echo', 1))
      await denied(team.task(await team.send('echo', 1)).result())
      assert.equal(team.runs.length, 1)
    })

    it('holds under an alias, and leaves operator actions and events alone', async () => {
      const heard = []
      team.worker.node.subscribe('news', (value) => heard.push(value))
      await team.apply([{ deny: 'echo' }, { allow: 'repeat' }], { default: 'deny' })
      await denied(team.caller.node.call('repeat', 1), /rule 1/)
      await team.apply([], { default: 'deny' })
      await denied(echo(), /its default/)
      team.caller.node.publish('news', 7)
      await team.run(() => heard.length > 0)
      await team.apply([])
      assert.equal(await team.run(echo()), 1)
    })

    it('is not undone by an old policy sent again, before or after a restart', async () => {
      await team.apply([])
      const old = team.admin.records.latest(POLICY.kind, CURRENT_POLICY)
      const { version } = await team.apply([{ deny: 'echo' }])
      for (let round = 0; round < 2; round++) {
        await team.run(team.ask(team.worker, 'records.put', { records: [old.bytes] }))
        await denied(echo())
        assert.equal((await team.run(team.ask(team.worker, 'policy.show'))).version, version)
        for (const machine of [team.operator, team.caller, team.worker]) machine.powerCut()
        await team.worker.restart()
        await team.provideEcho()
        await denied(team.worker.node.call('echo', 1))
        for (const machine of [team.operator, team.caller]) await machine.restart()
        await team.world.advance(5 * SECOND)
      }
    })

    it('refuses every call under a policy that it cannot read', async () => {
      const body = { default: 'allow', rules: [{ allow: ['*'], fromTheFuture: true }], teams: [] }
      const record = signTeamRecord(team.admin.key, { kind: 'policy', name: CURRENT_POLICY, version: 1, body })
      await team.run(team.admin.publish([record]))
      await denied(echo(), /cannot read/)
      assert.deepEqual(codesOf(team.worker), ['INCOMPATIBLE'])
    })

    it('stops queued work that it now denies, and withholds the result of running work', async () => {
      await team.provide(team.worker, 'slow', { concurrency: 1 }, ({ sleep }) => sleep(5 * SECOND).then(() => 'secret'))
      const running = errorOf(team.caller.node.call('slow'))
      await team.started()
      const queued = await team.send('slow', 2)
      await team.accepted(queued)
      await team.apply([{ deny: 'slow' }])
      await denied(team.task(queued).result())
      assert.deepEqual([(await team.run(running)).code, (await running).outcome], ['DENIED', 'unknown'])
      assert.equal(team.runs.length, 1)
    })

    it('judges a task from the inbox by the policy that came meanwhile', async () => {
      await team.provide(team.worker, 'slow', { concurrency: 1, aliases: ['tardy'] }, never)
      const ids = await team.sendMany(2, (index) => ['tardy', index])
      await team.accepted(...ids)
      team.worker.crash()
      await team.worker.restart()
      await team.apply([{ deny: 'slow' }])
      await team.provide(team.worker, 'slow', { aliases: ['tardy'] }, () => 'ran')
      assert.equal((await team.run(errorOf(team.task(ids[1]).result()))).code, 'DENIED')
      assert.equal(team.runs.length, 1)
    })

    it('limits the rate of each agent, and gives no new burst when it is applied again', async () => {
      const rule = { allow: 'echo', rateLimit: { calls: 2, perMs: MINUTE } }
      await team.apply([rule])
      await team.call('echo', 1, { key: 'first' })
      await team.call('echo', 1, { key: 'first' })
      await team.call('echo', 1)
      await team.apply([{ deny: 'other' }, rule])
      const busy = await team.fails(echo({ timeoutMs: SECOND }), 'BUSY', 'not-run', /rule 2/)
      assert.ok(busy.retryAfterMs > 20 * SECOND)
      assert.ok((await team.time(() => team.run(team.operator.node.call('echo', 1)))) < SECOND)
      assert.ok((await team.time(() => team.run(echo()))) > 20 * SECOND)
    })

    it('shares a rate among callers when asked to', async () => {
      await team.apply([{ allow: 'echo', rateLimit: { calls: 1, perMs: HOUR, shared: true } }])
      await team.run(echo())
      await team.fails(team.operator.node.call('echo', 1), 'BUSY', 'not-run')
    })

    it('keeps to its hours, and still answers a duplicate outside them', async () => {
      // The virtual world begins at 09:00 on a Tuesday in Tokyo.
      const during = { days: 'mon-fri', hours: '09:00-10:00', timeZone: 'Asia/Tokyo' }
      await team.apply([{ allow: 'echo', during }])
      await team.run(echo({ key: 'k' }))
      team.worker.stepClock(HOUR)
      await denied(echo(), /outside mon-fri 09:00-10:00 Asia\/Tokyo/)
      assert.equal(await team.run(echo({ key: 'k' })), 1)
      await team.apply([{ deny: 'echo', during }])
      await team.run(echo())
      team.worker.stepClock(-HOUR)
      await denied(echo(), /during/)
    })

    it('lets a capability name its callers in code, which no policy widens', async () => {
      await team.provide(team.worker, 'pay', { callers: { roles: 'operator', agents: ['worker*'] } }, () => 'paid')
      await team.apply([{ allow: '*' }])
      await denied(team.caller.node.call('pay'), /`callers`/)
      for (const { node } of [team.operator, team.worker]) assert.equal(await team.run(node.call('pay')), 'paid')
      const decision = await team.run(team.ask(team.worker, 'policy.check', { capability: 'pay', agent: 'caller' }))
      assert.deepEqual([decision.isAllowed, decision.decidedBy], [false, 'callers'])
      for (const callers of [{}, { agents: [] }, { agent: 'x' }])
        assert.throws(() => team.worker.node.provide('open', { callers }, never), { code: 'INVALID_OPTION' })
    })
  })

  describe('between teams', () => {
    beforeEach(async () => {
      team = await startPartners(['quote'])
      withPolicyMoves(team, team.acme.admin, team.acme.seed)
      for (const name of ['quote', 'private']) await team.provide(team.billing, name, {}, () => ({ price: 5, cost: 3 }))
    })

    it('narrows a grant, never widens it, and tells the partner nothing of why', async () => {
      const rogue = await (await team.globex.rogue('spy', { roles: ['finance'] })).link(team.billing)
      await team.apply([
        { allow: '*', roles: 'finance', agents: '*' },
        { allow: '*', agents: 'globex/shop' },
        { name: 'secret rule', deny: '*' }
      ])
      assert.equal((await team.call('acme/quote')).price, 5)
      assert.deepEqual(await rogue.ask('quote'), await rogue.ask('absent'))
      await denied(team.shop.node.call('acme/private'))
      assert.ok(!Buffer.concat(team.globex.heard).includes('secret rule'))
    })

    it("counts a partner's agents together, and follows it to a new name", async () => {
      await team.apply([{ allow: 'quote', teams: 'globex', strip: 'cost', rateLimit: { calls: 1, perMs: HOUR } }])
      await team.acme.remove('globex')
      await team.world.advance(2 * SECOND)
      await team.acme.add(team.globex, { as: 'renamed' })
      await team.acme.grant('renamed', ['quote'])
      const [first, second] = [await team.globex.start('first'), await team.globex.start('second')]
      assert.deepEqual(await team.run(first.node.call('acme/quote')), { price: 5 })
      await team.fails(second.node.call('acme/quote'), 'BUSY', 'not-run')
    })
  })

  it("holds a team that takes a partner's name to its rules, and gives one with this team's name nothing", async () => {
    const team = await startTeams('acme', 'globex', 'reborn', 'namesake')
    const { acme, globex, reborn, namesake } = team
    withPolicyMoves(team, acme.admin, acme.seed)
    await team.provide(await acme.start('billing'), 'quote', {}, () => ({ price: 5, cost: 3 }))
    await acme.add(globex)
    await team.apply([
      { allow: 'quote', teams: 'globex', strip: 'cost' },
      { allow: 'quote', teams: 'acme' },
      { allow: 'quote', only: 'cost' }
    ])
    await acme.remove('globex')
    for (const [side, as, seen] of [
      [reborn, 'globex', { price: 5 }],
      [namesake, 'acme', { cost: 3 }]
    ]) {
      await acme.add(side, { as })
      await side.add(acme)
      await acme.grant(as, ['quote'])
      assert.deepEqual(await team.run(side.seed.node.call('acme/quote')), seen)
    }
  })

  it('reads a window by the wall clock of its zone, over midnight and a change of the clocks', () => {
    const night = [{ days: ['fri-sat'], hours: '22:00-06:00', timeZone: 'Europe/Berlin' }]
    for (const [time, expected] of [
      ['2027-03-26T04:00Z', false],
      ['2027-03-26T20:59Z', false],
      ['2027-03-26T21:00Z', true],
      ['2027-03-27T04:59Z', true],
      ['2027-03-27T05:00Z', false],
      ['2027-03-28T03:59Z', true],
      ['2027-03-28T04:00Z', false],
      ['2027-03-28T21:00Z', false]
    ])
      assert.equal(isDuring(night, Date.parse(time)), expected, time)
    assert.ok(isDuring([{ days: ['Sat-Mon'], timeZone: 'UTC' }], Date.parse('2027-03-29T00:00Z')))
  })

  it('refuses each kind of mistake, with its place', () => {
    const teams = [
      ['acme', 'a'],
      ['globex', 'g']
    ]
    for (const [rules, expected] of [
      [[{ agents: 'a' }], /rules\[0\]: needs either/],
      [[{ deny: 'reach.status' }], /operator action/],
      [[{ deny: 'x', strip: 'y' }], /strip: applies only with `allow`/],
      [[{ deny: 'x', agents: 'globx/*' }], /Did you mean "globex"/],
      [[{ deny: 'x', during: { hours: '9:00-09:00', timeZone: 'UTC' } }], /another time/],
      [[{ deny: 'x', during: { timeZone: 'Mars/Olympus' } }], /time zone/],
      [[{ allow: 'x', strip: 'items[].price' }], /A list needs no step/],
      [[{ allow: 'x.*' }, { deny: 'x.y', agents: 'a' }], /rules\[1\]: never decides/],
      [[{ allow: 'x', roles: 'finance' }], /changes nothing/],
      [times(2001, (index) => ({ deny: `x${index}` })), /at most 2000/]
    ])
      assert.throws(() => preparePolicy({ rules }, teams), { code: 'INVALID_OPTION', message: expected })
  })

  it('never calls a rule unreachable that decides some call', () => {
    const some = (...names) => fc.subarray(names, { minLength: 1 })
    const shape = {
      deny: some('a', 'ab', 'a*', 'b', '*'),
      agents: some('x', 'x*', '*', 'p/x', 'p/*'),
      roles: some('r')
    }
    const callers = ['x', 'xy', 'z', 'p/x', 'p/z'].flatMap((agent) =>
      [[], [agent.includes('/') ? 'p/r' : 'r']].map((roles) => ({ agent, roles, team: agent[1] === '/' ? 'P' : 'O' }))
    )
    const property = (rules) => {
      const policy = { default: 'allow', rules, teams: [['p', 'P']] }
      const book = new Rulebook(policy)
      const deciders = callers.flatMap((who) =>
        ['a', 'ab', 'ac', 'b', 'c'].map((name) => book.standingOf(who, { name }).rule.number)
      )
      return findMistakes(policy, policy.teams).every(({ path }) => !deciders.includes(path[1] + 1))
    }
    fc.assert(fc.property(fc.array(fc.record(shape, { requiredKeys: ['deny'] })), property), { seed: 7 })
  })
})
