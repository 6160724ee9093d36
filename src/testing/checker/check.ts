import type { History, Rule, Verdict, Violation } from '../history.ts'
import { attemptsBounded, callsEnd } from './calls.ts'
import { Evidence, seconds, type Findings } from './evidence.ts'
import { eventsOnce, oneOutcomeEach } from './fan-out.ts'
import { affinityHolds, delaysHold } from './order.ts'
import { answersMatch, updatesInOrder } from './streams.ts'
import { taskNotRunIsTrue, tasksRunOnce } from './task-runs.ts'
import { endingsStand, tasksEnd } from './tasks.ts'
import { atMostOnce, nothingLost, notRunIsTrue } from './work.ts'

const VIOLATIONS_SHOWN = 10

type Check = (evidence: Evidence, now: number) => Findings

const RULES: Array<[Rule, promise: string, ...Check[]]> = [
  ['nothing-lost', 'Nothing acknowledged is lost', nothingLost],
  ['at-most-once', 'Nothing runs twice that must not', atMostOnce, tasksRunOnce],
  ['not-run-is-true', '"not-run" is never said of work that ran', notRunIsTrue, taskNotRunIsTrue],
  ['calls-end', 'Every call ends by its deadline', callsEnd],
  ['attempts-bounded', 'Attempts stay within bounds', attemptsBounded],
  ['tasks-end', 'Every task ends, and none is lost', tasksEnd],
  ['endings-stand', "A task's ending never changes", endingsStand],
  ['updates-in-order', 'Updates come in order, once each', updatesInOrder],
  ['answers-match', 'An answer reaches its own question', answersMatch],
  ['affinity-holds', 'One affinity key runs one at a time, in order', affinityHolds],
  ['delays-hold', 'Delayed work does not start early', delaysHold],
  ['one-outcome-each', 'callAll gives one outcome per agent', oneOutcomeEach],
  ['events-once', 'An event is handled at most once, in order', eventsOnce],
  ['views-converge', 'Views converge after healing', viewsConverge]
]

function viewsConverge({ history: { settlings } }: Evidence): Findings {
  const found = settlings
    .filter(({ difference }) => difference)
    .map(({ startedAt, endedAt, difference }) => ({
      at: endedAt,
      message: `${seconds(endedAt - startedAt)} after healing, ${difference}.`,
      calls: []
    }))
  return { checked: settlings.length, found }
}

/** Judges a history as it stood at the time `now`. Without that, every call must have ended. */
export function checkHistory(history: History, now = Infinity): Verdict {
  const evidence = new Evidence(history)
  const verdict: Verdict = { ok: true, rules: [], violations: [], excused: [] }
  for (const [rule, promise, ...checks] of RULES) {
    const findings = checks.map((check) => check(evidence, now))
    const checked = findings.reduce((sum, part) => sum + part.checked, 0)
    const found = findings.flatMap((part) => part.found)
    for (const { at, message, calls, excuse } of found) {
      const violation = { rule, at, message, calls: [...new Set(calls.flatMap(({ id }) => id ?? []))] }
      if (excuse) verdict.excused.push({ ...violation, excuse })
      else verdict.violations.push(violation)
    }
    verdict.rules.push({ rule, promise, checked, broken: found.filter(({ excuse }) => !excuse).length })
  }
  verdict.violations.sort((a, b) => a.at - b.at)
  return { ...verdict, ok: verdict.violations.length === 0 }
}

export function describeViolations(violations: readonly Violation[]): string {
  const lines = violations.slice(0, VIOLATIONS_SHOWN).map(({ rule, message }) => `- ${rule}: ${message}`)
  if (violations.length > lines.length) lines.push(`- and ${violations.length - lines.length} more`)
  return lines.join('\n')
}
