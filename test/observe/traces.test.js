import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import fc from 'fast-check'
import { DAY, errorOf, HOUR, limits, never, SECOND, startTeam, times } from '../delivery/team.js'
import { startPartners } from '../federation/teams.js'

const SECRET = 'hunter2-4111'

async function watchedTeam(options) {
  const team = await startTeam(options)
  const { node } = await team.start('operator', { roles: ['operator'] })
  team.trace = (id, more) => team.run(node.call('reach.trace', { id, ...more }))
  team.list = (machine, listing) => team.run(node.call('reach.traces', listing, { to: machine.node.id }))
  return team
}

const story = ({ spans, steps }) => steps.map(({ span, type }) => `${spans[span].node.agent} ${type}`)
const textOf = (trace, type) => trace.steps.find((step) => step.type === type).text

/** Each worker calls the next, and the last gives what `last` does. */
async function chain(team, last = ({ ctx }) => ctx.traceId) {
  for (const [at, worker] of team.workers.entries()) {
    const isLast = at === team.workers.length - 1
    await team.provide(worker, `step${at}`, {}, isLast ? last : ({ ctx, input }) => ctx.call(`step${at + 1}`, input))
  }
}

describe('traces', () => {
  it('orders a chain by cause whatever the clocks say, and asks only the nodes involved', async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.integer({ min: -HOUR, max: HOUR }), { minLength: 3, maxLength: 3 }),
        async (skews) => {
          const team = await watchedTeam({ workers: 3 })
          await team.start('bystander')
          team.workers.forEach((worker, at) => worker.stepClock(skews[at]))
          await chain(team, ({ ctx, sleep }) => sleep(5).then(() => ctx.traceId))
          const trace = await team.trace(await team.call('step0'))
          assert.deepEqual(
            trace.spans.map(({ node, kind, hop, parent }) => [node.agent, kind, hop, parent]),
            ['caller', 'worker1', 'worker1', 'worker2', 'worker2', 'worker3'].map((agent, at) => [
              agent,
              at % 2 ? 'job' : 'call',
              at >> 1,
              at ? at - 1 : undefined
            ])
          )
          assert.deepEqual(
            story(trace).filter((step) => /received|finished/.test(step)),
            ['worker1', 'worker2', 'worker3']
              .map((agent) => `${agent} received`)
              .concat(
                ['worker3', 'worker2', 'worker2', 'worker1', 'worker1', 'caller'].map((agent) => `${agent} finished`)
              )
          )
          for (const { parent, startMs, durationMs } of trace.spans.slice(1)) {
            const above = trace.spans[parent]
            assert.ok(startMs >= above.startMs && startMs + durationMs <= above.startMs + above.durationMs + 0.01)
          }
          assert.deepEqual([trace.state, trace.asked, trace.unasked], ['ok', 5, []])
        }
      ),
      { numRuns: 4, seed: 1 }
    )
  })

  it('says where a chain failed, and holds no input, result or thrown words', async () => {
    const team = await watchedTeam({ workers: 2 })
    await chain(team, ({ input }) => {
      throw new Error(`bad card ${input}`, { cause: Object.assign(new Error(input), { code: 'ECONNREFUSED' }) })
    })
    // Enough for the breaker to open, whose message quotes the handler.
    const errors = []
    for (let round = 0; round < 12; round++)
      errors.push(await team.run(errorOf(team.caller.node.call('step0', SECRET, { key: SECRET + round }))))
    errors.push(
      ...(await team.run(
        Promise.all(times(40, () => errorOf(team.worker.node.call('step1', SECRET, { waitForProvider: false }))))
      ))
    )
    assert.ok(errors.some(({ code, message }) => code === 'NO_PROVIDER' && message.includes(SECRET)))
    const first = await team.trace(errors[0].traceId)
    assert.match(first.verdict, /^Stopped at worker2 \(\w+\), in step1, hop 1: HANDLER_FAILED .*ECONNREFUSED/)
    for (const { traceId } of errors) assert.ok(!JSON.stringify(await team.trace(traceId)).includes(SECRET))
  })

  it('shows why a call was routed, its retry, and a late answer', async () => {
    const team = await watchedTeam({ workers: 2 })
    await team.provide(team.workers, 'work', { idempotent: true }, ({ sleep }) => sleep(100))
    await team.link()
    const calling = team.caller.node.call('work')
    const { machine, ctx } = await team.started()
    machine.freeze()
    await team.run(calling)
    machine.thaw()
    await team.world.advance(5 * SECOND)
    const trace = await team.trace(ctx.traceId)
    assert.equal(trace.state, 'ok')
    assert.match(textOf(trace, 'routed'), /by score, among 2 free of 2 providers/)
    assert.match(trace.steps.findLast(({ type }) => type === 'sent').text, /attempt 2/)
    assert.match(textOf(trace, 'late'), new RegExp(machine.name))
  })

  it('says what unfinished work waits for', async () => {
    const team = await watchedTeam()
    await team.provide(team.worker, 'stuck', {}, never)
    const [lost, stuck, later] = await team.run(
      Promise.all([['stuk'], ['stuck'], ['stuck', 0, { delayMs: HOUR }]].map((task) => team.caller.node.send(...task)))
    )
    await team.world.advance(3 * SECOND)
    assert.match(
      (await team.trace(lost.id)).verdict,
      /^Waiting at caller .* No agent provides "stuk".*"stuck"\. It goes on once/
    )
    assert.match((await team.trace(stuck.id)).verdict, /^Running at worker1 .*stuck, hop 0, for 3/)
    assert.match((await team.trace(later.id)).verdict, /^Waiting at caller .*(delay|due)/)

    team.worker.crash()
    await team.world.advance(5 * SECOND)
    const blind = await team.trace(stuck.id)
    assert.match(blind.verdict, /last sent to worker1 \(\w+\), which could not be asked/)
    assert.deepEqual(
      blind.unasked.map(({ agent }) => agent),
      ['worker1']
    )

    await team.run(team.worker.restart())
    await team.run(errorOf(stuck.result()))
    const whole = await team.trace(stuck.id)
    assert.deepEqual(
      story(whole).filter((step) => /started|interrupted|dead/.test(step)),
      ['worker1 started', 'worker1 interrupted', 'caller dead-lettered']
    )
    assert.match(whole.verdict, /^Stopped at worker1 .*"worker1" stopped while it ran this work/)
  })

  it('says that a task waits for approval, also after its provider restarts, and then who gave it', async () => {
    const team = await watchedTeam()
    const offer = () => team.provide(team.worker, 'pay', { approval: true }, () => 1)
    await offer()
    const task = await team.run(team.caller.node.send('pay'))
    await team.world.advance(SECOND)
    const waiting = /^Waiting for approval at worker1 .*`reach approve (\w+)`/
    assert.match((await team.trace(task.id)).verdict, waiting)

    team.worker.crash()
    await team.run(team.worker.restart())
    await offer()
    await team.world.advance(10 * SECOND)
    const held = await team.trace(task.id)
    assert.match(held.verdict, waiting)
    assert.ok(!story(held).includes('worker1 finished'))
    assert.equal(story(held).includes('worker1 duplicate'), true)

    const { node } = await team.start('boss', { roles: ['operator'] })
    const decision = { id: waiting.exec(held.verdict)[1], approve: true }
    await team.run(node.call('reach.approvals.decide', decision, { to: team.worker.node.id }))
    await team.run(task.result())
    assert.equal(textOf(await team.trace(task.id), 'approved'), 'approved by the operator boss')
  })

  it('names the sender of a task that has shut down with it, and does not call the id wrong', async () => {
    const team = await watchedTeam()
    const task = await team.run(team.caller.node.send('nobody'))
    await team.run(team.caller.node.close({ graceMs: 0 }))
    await team.world.advance(SECOND)
    await assert.rejects(team.trace(task.id), { message: /It began at "caller".*"caller" \(it has shut down\)/ })
  })

  it("finds a nested task's trace by either id, through its replay", async () => {
    const team = await watchedTeam({ workers: 2 })
    await team.provide(team.worker, 'plan', {}, async ({ ctx }) => [ctx.traceId, (await ctx.send('build')).id])
    await team.provide(team.workers[1], 'build', {}, () => {
      if (team.runsOf('build').length === 1) throw new ReachError('NO_INK', 'Out of ink.')
    })
    const [traceId, taskId] = await team.call('plan')
    await team.run(errorOf(team.worker.node.task(taskId).result()))
    const dead = await team.trace(taskId)
    assert.deepEqual(dead.spans, (await team.trace(traceId)).spans)
    assert.deepEqual(
      [dead.traceId, dead.state, dead.spans.map(({ depth }) => depth)],
      [traceId, 'failed', [0, 1, 2, 3]]
    )
    assert.match(dead.verdict, /worker2 .*NO_INK/)

    await team.run(team.worker.node.deadLetters.replay(taskId).then((task) => task.result()))
    const replayed = await team.trace(traceId)
    assert.equal(replayed.state, 'ok')
    assert.deepEqual(
      story(replayed).filter((step) => /worker2 (failed|finished)|dead|replayed/.test(step)),
      ['worker2 failed', 'worker1 dead-lettered', 'worker1 replayed', 'worker2 finished']
    )
  })

  it('follows a parent token and a given trace id to other nodes', async () => {
    const team = await watchedTeam({ workers: 3 })
    const [front, helper, back] = team.workers
    await team.provide(back, 'back', {}, () => 1)
    await team.provide(front, 'front', {}, ({ ctx }) =>
      helper.node.call('back', 0, { parent: ctx.parent }).then(() => ctx.traceId)
    )
    const byToken = await team.trace(await team.call('front'))
    assert.deepEqual(
      byToken.spans.map(({ node, depth }) => `${depth} ${node.agent}`),
      ['0 caller', '1 worker1', '2 worker2', '3 worker3']
    )

    const traceId = 'ab'.repeat(16)
    for (const { node } of [front, helper]) await team.run(node.call('back', 0, { traceId }))
    assert.deepEqual(
      (await team.trace(traceId)).spans.map(({ depth }) => depth),
      [0, 1, 0, 1]
    )
  })

  it('keeps failures and tasks through a flood and a restart, and then says that the rest has expired', async () => {
    const team = await watchedTeam({ workers: 2 })
    await team.provide(team.workers[1], 'echo', {}, ({ ctx }) => ctx.traceId)
    await team.provide(team.worker, 'half', {}, async ({ ctx, input }) => {
      await ctx.call('echo')
      if (input) throw new Error('no')
    })
    const success = await team.call('echo')
    const failure = (await team.run(errorOf(team.caller.node.call('half', true)))).traceId
    const task = await team.run(team.caller.node.send('half', false))
    await team.run(task.result())
    await team.callAll(limits.traces.recent, 'echo')
    await team.fails(team.trace(success), 'NO_SUCH_TRACE', 'not-run', /last 10000 successful calls.*busiest.*7 days/)

    await team.world.advance(SECOND)
    for (const machine of [team.caller, ...team.workers]) await team.run(machine.restart())
    await team.world.advance(5 * SECOND)
    const shape = async (id) => (await team.trace(id)).spans.map(({ capability, state }) => `${capability} ${state}`)
    assert.deepEqual(await shape(failure), ['half failed', 'half failed', 'echo ok'])
    assert.deepEqual(await shape(task.id), ['half ok', 'half ok', 'echo ok', 'echo ok'])
    assert.deepEqual(
      (await team.list(team.caller, { only: 'failed' })).map(({ traceId }) => traceId),
      [failure]
    )
    assert.deepEqual(
      (await team.list(team.caller, { only: 'tasks' })).map(({ id }) => id),
      [task.id]
    )

    for (const machine of [team.caller, ...team.workers]) machine.stepClock(8 * DAY)
    await team.fails(team.trace(failure), 'NO_SUCH_TRACE', 'not-run')
  })

  it('keeps only a sample of a deluge, with the newest, and then all of a burst again', async () => {
    const team = await watchedTeam()
    const refuse = (count) => team.run(Promise.all(times(count, () => errorOf(team.caller.node.call('work', times)))))
    const deluge = await refuse(11 * limits.traces.shelved)
    await team.trace(deluge.at(-250).traceId)
    await team.fails(team.trace(deluge.at(-1000).traceId), 'NO_SUCH_TRACE', 'not-run')
    await team.world.advance(5 * SECOND)
    await team.trace((await refuse(1000))[0].traceId)
  })

  it('bounds the failures on disk, and the steps of one span', async () => {
    const team = await watchedTeam()
    const { node } = team.caller
    const refuse = () => errorOf(node.call('work', () => {}))
    const [oldest] = await team.run(Promise.all(times(3000, refuse)))
    await team.world.advance(SECOND)
    const newest = (await team.run(Promise.all(times(limits.traces.shelved, refuse)))).at(-1)
    await team.run(node.close())
    await team.run(team.caller.restart())
    await team.world.advance(2 * SECOND)
    assert.match((await team.trace(newest.traceId)).verdict, /INVALID_INPUT/)
    await team.fails(team.trace(oldest.traceId), 'NO_SUCH_TRACE', 'not-run')

    await team.provide(team.worker, 'work', {}, ({ ctx }) => {
      if (team.runs.length < 40) throw new ReachError('BUSY', 'Later.', { outcome: 'not-run', retryAfterMs: 30 })
      return ctx.traceId
    })
    const { steps } = await team.trace(await team.call('work'))
    const own = steps.filter(({ span }) => span === 0)
    assert.ok(own.length <= limits.traces.stepsPerSpan + 4 && own.some(({ type }) => type === 'skipped'))
    assert.equal(own.at(-1).type, 'finished')
  })

  it('shows each of two teams its own side, and of the other only the boundary', async () => {
    const stage = await startPartners(['verify'])
    await stage.provide(await stage.acme.start('vault'), 'unlock', {}, () => 1)
    await stage.provide(stage.billing, 'verify', {}, ({ ctx }) => ctx.call('unlock').then(() => ctx.traceId))
    const id = await stage.call('acme/verify')
    const [theirs, ours] = await stage.run(
      Promise.all([stage.globex, stage.acme].map(({ seed }) => seed.node.call('reach.trace', { id })))
    )
    const shape = ({ spans, unasked }) => [spans.map(({ node, partner }) => [node.agent, partner]), unasked]
    assert.deepEqual(shape(theirs), [[['shop', 'acme']], []])
    assert.deepEqual(shape(ours), [
      [
        ['billing', 'globex'],
        ['billing', undefined],
        ['vault', undefined]
      ],
      []
    ])
    await stage.fails(stage.globex.seed.node.call('acme/reach.trace.part', { id }), 'DENIED', 'not-run')
  })

  it('shows an agent without the operator role only its own part', async () => {
    const team = await watchedTeam()
    await chain(team)
    const id = await team.call('step0')
    const { spans, unasked } = await team.call('reach.trace', { id })
    assert.deepEqual(
      spans.map(({ node }) => node.agent),
      ['caller']
    )
    assert.deepEqual([unasked[0].agent, unasked[0].reason], ['worker1', 'that needs the operator role'])
    const twin = await team.start('twin', { agent: 'operator' })
    for (const { node } of [team.caller, twin]) {
      const [{ id: to }] = (await team.call('reach.peers')).peers.filter(
        (peer) => peer.agent === 'operator' && peer.id !== twin.node.id
      )
      await team.fails(node.call('reach.trace', { id }, { to }), 'DENIED', 'not-run')
    }
  })
})
