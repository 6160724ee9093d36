import assert from 'node:assert/strict'
import { OWN_TEAM } from '../../dist/src/audit/entries.js'
import { Shelves } from '../../dist/src/audit/shelves.js'
import { startPartners } from '../federation/teams.js'
import { codesOf } from '../trust/team.js'
import { errorOf, limits, MINUTE, onWrite, SECOND, startGovernedTeam, times, withPolicyMoves } from './team.js'

const brief = (entries) =>
  entries.map(({ kind, type, agent, capability }) => [kind, type, agent, capability].join(' ').trim())

describe('the audit log', () => {
  it('holds refusals and changes, and no ordinary call, through a power cut', async () => {
    const team = await startGovernedTeam()
    await team.provideEcho()
    await team.call('echo', 'private input')
    await team.apply([{ deny: 'echo' }])
    await team.run(errorOf(team.caller.node.call('echo', 'private input')))
    await team.run(errorOf(team.ask(team.worker, 'audit', {}, team.caller)))
    await team.run(team.ask(team.worker, 'weight', { weight: 2 }))
    await team.world.advance(1100)
    team.worker.powerCut()
    await team.worker.restart()
    await team.world.advance(10 * SECOND)
    await team.revoke('caller')
    const entries = await team.audit(team.worker)
    assert.deepEqual(brief(entries).slice(0, 5), [
      'admin team.changed',
      'refusal call.denied caller echo',
      'refusal call.denied caller reach.audit',
      'admin operator.action operator reach.weight',
      'admin team.changed'
    ])
    assert.match(
      entries.map(({ detail }) => detail).join('\n'),
      /policy current.*rule 1.*"weight":2.*revoked-agent caller/s
    )
    assert.ok(!JSON.stringify(entries).includes('private input'))
    assert.deepEqual(await team.audit(team.worker, { agent: 'operator' }), [entries[3]])
  })

  it("holds partners' calls, and counts a flood of refusals in a few entries", async () => {
    const team = await startPartners(['quote'])
    withPolicyMoves(team, team.acme.admin, team.acme.seed)
    await team.provide(team.billing, 'quote', {}, () => 5)
    await team.call('acme/quote')
    const link = await (await team.globex.rogue('spy')).link(team.billing)
    for (let round = 0; round < 2; round++) {
      times(1000, (index) => link.request(`guess.${round}.${index}`))
      await team.world.advance(MINUTE)
    }
    const entries = await team.audit(team.billing, { agent: 'globex' })
    assert.equal(brief(entries)[0], 'partner partner.call globex/shop quote')
    assert.ok(entries.length < 130, `${entries.length} entries`)
    assert.equal(
      entries.slice(1).reduce((sum, { count }) => sum + count, 0),
      2000
    )
  })

  it('says what a partner was granted, and tells its removal from its addition', async () => {
    const team = await startPartners(['quote'])
    withPolicyMoves(team, team.acme.admin, team.acme.seed)
    await team.acme.grant('globex', ['pay'], ['paid'])
    await team.acme.remove('globex')
    const entries = await team.audit(team.billing, { kind: 'admin' })
    const gists = entries.map(({ detail }) => /\((.*)\)$/.exec(detail)?.[1])
    assert.ok(gists.includes('added "globex"'), String(gists))
    assert.deepEqual(gists.slice(-3), ['pay, quote, paid (event)', 'nothing', 'removed "globex"'])
  })

  it("gives up only the flooder's own entries when it is full", () => {
    const shelves = new Shelves()
    const sources = [OWN_TEAM, 'intern', ...times(3 * limits.audit.entries, () => 'flooder'), 'intern', OWN_TEAM]
    const evicted = sources.flatMap((source, number) => shelves.add(source, 'refusal', number) ?? [])
    assert.deepEqual([...new Set(evicted.map((number) => sources[number]))], ['flooder'])
    assert.equal(sources.length - evicted.length, limits.audit.entries + 2)
  })

  it('reports a failing disk, lets no approval through unrecorded, and catches up', async () => {
    let isFailing = false
    const wrapStore = onWrite((write) => (isFailing ? Promise.reject(new Error('no space')) : write()))
    const team = await startGovernedTeam({ worker: { wrapStore } })
    await team.provideEcho({ approval: true })
    isFailing = true
    void errorOf(team.caller.node.call('echo', 1))
    const [{ id }] = await team.waiting()
    await team.run(errorOf(team.ask(team.worker, 'approvals.decide', { id, approve: true })))
    await team.world.advance(2 * SECOND)
    assert.deepEqual([team.runs, codesOf(team.worker)], [[], ['STORE_FAILED']])
    isFailing = false
    await team.world.advance(2 * SECOND)
    team.worker.powerCut()
    await team.worker.restart()
    await team.world.advance(10 * SECOND)
    assert.deepEqual(brief(await team.audit(team.worker)), ['approval approval.asked caller echo'])
  })
})
