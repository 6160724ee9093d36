// Builds a suite that puts several systems under the same loads.
import { median } from 'simple-statistics'
import { systems } from '../systems/index.js'
import { figure, table, verdict } from './format.js'
import { judge } from './ratios.js'

/** With both cores busy, V8 takes some seconds to optimise. `--json` keeps the first round too. */
const WARM_UP_ROUNDS = 4

/**
 * `cases` maps a name to { label, load, byLatency?, must?, goal? }, where `load` is what harness/drive.js takes.
 * `settingsFor(lab, system)` gives the `settings` of `lab.pair`, which takes the other options too.
 * `share` makes the rounds shorter and fewer, for a suite of many cases.
 */
export function comparison(entrants, cases, { settingsFor, share = 1, ...pairing } = {}) {
  async function measure(lab, options) {
    const pairs = []
    for (const system of entrants.filter((name) => options.only.includes(name))) {
      const execArgv = (role) => profilerFlags(system, role, options)
      const settings = await settingsFor?.(lab, system)
      pairs.push({ system, ...(await lab.pair(system, { ...pairing, execArgv, settings })) })
    }
    // A short round would leave the first case cold.
    if (share < 1) await interleave(pairs, cases[options.cases[0]].load, { ...options, rounds: 1, warmUps: 2 })
    const turns = share < 1 ? briefly(options, share) : options
    const results = {}
    for (const name of options.cases) {
      console.error(`  ${name}`)
      const measured = await interleave(pairs, cases[name].load, turns)
      results[name] = { systems: measured, ...judge(cases[name], measured) }
    }
    return results
  }

  const render = (results) => {
    const rows = Object.entries(results).map(([name, result]) => ({ ...cases[name], ...result }))
    return [figuresTable(entrants, rows), ratiosTable(rows)].filter(Boolean).join('\n\n')
  }

  return { systems: entrants, cases: Object.keys(cases), measure, render }
}

const briefly = ({ seconds, rounds }, share) => ({
  seconds: seconds * share,
  rounds: Math.ceil(rounds / 2),
  warmUps: 1
})

/** A `settingsFor` that gives every process the same. */
export const everywhere = (settings) => () => () => settings

export function profilerFlags(system, role, { profile, suite }) {
  if (!profile || system !== 'reach') return []
  return ['--cpu-prof', `--cpu-prof-dir=${profile}`, `--cpu-prof-name=${suite}-${role}.cpuprofile`]
}

/**
 * The systems take turns, in an order that rotates, so that a slow spell of the machine falls on all alike.
 * A pair's own `load` overrides the shared one. A load's `from` names the process that calls.
 */
export async function interleave(pairs, load, { seconds, rounds, warmUps = WARM_UP_ROUNDS }) {
  const runs = pairs
    .map((pair) => ({ ...pair, load: { ...load, ...pair.load, seconds }, samples: [] }))
    .filter((run) => run.operations.includes(run.load.operation ?? 'echo'))
  for (let round = 1; round <= warmUps + rounds; round++) {
    for (const turn of runs.keys()) {
      const run = runs[(turn + round) % runs.length]
      if (run.error) continue
      try {
        const sample = await run[run.load.from ?? 'client'].ask('drive', run.load)
        if (round > warmUps) run.samples.push(sample)
        else run.first ??= sample
      } catch (error) {
        // One broken case should not cost the figures of the rest.
        console.error(`${run.system} failed in ${error.message}`)
        run.error = error.message
        process.exitCode = 1
      }
    }
  }
  return Object.fromEntries(runs.map((run) => [run.system, summarize(run)]))
}

function summarize({ error, first, samples }) {
  if (error) return { error }
  const middle = (field) => median(samples.map((sample) => sample[field]))
  return { perSecond: middle('perSecond'), p50: middle('p50'), p99: middle('p99'), first, rounds: samples }
}

function figuresTable(entrants, rows) {
  const shown = entrants.filter((system) => rows.some((row) => row.systems[system]))
  const cell = (result, { byLatency }) => {
    if (result.error) return 'FAILED'
    return byLatency ? `${figure(result.p50)} ms (p99 ${figure(result.p99)})` : `${figure(result.perSecond)}/s`
  }
  const grid = [
    ['', ...shown.map((system) => systems[system].label)],
    ...rows.map((row) => [row.label, ...shown.map((system) => row.systems[system] && cell(row.systems[system], row))])
  ]
  // The longer side runs down the page.
  const [header, ...body] = shown.length > rows.length ? grid[0].map((_, i) => grid.map((line) => line[i])) : grid
  return table(header, body)
}

function ratiosTable(rows) {
  const compared = rows.filter((row) => row.ratios.best)
  if (compared.length === 0) return undefined
  const times = (ratio) => ratio && `${ratio.toFixed(2)}x`
  const severalPeers = compared.some((row) => Object.keys(row.systems).length > 2)
  const toBest = ({ ratios, bestPeer }) => `${times(ratios.best)} (${systems[bestPeer].label})`
  const columns = [
    ['Agent-Reach, times as fast', (row) => row.label],
    ['as NATS', ({ ratios }) => times(ratios.nats)],
    ['as the best encrypted peer', (row) => (severalPeers || !row.ratios.nats ? toBest(row) : undefined)],
    ['must reach', (row) => row.must && verdict(row.must)],
    ['goal', (row) => row.goal && verdict(row.goal)]
  ].filter(([, cell]) => compared.some(cell))
  return table(
    columns.map(([title]) => title),
    compared.map((row) => columns.map(([, cell]) => cell(row)))
  )
}
