import assert from 'node:assert/strict'
import { assertFailure, errorOf, foldersOf, limits, MINUTE, SECOND, startGovernedTeam } from './team.js'

describe('approvals', () => {
  let team
  const deciding = ({ id }, approve, more, by) =>
    team.ask(team.worker, 'approvals.decide', { id, approve, ...more }, by)
  const decide = (...verdict) => team.run(deciding(...verdict))
  const sendAndList = async (...order) => [await team.send('echo', ...order), ...(await team.waiting())]

  async function restartWorker(how, options) {
    await (how === 'close' ? team.close(team.worker) : team.worker.powerCut())
    await team.worker.restart()
    await team.provideEcho(options, 0, team.worker)
    await team.world.advance(10 * SECOND)
  }

  beforeEach(async () => {
    team = await startGovernedTeam()
    team.handle = await team.provideEcho({ concurrency: 1 })
    await team.apply([{ allow: 'echo', approval: true }])
  })

  it('hold a task until an operator approves, in no slot of the provider', async () => {
    const [id, approval] = await sendAndList({ amount: 5n })
    const { call, caller, input, rule } = approval
    assert.deepEqual([call, caller.agent, input, rule], [id, 'caller', { amount: 5n }, 'rule 1'])
    await team.world.advance(MINUTE)
    assert.deepEqual([(await team.status(id)).state, team.runs.length], ['accepted', 0])
    await team.fails(deciding(approval, true, {}, team.caller), 'DENIED', 'not-run', /operator role/)
    await decide(approval, true, { reason: 'fine' })
    assert.deepEqual(await team.result(id), { amount: 5n })
    await team.fails(deciding(approval, true), 'NO_SUCH_APPROVAL', 'not-run')
    const log = await team.audit(team.worker, { kind: 'approval' })
    assert.deepEqual(
      log.map(({ type, agent, traceId }) => [type, agent, traceId]),
      [
        ['approval.asked', 'caller', id],
        ['approval.granted', 'operator', id]
      ]
    )
  })

  it('are not for the sender to give, from any of its instances', async () => {
    const twin = await team.start('twin', { invite: team.world.invite('operator', { roles: ['operator'] }) })
    void errorOf(team.operator.node.call('echo', 1))
    const [approval] = await team.waiting()
    for (const by of [team.operator, twin])
      await team.fails(deciding(approval, true, {}, by), 'DENIED', 'not-run', /another operator/)
    assert.equal(team.runs.length, 0)
  })

  it('can be asked for in code, hold a call too, and pass on the reason for a refusal', async () => {
    await team.apply([])
    team.handle.update({ approval: true })
    const calling = errorOf(team.caller.node.call('echo', 1))
    await decide((await team.waiting())[0], false, { reason: 'too much' })
    assertFailure(await team.run(calling), 'DENIED', 'not-run', /"operator" did not approve.*too much/)
  })

  for (const how of ['close', 'powerCut']) {
    it(`still wait, under the same id, after a ${how}`, async () => {
      const [id, approval] = await sendAndList(1)
      assert.ok((await team.time(() => restartWorker(how))) < 15 * SECOND)
      await decide(approval, true)
      assert.deepEqual([await team.result(id), team.runs.length], [1, 1])
    })

    it(`stay given for work that had yet to start at a ${how}`, async () => {
      const [id, approval] = await sendAndList(1)
      team.handle.setReady(false)
      await decide(approval, true)
      assert.equal(team.runs.length, 0)
      await restartWorker(how)
      assert.deepEqual([await team.result(id), team.runs.length], [1, 1])
      assert.deepEqual(
        team.worker.disk.range({ from: '', before: '~' }).filter(([key]) => key.includes('verdict/')),
        []
      )
    })
  }

  it('need no sender, whose task learns of a refusal when it is back', async () => {
    const [id, approval] = await sendAndList(1)
    team.caller.crash()
    await restartWorker('powerCut')
    await decide(approval, false)
    await restartWorker('powerCut')
    await team.caller.restart()
    await team.fails(team.task(id).result(), 'DENIED', 'not-run', /did not approve/)
    assert.equal(team.runs.length, 0)
  })

  it('end with a cancellation, the deadline, or a policy that denies the work', async () => {
    const [canceled] = await sendAndList(1)
    await team.cancel(canceled)
    const [late] = await sendAndList(2, { timeoutMs: 5 * SECOND })
    await team.fails(team.task(late).result(), 'DEADLINE', 'not-run', /approval at "worker1" after 5000 ms/)
    const [denied] = await sendAndList(3)
    await team.apply([{ deny: 'echo' }])
    await team.fails(team.task(denied).result(), 'DENIED', 'not-run')
    assert.deepEqual([await team.waiting(), team.runs, foldersOf(team.worker)], [[], [], []])
  })

  it('are named by a timeout only while they wait', async () => {
    const options = { timeoutMs: 5 * SECOND }
    const call = () => errorOf(team.caller.node.call('echo', 1, options))
    assert.match((await team.run(call())).message, /waiting for an operator's approval/)
    team.handle.withdraw()
    await team.provideEcho({ concurrency: 2 }, MINUTE, team.worker)
    const [calling, id] = [call(), await team.send('echo', 2, options)]
    for (const approval of await team.waiting()) await decide(approval, true)
    for (const error of [calling, errorOf(team.task(id).result())])
      assert.match((await team.run(error)).message, /gave no result/)
  })

  it('stay at one provider, though another is idle', async () => {
    await sendAndList(1)
    await team.provideEcho({}, 0, await team.start('spare'))
    await team.world.advance(MINUTE)
    assert.equal((await team.waiting()).length, 1)
    assert.equal(team.seen('call.sent').filter(({ capability }) => capability === 'echo').length, 1)
  })

  it('are bounded for each agent, and no input can spoil the list', async () => {
    const { approvalsPerCaller } = limits.policy
    team.handle.update({ concurrency: 1000 })
    await team.world.advance(SECOND)
    let deep = 0
    for (let depth = 0; depth < limits.nesting; depth++) deep = [deep]
    await team.sendMany(approvalsPerCaller + 5, (index) => ['echo', [deep, 'x'.repeat(5000)][index] ?? index])
    await team.run(team.operator.node.send('echo', 0))
    const waiting = await team.waiting()
    assert.equal(waiting.length, approvalsPerCaller + 1)
    const large = waiting.find(({ inputBytes }) => inputBytes > 5000)
    assert.ok(!('input' in large))
    assert.equal(await team.run(team.ask(team.worker, 'approvals.input', { id: large.id })), 'x'.repeat(5000))
  })
})
