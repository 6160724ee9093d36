/** Everything that is said of a run. The terminal, the page and the JSON all show this. */
import type { History, Seed, Verdict } from 'agent-reach/testing'
import { count, counted } from '../common/words.ts'
import type { Expectation } from './expectations.ts'
import { duration } from './format.ts'
import { measure, type Stretch } from './measures.ts'
import type { Mistake } from './mistakes.ts'
import { formatPlace } from './places.ts'
import type { Run } from './run.ts'
import { timelineOf, type Step } from './timeline.ts'

const MOST_POINTS = 160
/** Two samples of the views, at their default rate. */
const SHORTEST_POINT_MS = 500
const MOST_ROWS = 20
const CASES_SHOWN = 5

export interface Report {
  scenario: string
  description: string
  backend: History['kind']
  seed: Seed
  ok: boolean
  durationMs: number
  error?: Mistake | undefined
  expectations: Expectation[]
  verdict?: Verdict | undefined
  timeline: Step[]
  /** Equal stretches, for plotting. */
  series: Stretch[]
  history: History
}

/** An expectation or a promise, as a row of the verdict. */
export interface Finding {
  mark: 'ok' | 'FAILED' | 'unused'
  claim: string
  detail: string
  cases: string[]
}

export function reportOn(scenario: string, description: string, run: Run): Report {
  const { history, durationMs, error, expectations, verdict } = run
  const pointMs = SHORTEST_POINT_MS * Math.max(1, Math.ceil(durationMs / MOST_POINTS / SHORTEST_POINT_MS))
  // The last stretch takes the remainder, since a sliver would give wild rates.
  const starts = Array.from({ length: Math.max(1, Math.floor(durationMs / pointMs)) }, (_, index) => index * pointMs)
  return {
    scenario,
    description,
    backend: history.kind,
    seed: history.seed,
    ok: verdict?.ok === true && expectations.every(({ ok }) => ok),
    durationMs,
    error,
    expectations,
    verdict,
    timeline: timelineOf(history, durationMs),
    series: measure(history, starts, durationMs),
    history
  }
}

export function describeSetting({ backend, seed, durationMs, history }: Report): string {
  const nodes = counted(new Set(history.lives.map(({ node }) => node)).size, 'node')
  const where = backend === 'real' ? 'on real libp2p' : 'in the simulator'
  return `${nodes} for ${duration(durationMs)} ${where}, seed ${seed}`
}

export function headlineOf({ ok, verdict, expectations }: Report): { word: string; reason: string } {
  if (!verdict) return { word: 'Stopped', reason: 'The scenario did not reach its end, so there is no verdict.' }
  if (ok) {
    const met =
      expectations.length > 0
        ? `${count(expectations.length)} of ${counted(expectations.length, 'expectation')} held`
        : 'the scenario expects nothing of its own'
    return { word: 'Passed', reason: `No promise was broken, and ${met}.` }
  }
  const broken = verdict.rules.filter((rule) => rule.broken > 0).length
  const unmet = expectations.filter((expectation) => !expectation.ok).length
  const reasons = [
    ...(broken > 0 ? [`${counted(broken, 'promise')} broken`] : []),
    ...(unmet > 0 ? [`${count(unmet)} of ${counted(expectations.length, 'expectation')} not met`] : [])
  ]
  return { word: 'Failed', reason: `${reasons.join(', and ')}.` }
}

/** Of a long list, the failures come first. */
export function expectationFindings({ expectations }: Report): Finding[] {
  const findings = expectations.map(({ ok, claim, detail, file, line }): Finding => {
    return { mark: ok ? 'ok' : 'FAILED', claim, detail, cases: file ? [`at ${formatPlace({ file, line })}`] : [] }
  })
  if (findings.length <= MOST_ROWS) return findings
  const sorted = findings.toSorted((a, b) => Number(a.mark === 'ok') - Number(b.mark === 'ok'))
  const claim = `and ${count(findings.length - MOST_ROWS)} more, which --json lists`
  return [...sorted.slice(0, MOST_ROWS), { mark: sorted[MOST_ROWS]!.mark, claim, detail: '', cases: [] }]
}

export function promiseFindings({ verdict }: Report): Finding[] {
  if (!verdict) return []
  return verdict.rules.map(({ rule, promise, checked, broken }) => {
    const violations = verdict.violations.filter((violation) => violation.rule === rule)
    const excused = verdict.excused.filter((violation) => violation.rule === rule)
    const cases = [
      ...violations.map(({ message }) => message),
      ...excused.map(({ message, excuse }) => `${message} Excused: ${excuse}.`)
    ]
    const counts = [
      checked > 0 ? `${count(checked)} checked` : 'no case arose',
      ...(broken > 0 ? [`${count(broken)} broken`] : []),
      ...(excused.length > 0 ? [`${count(excused.length)} excused`] : [])
    ]
    const mark = broken > 0 ? 'FAILED' : checked > 0 ? 'ok' : 'unused'
    return { mark, claim: promise, detail: counts.join(', '), cases: cases.slice(0, CASES_SHOWN) }
  })
}
