import assert from 'node:assert/strict'
import { mock } from 'node:test'
import { ReachError } from 'agent-reach'
import { registerMetrics } from 'agent-reach/prometheus'
import { Registry } from 'prom-client'
import { errorOf, limits, never, SECOND, startTeam, times } from '../delivery/team.js'
import { RealTeam } from '../helpers/real-team.js'

const SECRET = 'hunter2-4111'

async function scrape(team, machines, registry = new Registry()) {
  for (const { node } of [machines].flat()) registerMetrics(node, registry)
  const text = await team.run(registry.metrics())
  const lines = text.split('\n').filter((line) => line.startsWith('reach_'))
  return Object.fromEntries(
    lines
      .map((line) =>
        line
          .replace(/,node="\w+"/, '')
          .replaceAll(/\w+=|"/g, '')
          .split(' ')
      )
      .map(([name, value]) => [name, Number(value)])
  )
}

function assertHas(samples, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, samples[name]])), expected)
}

describe('metrics', () => {
  it('counts outcomes, latencies, retries and duplicates, with mistakes apart', async () => {
    const team = await startTeam()
    await team.provide(
      team.worker,
      'ocr',
      { idempotent: true, input: { type: 'string' } },
      async ({ input, ctx, sleep }) => {
        if (input === 'broken') throw new ReachError('TORN', 'Torn.', { final: true })
        if (input === 'flaky' && ctx.attempt === 1) throw new Error('Once.')
        if (input === 'slow') await sleep(3 * SECOND)
      }
    )
    for (const input of ['flaky', 'slow']) await team.call('ocr', input)
    for (const input of ['broken', 7]) await team.run(errorOf(team.caller.node.call('ocr', input)))
    for (const round of [1, 2])
      assert.equal(await team.call('ocr', 'plain', { key: 'one' }), undefined, `round ${round}`)
    await team.call('reach.metrics')
    const samples = await scrape(team, [team.caller, team.worker])
    assertHas(samples, {
      'reach_calls_total{caller,ocr,ok}': 4,
      'reach_calls_total{caller,ocr,failed}': 1,
      'reach_calls_total{caller,ocr,mistaken}': 1,
      'reach_retries_total{caller,ocr}': 1,
      'reach_calls_saved_total{caller,ocr}': 1,
      'reach_call_duration_seconds_bucket{caller,ocr,2.5}': 4,
      'reach_call_duration_seconds_bucket{caller,ocr,5}': 5,
      'reach_call_duration_seconds_count{caller,ocr}': 5,
      'reach_jobs_total{worker1,ocr,ok}': 3,
      'reach_jobs_total{worker1,ocr,failed}': 2,
      'reach_jobs_total{worker1,ocr,mistaken}': 1,
      'reach_duplicates_total{worker1,ocr}': 1
    })
    assert.ok(!Object.keys(samples).some((name) => name.includes('reach.')))
    const { traffic } = await team.call('reach.metrics')
    assert.deepEqual(
      traffic.map(({ agent, called, calledFailed }) => [agent, called, calledFailed]),
      [['worker1', 6, 1]]
    )
  })

  it('gauges queues, breakers and dead letters, the last across a restart', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'one', { concurrency: 1 }, never)
    await team.provide(team.worker, 'bad', {}, () => assert.fail())
    await team.run(Promise.all(times(3, () => team.caller.node.send('one').then((task) => task.accepted()))))
    const tasks = await team.run(Promise.all(times(6, () => team.caller.node.send('bad'))))
    await team.run(Promise.all(tasks.map((task) => errorOf(task.result()))))
    assertHas(await scrape(team, [team.caller, team.worker]), {
      'reach_queue_depth{worker1,one}': 2,
      'reach_jobs_running{worker1,one}': 1,
      'reach_tasks_unfinished{caller}': 3,
      'reach_breakers_open{caller,bad}': 1,
      'reach_dead_lettered_total{caller,bad}': 6,
      'reach_dead_letters{caller}': 6
    })
    await team.run(team.caller.node.deadLetters.discard(tasks[0].id))
    await team.run(team.caller.restart())
    assertHas(await scrape(team, team.caller), { 'reach_dead_letters{caller}': 5 })
  })

  it('bounds its labels, and keeps room for names that are provided', async () => {
    const team = await startTeam()
    await team.provideWork()
    await team.run(Promise.all(times(600, (at) => errorOf(team.caller.node.call(`typo${at}`, () => {})))))
    await team.call('work')
    const samples = await scrape(team, team.caller, new Registry(Registry.OPENMETRICS_CONTENT_TYPE))
    const { unprovidedNames } = limits.metrics
    assertHas(samples, {
      'reach_calls_total{caller,(other),mistaken}': 600 - unprovidedNames,
      'reach_calls_total{caller,work,ok}': 1
    })
  })

  it('shows a partition, and tells a node when it is cut off and when it is back', async () => {
    const team = await startTeam({ workers: 3 })
    await team.world.advance(10 * SECOND)
    team.world.partition([team.worker], [team.caller, ...team.workers.slice(1)])
    await team.world.advance(40 * SECOND)
    assertHas(await scrape(team, [team.caller, team.worker]), {
      'reach_peers_answering_ratio{caller}': 2 / 3,
      'reach_cut_off{caller}': 0,
      'reach_peers_answering_ratio{worker1}': 0,
      'reach_cut_off{worker1}': 1
    })
    team.world.heal()
    await team.world.advance(40 * SECOND)
    for (const { node } of team.workers) await team.run(node.close())
    await team.world.advance(10 * SECOND)
    assert.deepEqual(
      team.events.filter(({ type }) => type.startsWith('node.')).map(({ node, type }) => `${node} ${type}`),
      ['worker1 node.cut-off', 'worker1 node.rejoined']
    )
  })
})

describe('logs', () => {
  it('are not written without a logger, and only a problem is raised as a warning', async () => {
    const real = new RealTeam()
    const warn = mock.method(process, 'emitWarning', () => {})
    const errors = []
    const logger = { debug() {}, info() {}, warn() {}, error: ({ code }) => errors.push(code) }
    try {
      const [logged, silent] = await Promise.all([real.create({ name: 'a', logger }), real.create({ name: 'b' })])
      silent.provide('bad', () => assert.fail())
      const writes = [process.stdout, process.stderr].map((stream) => mock.method(stream, 'write', () => true))
      await errorOf(silent.send('bad').then((task) => task.result()))
      for (const write of writes) write.mock.restore()
      assert.deepEqual(
        [...writes, warn].flatMap((spy) => spy.mock.calls),
        []
      )

      for (const node of [logged, silent]) {
        const stop = node.observe(() => (stop(), assert.fail()))
        await errorOf(node.call('bad'))
      }
      assert.deepEqual(errors, ['LISTENER_FAILED'])
      assert.deepEqual(
        warn.mock.calls.map((call) => call.arguments[1]),
        [{ type: 'ReachWarning', code: 'LISTENER_FAILED' }]
      )
    } finally {
      mock.restoreAll()
      await real.remove()
    }
  })

  it('carry the trace id and no values, and are bounded in a flood', async () => {
    const lines = []
    const at = (level) => (fields, message) => lines.push({ level, ...fields, message })
    const logger = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') }
    const team = await startTeam({ caller: { settings: { logger } }, worker: { settings: { logger } } })
    await team.provide(team.worker, 'pay', {}, ({ input }) => assert.ok(!input, `bad card\n    at ${input}`))
    await team.call('pay')
    const task = await team.run(team.caller.node.send('pay', SECRET))
    await team.run(errorOf(task.result()))
    assert.deepEqual(
      lines.filter(({ traceId }) => traceId).map(({ level, type, traceId, code }) => [level, type, traceId, code]),
      [
        ['warn', 'job.threw', task.id, undefined],
        ['warn', 'job.ended', task.id, 'HANDLER_FAILED'],
        ['warn', 'task.ended', task.id, 'HANDLER_FAILED'],
        ['error', 'task.ended', task.id, 'HANDLER_FAILED']
      ]
    )
    assert.ok(!JSON.stringify(lines).includes(SECRET))
    assert.match(lines.find(({ stack }) => stack).message, /^The handler of pay threw at .*metrics\.test\.js:\d+/)

    lines.length = 0
    const refuse = () => errorOf(team.caller.node.call('pay', () => {}))
    await team.run(Promise.all(times(1000, refuse)))
    await team.world.advance(SECOND)
    await team.run(refuse())
    assert.equal(lines.length + lines.at(-1).droppedLines, 1001)
    assert.ok(lines.length <= limits.logLinesPerSecond + 1)
  })
})
