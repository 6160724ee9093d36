import assert from 'node:assert/strict'
import { revokeAgent } from '../../dist/src/trust/exclusion.js'
import { HOUR, MINUTE, SECOND, assertFailure, errorOf, never, untilAborted } from '../delivery/team.js'
import { codesOf, startAdministeredTeam } from './team.js'

const refusalsOf = (team, agent) => team.seen('peer.refused').filter(({ principal }) => principal?.agent === agent)

describe('revoking an agent', () => {
  it('closes its connections, removes it, tells it why, and leaves its name free', async () => {
    const team = await startAdministeredTeam({ workers: 2 })
    const { worker, world } = team
    await team.provideWork([worker])
    await team.link()
    assert.deepEqual(await team.revoke('worker1'), { confirmed: 2, unconfirmed: [], instances: 1 })
    await world.advance(100)
    assert.deepEqual(await team.listedBy(team.caller), ['operator', 'worker2'])
    assert.deepEqual([worker.connections, codesOf(worker)], [0, ['REVOKED']])
    const changes = team.seen('team.changed').map(({ kind, name }) => `${kind} ${name}`)
    assert.deepEqual(changes, Array(4).fill('revoked-agent worker1'))
    assert.equal(team.seen('peer.barred').length, 3)
    await team.fails(team.caller.node.call('work'), 'NO_PROVIDER', 'not-run')
    assert.match((await team.run(errorOf(worker.node.call('other')))).message, /"worker1" is revoked/)

    await world.advance(40 * SECOND)
    const refusals = refusalsOf(team, 'worker1').filter(({ node }) => node === 'caller')
    assert.deepEqual(
      refusals.map(({ reason }) => reason),
      ['revoked'],
      'its redialling is reported once a minute'
    )
    await assert.rejects(worker.restart(), { code: 'REVOKED' })
    await assert.rejects(worker.restart({ disk: 'empty' }), { code: 'REVOKED', message: /bootstrap peer/ })

    await team.provideWork([await team.start('successor', { agent: 'worker1' })])
    assert.equal(await team.call('work'), 'successor')
  })

  it('holds at a node that restarts, and at one that was offline', async () => {
    const team = await startAdministeredTeam({ workers: 0 })
    const x = await team.start('x', { seeds: [4001, 4002, 4003] })
    const [b, c] = [await team.start('b', { port: 4002 }), await team.start('c', { port: 4003 })]
    await team.world.advance(SECOND)
    // So that x does not hear of it, and goes on dialling.
    team.world.partition([x])
    c.crash()
    await team.revoke('x')
    b.powerCut()
    team.world.partition([x], [b])
    await b.restart()
    await c.restart()
    team.world.partition([x, b])
    await team.run(() => refusalsOf(team, 'x').some(({ node }) => node === 'b'))
    team.world.heal()
    await team.run(() => refusalsOf(team, 'x').some(({ node }) => node === 'c'))
    await team.provideWork([b, c])
    await team.fails(x.node.call('work'), 'NO_PROVIDER', 'not-run', /is revoked/)
    await team.world.advance(15 * SECOND)
    for (const machine of [b, c]) assert.ok(!(await team.listedBy(machine)).includes('x'))
  })

  it('tells a node with no seeds, which was away at the time', async () => {
    const team = await startAdministeredTeam()
    await team.world.advance(2 * SECOND)
    team.caller.crash()
    await team.revoke('caller')
    await team.caller.restart()
    assert.deepEqual(codesOf(team.caller), ['REVOKED'])
  })

  it('loses nothing when two administrators revoke apart', async () => {
    const team = await startAdministeredTeam({ workers: 3 })
    const other = await team.start('other', { roles: ['operator'], skewMs: -HOUR })
    const second = await team.world.administrator(other)
    await team.world.advance(2 * SECOND)
    team.world.partition([other, team.workers[2]])
    await team.run(Promise.all([revokeAgent(team.admin, 'worker1'), revokeAgent(second, 'worker2')]))
    team.world.heal()
    await team.world.advance(30 * SECOND)
    assert.deepEqual(await team.listedBy(team.caller), ['operator', 'other', 'worker3'])
    assert.deepEqual(await team.listedBy(other), ['caller', 'operator', 'worker3'])
  })

  it('takes one invite by its id, and refuses a name or an id that nobody knows', async () => {
    const team = await startAdministeredTeam({ workers: 0 })
    const invites = [team.world.invite('twin'), team.world.invite('twin')]
    const twins = [await team.start('one', { invite: invites[0] }), await team.start('two', { invite: invites[1] })]
    await team.world.advance(SECOND)
    await assert.rejects(team.revoke('twim'), /Did you mean "twin"/)
    await assert.rejects(team.revoke('operator'), /administered/)
    await assert.rejects(team.revokeInvite('0'.repeat(16)), /No invite 0+ is known/)
    await assert.rejects(team.revokeInvite('reach1_secret'), ({ message }) => !message.includes('secret'))
    assert.equal((await team.revoke('elsewhere', { force: true })).confirmed, 3)
    await team.revokeInvite(invites[0].terms.id)
    await team.world.advance(100)
    assert.deepEqual(twins.map(codesOf), [['REVOKED'], []])
    assert.deepEqual(await team.listedBy(team.caller), ['operator', 'twin'])
  })
})

describe("a revoked caller's work", () => {
  it('is aborted if it runs, and never starts if it is queued, at a provider that was down too', async () => {
    const team = await startAdministeredTeam({ workers: 2 })
    const [up, down] = team.workers
    const sender = await team.start('sender')
    const provide = (machines) => team.provide(machines, 'work', { concurrency: 1 }, ({ ctx }) => untilAborted(ctx))
    await provide(team.workers)
    for (const to of ['worker1', 'worker1', 'worker2', 'worker2']) {
      await team.run((await team.run(sender.node.send('work', to, { to }))).accepted())
    }
    await team.world.advance(2 * SECOND)
    down.crash()
    await team.revoke('sender')
    assert.match(team.runsAt(up)[0].ctx.signal.reason.message, /revoked/)
    await down.restart()
    await provide(down)
    await team.world.advance(10 * SECOND)
    assert.equal(team.runs.length, 2)
    assert.deepEqual(
      team.seen('job.refused').map(({ node }) => node),
      ['worker1', 'worker2']
    )
  })
})

describe('what a revoked provider held', () => {
  async function holding(options, { workers = 2 } = {}) {
    const team = await startAdministeredTeam({ workers })
    await team.provide(team.worker, 'work', options, never)
    team.replace = () => team.provideWork([team.workers[1]], options)
    return team
  }

  it('goes to another at once if it is idempotent', async () => {
    const team = await holding({ idempotent: true })
    const [calling, id] = [team.caller.node.call('work'), await team.send('work')]
    await team.started(2)
    await team.replace()
    const tookMs = await team.time(async () => {
      await team.revoke('worker1')
      assert.deepEqual([await team.run(calling), await team.result(id)], ['worker2', 'worker2'])
    })
    assert.ok(tookMs < SECOND, `${tookMs} ms`)
  })

  it('waits for a provider to come if it is an idempotent task', async () => {
    const team = await holding({ idempotent: true })
    const id = await team.send('work')
    await team.started()
    await team.revoke('worker1')
    await team.world.advance(MINUTE)
    await team.replace()
    assert.equal(await team.result(id), 'worker2')
  })

  it('otherwise ends as unknown, and runs nowhere else', async () => {
    const team = await holding({})
    const calls = [{}, { key: 'k' }].map((options) => errorOf(team.caller.node.call('work', 0, options)))
    await team.started(2)
    const ids = [await team.send('work'), await team.send('work')]
    await team.started(4)
    await team.replace()
    await team.revoke('worker1')
    for (const ending of [...calls, ...ids.map((id) => errorOf(team.task(id).result()))]) {
      assertFailure(await team.run(ending, SECOND), 'UNREACHABLE', 'unknown', /"worker1" was revoked/)
    }
    await team.fails(team.caller.node.call('work', 0, { key: 'k' }), 'UNREACHABLE', 'unknown')
    assert.deepEqual(
      team.runs.map(({ machine }) => machine.name),
      Array(4).fill('worker1')
    )
    assert.ok(
      team.runs.every(({ ctx }) => ctx.signal.aborted),
      'the revoked node has stopped too'
    )
    assert.equal((await team.dead('list')).length, 2)
    await team.dead('replay', ids[0], { force: true })
    assert.equal(await team.result(ids[0]), 'worker2')
  })

  it('is dead-lettered by a sender that was away, though no catalog has the provider any more', async () => {
    const team = await holding({}, { workers: 1 })
    const sender = await team.start('sender')
    const task = await team.run(sender.node.send('work'))
    await team.started()
    team.worker.crash()
    sender.crash()
    await team.revoke('worker1')
    await sender.restart()
    const error = await team.run(errorOf(sender.node.task(task.id).result()), 5 * SECOND)
    assertFailure(error, 'UNREACHABLE', 'unknown', /was revoked/)
  })
})

describe('suspending an agent', () => {
  it('shuts it out whatever its invite, and its tasks go on afterwards, each once', async () => {
    const team = await startAdministeredTeam()
    await team.provideEcho({ concurrency: 1 }, 5 * SECOND)
    const ids = [await team.send('echo', 1), await team.send('echo', 2)]
    await team.accepted(...ids)
    await team.suspend('worker1')
    await team.world.advance(MINUTE)
    assert.deepEqual([codesOf(team.worker), team.inputs()], [['SUSPENDED'], [1]])
    assert.deepEqual(await team.listedBy(team.caller), ['operator'])
    await assert.rejects(team.start('again', { agent: 'worker1' }), { code: 'SUSPENDED' })
    await assert.rejects(team.unsuspend('worker2'), /not suspended. These are: worker1/)
    await team.unsuspend('worker1')
    assert.deepEqual(
      [await team.results(ids), team.inputs()],
      [
        [1, 2],
        [1, 2]
      ]
    )
  })

  it('can be undone through the suspended seed itself, which the others refuse', async () => {
    const team = await startAdministeredTeam()
    await team.suspend('caller')
    team.world.partition([team.worker])
    await team.world.advance(30 * SECOND)
    assert.equal((await team.unsuspend('caller')).confirmed, 1)
    team.operator.crash()
    team.world.heal()
    await team.world.advance(30 * SECOND)
    assert.deepEqual(await team.listedBy(team.worker), ['caller'])
  })
})
