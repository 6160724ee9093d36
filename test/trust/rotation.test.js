import assert from 'node:assert/strict'
import { z } from 'zod'
import { describeInvites } from '../../dist/src/trust/exclusion.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { retireOldKeys, rotateTeamKey } from '../../dist/src/trust/rotation.js'
import { nextTeamKey } from '../../dist/src/trust/team-key.js'
import { signTeamRecord } from '../../dist/src/trust/team-record.js'
import { MINUTE, SECOND, times } from '../delivery/team.js'
import { codesOf, startAdministeredTeam } from './team.js'

const NOTE = { kind: 'note', schema: z.string() }
const renew = (team, { node }, terms) => team.run(node.renewInvite(team.world.inviteText(node.name, terms)))

describe('a renewed invite', () => {
  it('is taken by a caller and a provider in mid-work, which outlasts the old ones and runs once', async () => {
    const team = await startAdministeredTeam({ workers: 0 })
    const invites = ['from', 'to'].map((agent) => team.world.invite(agent, { lifeMs: 20 * SECOND }))
    const [from, to] = [
      await team.start('from', { invite: invites[0] }),
      await team.start('to', { invite: invites[1] })
    ]
    await team.provideEcho({ concurrency: 2 }, 10 * SECOND, [to])
    await team.provide(from, 'roles', {}, ({ ctx }) => ctx.caller.roles)
    await team.provide(to, 'their-roles', {}, ({ ctx }) => ctx.caller.roles)
    const rolesSeen = () => team.run(Promise.all(['roles', 'their-roles'].map((name) => from.node.call(name))))
    assert.deepEqual(await rolesSeen(), [[], []])
    const tasks = await team.run(Promise.all(times(4, (index) => from.node.send('echo', index))))
    await team.run(Promise.all(tasks.map((task) => task.accepted())))
    const results = Promise.all([...tasks.map((task) => task.result()), from.node.call('echo', 4)])
    team.events.length = 0

    await renew(team, from, { roles: ['auditor'] })
    await renew(team, to)
    await team.world.advance(SECOND)
    for (const { terms } of invites) await team.revokeInvite(terms.id, { force: true })
    assert.deepEqual(await team.run(results), [0, 1, 2, 3, 4])
    assert.equal(team.runsOf('echo').length, 5)
    assert.deepEqual(await rolesSeen(), [['auditor'], ['auditor']])
    assert.deepEqual([team.seen('peer.unlisted'), from.problems, to.problems], [[], [], []])
    assert.deepEqual(
      team.seen('invite.renewed').map(({ previous }) => previous),
      invites.map(({ terms }) => terms.id)
    )
  })

  it('must be sound and of the same agent, and brings a revoked node back', async () => {
    const team = await startAdministeredTeam()
    const { worker, world } = team
    await team.provideWork()
    const earlier = world.inviteText('worker1')
    await team.revoke('worker1')
    await world.advance(SECOND)
    for (const [invite, code] of [
      [world.inviteText('other'), 'INVALID_INVITE'],
      [world.inviteText('worker1', { team: 'other' }), 'WRONG_TEAM'],
      [world.inviteText('worker1', { lifeMs: -1 }), 'INVALID_INVITE'],
      [earlier.slice(0, -5), 'INVALID_INVITE'],
      [earlier, 'REVOKED'],
      [undefined, 'INVALID_OPTION']
    ]) {
      await assert.rejects(worker.node.renewInvite(invite), { code })
    }
    await renew(team, worker)
    assert.equal(await team.call('work', 0, { waitForProvider: true }), 'worker1')
  })
})

describe("rotating the team's key", () => {
  let team, first, second, stale
  const put = (record) => team.operator.node.call('reach.records.put', { records: [record.bytes] }, { to: 'caller' })
  const note = (key, name) => signTeamRecord(key, { kind: 'note', name, version: 2 ** 50, body: 'stray' })

  before(async () => {
    team = await startAdministeredTeam({ workers: 2 })
    first = team.admin.key
    await team.provideWork([team.worker])
    await team.run(team.admin.set(NOTE, 'kept', 'from the first key'))
    stale = team.world.invite('worker2')
    await team.revoke('worker2')
    await team.world.advance(10)
    await team.start('reinvited', { agent: 'worker2' })
    await assert.rejects(team.run(retireOldKeys(team.admin)), /only one key/)
    const save = async (key) => (second = key)
    assert.equal((await team.run(rotateTeamKey(team.admin, { seed: Buffer.alloc(32, 2), save }))).key, 2)
  })

  it("keeps the team's id, its revocations, and the invites of both keys", async () => {
    const newcomer = await team.start('newcomer', { invite: team.world.invite('newcomer', { key: second }) })
    assert.equal(await team.run(newcomer.node.call('work')), 'worker1')
    assert.deepEqual(await team.listedBy(newcomer), ['caller', 'operator', 'worker1', 'worker2'])
    await assert.rejects(team.start('stale', { invite: stale }), { code: 'REVOKED' })
  })

  it('stops a home that has the old key, and a thief who rotates it another way', async () => {
    const behind = await team.world.administrator(team.operator, first)
    assert.throws(() => behind.sign(NOTE, 'a', 'b'), /not its newest/)
    const fork = nextTeamKey(first, Buffer.alloc(32, 9))
    await team.fails(put(note(fork, 'forked')), 'DENIED', 'failed', /not in the line/)
    await assert.rejects(team.start('thief', { invite: team.world.invite('thief', { key: fork }) }), {
      code: 'REVOKED'
    })
  })

  it('retires the old key only when forced, while it has running nodes or records of its own', async () => {
    await team.run(put(note(first, 'stray')))
    await assert.rejects(team.run(retireOldKeys(team.admin)), /old key: caller, worker1, worker2\./)
    for (const name of ['caller', 'worker1', 'reinvited', 'operator']) {
      await renew(team, team.world.machines.get(name), { key: second, roles: ['operator'] })
    }
    await team.world.advance(SECOND)
    team.admin = await team.world.administrator(team.operator, second)
    await assert.rejects(team.run(retireOldKeys(team.admin)), /not with the new: note stray\./)
  })

  it('then takes nothing that the old key signs, and keeps what the new one has taken over', async () => {
    const laggard = await team.start('laggard')
    await team.world.advance(SECOND)
    assert.equal((await team.run(retireOldKeys(team.admin, { force: true }))).confirmed, 4)
    await team.world.advance(MINUTE)
    assert.match(laggard.problems[0].message, /retired/)
    await team.fails(put(note(first, 'new')), 'DENIED', 'failed', /retired/)
    await assert.rejects(team.start('late'), { code: 'REVOKED', message: /retired/ })
    assert.deepEqual([await team.call('work'), codesOf(team.worker)], ['worker1', []])

    const invite = team.world.invite('auditor', { key: second, roles: ['operator'] })
    const admin = await team.world.administrator(await team.start('auditor', { invite }), second)
    assert.deepEqual([...admin.records.list(NOTE)], [['kept', 'from the first key']])
    const issued = [stale, parseInvite(team.world.inviteText('zed', { key: second, lifeMs: -1 }))]
    const invites = await team.run(
      describeInvites(
        admin,
        issued.map(({ terms }) => ({ ...terms, invite: terms.id }))
      )
    )
    const states = invites.map(({ agent, key, state, instances }) => `${agent} ${key} ${state} ${instances}`)
    assert.deepEqual(states.slice(-3), ['worker2 1 retired 0', 'worker2 2 valid 1', 'zed 2 expired 0'])
  })
})
