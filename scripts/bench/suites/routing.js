import { setTimeout as sleep } from 'node:timers/promises'
import { sum } from 'simple-statistics'
import { withLab } from '../harness/lab.js'
import { timeDecisions } from '../routing/decisions.js'
import { systems } from '../systems/index.js'
import { figure, table, verdict } from './format.js'

const WORK_MS = [10, 10, 10, 100]
const JOINT_PER_SECOND = sum(WORK_MS.map((ms) => 1000 / ms))

const ENTRANTS = {
  reach: { label: 'Agent-Reach', system: 'reach', settings: { offer: { concurrency: 1 } } },
  group: { label: 'NATS queue group', system: 'nats' },
  pull: { label: 'JetStream pull queue', system: 'nats', settings: { isPulled: true } }
}

const meets = (text, met) => verdict({ text, met })

/** Starts a process for each worker, and one for all the callers. */
async function startTeam(lab, { system, settings }, workerSettings, callers) {
  const broker = await systems[system].startBroker?.(lab)
  const start = async (action, own) => {
    const agent = await lab.agent(system, [], `../routing/${system}.js`)
    await agent.ask(action, { broker, ...settings, ...own })
    return (what, args) => agent.ask('inspect', { what, ...args })
  }
  // The first makes the team, or the queue.
  const first = await start('serve', workerSettings[0])
  const workers = [first, ...(await Promise.all(workerSettings.slice(1).map((own) => start('serve', own))))]
  const client = await start('connect', { callers, workers: workers.length, alone: true })
  return { workers, client, startWorker: (own) => start('serve', own) }
}

/** Every system, each time with fresh processes. */
async function compare({ only }, counts, measure) {
  const rows = []
  for (const callers of counts) {
    const row = { callers }
    for (const [name, entrant] of Object.entries(ENTRANTS).filter(([, { system }]) => only.includes(system))) {
      const workers = WORK_MS.map((workMs) => ({ workMs }))
      row[name] = await withLab(async (lab) => measure(await startTeam(lab, entrant, workers, callers)))
    }
    rows.push(row)
  }
  return rows
}

const labels = Object.values(ENTRANTS).map(({ label }) => label)
const cells = (row, show) => Object.keys(ENTRANTS).map((name) => row[name] && show(row[name]))
const recordsOf = (workers) => Promise.all(workers.map((worker) => worker('record')))

const unevenFrom = (callers) => ({
  measure: (options) =>
    compare(options, [callers], ({ client }) =>
      client('arrivals', { perSecond: 0.7 * JOINT_PER_SECOND, warmSeconds: 4, seconds: 8 * options.seconds })
    ),

  render(rows) {
    const show = ({ p50, p99, unanswered }) => `${unanswered ? 'over ' : ''}${figure(p99)} ms (p50 ${figure(p50)})`
    const judge = ({ reach, group, pull }) => {
      const within = (peer, share) => (peer ? !reach.unanswered && reach.p99 <= share * peer.p99 : null)
      return [
        `${meets("a fifth of the group's", within(group, 0.2))}; ${meets("the pull queue's", within(pull, 1))}`,
        meets("half the pull queue's", within(pull, 0.5))
      ]
    }
    return table(
      ['p99 at 70% of capacity', ...labels, 'must reach', 'goal'],
      rows.map((row) => [`from ${row.callers}`, ...cells(row, show), ...judge(row)])
    )
  }
})

const saturated = {
  measure: (options) =>
    compare(options, [1, 8], async ({ client, workers }) => {
      const after = (seconds) => sleep(seconds * 1000).then(() => Promise.all([client('tally'), recordsOf(workers)]))
      await client('begin', { inFlight: 64 })
      const [first, earlier] = await after(1)
      const [last, records] = await after(3 * options.seconds)
      if (Object.keys(last.failures).length > 0) throw new Error(`calls failed: ${JSON.stringify(last.failures)}`)
      const perSecond = (1000 * (last.answered - first.answered)) / (last.at - first.at)
      // By the handlers' own times. One that got no work counts as it was meant to.
      const rateOf = ({ ended, busyMs }, index) =>
        (1000 * (ended - earlier[index].ended)) / (busyMs - earlier[index].busyMs) || 1000 / WORK_MS[index]
      const capacity = sum(records.map(rateOf))
      return { perSecond, capacity, share: perSecond / capacity }
    }),

  render: (rows) =>
    table(
      ['share of capacity, saturated', ...labels, 'must reach'],
      rows.map((row) => [
        `from ${row.callers}`,
        ...cells(row, ({ share }) => `${figure(100 * share)}%`),
        meets('90%', row.reach.share >= 0.9)
      ])
    )
}

const BROKEN = { isBroken: true }

/** Each of 50 callers makes 25 calls: one after another, or one `everyMs`. */
const failing = (kind, settings, everyMs) => ({
  measure: () =>
    withLab(async (lab) => {
      const entrant = { system: 'reach', settings: { offer: { idempotent: true } } }
      const { client, workers } = await startTeam(lab, entrant, settings, 50)
      const counts = await client('persist', { calls: 25, everyMs })
      return { ...counts, attempts: sum((await recordsOf(workers)).map(({ runs }) => runs)) }
    }),

  render: ({ calls, failed, attempts }) =>
    table(
      ['a provider that always fails, 50 callers', 'calls', 'failed', 'attempts', 'must reach'],
      [
        [
          kind,
          figure(calls),
          figure(failed),
          `${figure(attempts)} (${figure(attempts / calls)}x)`,
          meets('1.2x', attempts <= 1.2 * calls)
        ]
      ]
    )
})

const rolling = {
  measure: () =>
    withLab(async (lab) => {
      const settings = { workMs: 10, offer: { concurrency: 16 } }
      const { client, workers, startWorker } = await startTeam(lab, { system: 'reach' }, Array(4).fill(settings), 8)
      const records = []
      await client('begin', { inFlight: 64 })
      for (const [index, worker] of workers.entries()) {
        await sleep(500)
        records.push(await worker('leave'))
        workers[index] = await startWorker(settings)
      }
      await sleep(500)
      const tally = await client('end')
      records.push(...(await recordsOf(workers)))
      return { ...tally, failed: sum(Object.values(tally.failures)), runs: records.map(({ runs }) => runs) }
    }),

  render: ({ answered, failed, failures, runs, slowestMs }) =>
    table(
      ['rolling restart, not idempotent', 'calls', 'runs, by process', 'slowest', 'must reach'],
      [
        [
          failed > 0 ? `failed: ${JSON.stringify(failures)}` : 'none failed',
          figure(answered + failed),
          runs.map(figure).join(' / '),
          `${figure(slowestMs)} ms`,
          meets('no failed call, one run each', failed === 0 && sum(runs) === answered && !runs.includes(0))
        ]
      ]
    )
}

const decision = {
  measure: ({ rounds }) => timeDecisions(rounds),
  render: (rows) =>
    table(
      ['a decision among 1,000 providers', 'measured', 'must reach'],
      rows.map(({ kind, microseconds }) => [kind, `${figure(microseconds)} µs`, meets('10 µs', microseconds < 10)])
    )
}

const cases = {
  'uneven-1': unevenFrom(1),
  'uneven-8': unevenFrom(8),
  saturated,
  failing: failing('the only provider, one call after another', [BROKEN]),
  'failing-steady': failing('the only provider, 10 calls a second each', [BROKEN], 100),
  'failing-beside': failing('beside a sound one, one call after another', [BROKEN, { workMs: 10 }]),
  rolling,
  decision
}

export const routing = {
  cases: Object.keys(cases),

  async measure(_lab, options) {
    const results = {}
    for (const name of options.cases) {
      console.error(`  ${name}`)
      results[name] = await cases[name].measure(options)
    }
    return results
  },

  render: (results) =>
    Object.entries(results)
      .map(([name, result]) => cases[name].render(result))
      .join('\n\n')
}
