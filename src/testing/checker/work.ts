/** The rules about what ran, and what callers were told of it. */
import { isBuiltIn } from '../../protocol/names.ts'
import type { CallRecord, History, RunRecord } from '../history.ts'
import { describeCall, describeRun, seconds, type Evidence, type Findings, type Work } from './evidence.ts'
import { excuseFor, excuseForDoubt, MENDING_MS, remembers, wasOutOfReach } from './limits.ts'

/** The first result that any caller got for some work. */
interface Acknowledged {
  call: CallRecord
  run: RunRecord
  at: number
  result: string
}

/** Ends that say nothing of what a key's holder has kept. */
const BESIDE_THE_POINT = new Set(['CANCELED', 'CLOSED', 'NODE_DOWN', 'DENIED', 'STORE_FAILED', 'STORE_FULL'])

/** Whether a call that failed had every chance to hear from the node that made `run`. */
function couldHaveHeard(history: History, call: CallRecord, run: RunRecord): boolean {
  const { end, startedAt } = call
  if (!end || end.ok || BESIDE_THE_POINT.has(end.code)) return false
  if (end.code === 'DEADLINE' && end.at - startedAt < MENDING_MS) return false
  return !wasOutOfReach(history, [call.node, run.node], startedAt, end.at)
}

export function atMostOnce(evidence: Evidence): Findings {
  const findings: Findings = { checked: 0, found: [] }
  for (const work of evidence.works) {
    if (work.runs.every((run) => run.idempotent)) continue
    findings.checked++
    for (const [index, again] of work.runs.entries()) {
      const call = evidence.callOf(again)!
      const earlier = work.runs.slice(0, index).filter((run) => !run.idempotent || !again.idempotent)
      const excuses = earlier.map((run) => excuseForRepeat(evidence, work, run, again))
      const worst = Math.max(0, excuses.indexOf(undefined))
      const first = earlier[worst]
      if (!first) continue
      const message = `Work that is not idempotent ran ${describeRun(first)}, and again ${describeRun(again)} for ${describeCall(call)}.`
      const calls = [evidence.callOf(first)!, call]
      findings.found.push({ at: again.startedAt, message, calls, excuse: excuses[worst] })
    }
  }
  return findings
}

function excuseForRepeat(evidence: Evidence, work: Work, first: RunRecord, again: RunRecord): string | undefined {
  // One call never runs twice, whatever disks are lost.
  if (first.call === again.call) return undefined
  const [firstCall, laterCall] = [evidence.callOf(first)!, evidence.callOf(again)!]
  const excuse = excuseFor(evidence.history, work, laterCall, first, first.startedAt)
  // Where both were under way at once, either may be the one that missed the other.
  if (excuse || laterCall.startedAt > first.startedAt) return excuse
  return excuseFor(evidence.history, work, firstCall, again, again.startedAt)
}

export function nothingLost(evidence: Evidence): Findings {
  const findings: Findings = { checked: 0, found: [] }
  for (const work of evidence.works) {
    const ended = work.calls.filter((call) => call.end && !isBuiltIn(call.capability))
    let first: Acknowledged | undefined
    for (const call of ended.toSorted((a, b) => a.end!.at - b.end!.at)) {
      const end = call.end!
      const source = end.ok ? sourceOf(evidence, work, call, end.result) : undefined
      if (end.ok) findings.checked++
      if (end.ok && !source) {
        const message = `No handler gave, for that input, the result of ${describeCall(call)}.`
        findings.found.push({ at: end.at, message, calls: [call] })
      }
      if (!first) first = source && end.ok ? { call, run: source, ...end } : undefined
      else if (work.isKeyed && isAtOdds(evidence.history, call, first)) {
        const got = end.ok ? 'another result' : `${end.code} (${end.outcome})`
        const message = `A result was acknowledged at ${seconds(first.at)}, yet ${describeCall(call)} got ${got}.`
        const excuse = excuseForLoss(evidence, work, call, first)
        findings.found.push({ at: end.at, message, calls: [first.call, call], excuse })
      }
    }
  }
  return findings
}

function excuseForLoss(evidence: Evidence, work: Work, call: CallRecord, first: Acknowledged): string | undefined {
  const { history } = evidence
  const direct = excuseFor(history, work, call, first.run, first.at) ?? excuseForDoubt(history, work, call)
  if (direct) return direct
  // A key that has come to have two holders within the limits keeps them both, each for those who ask it.
  const asked = new Set(call.sends.map(({ to }) => to))
  for (const rival of work.runs.filter((run) => run !== first.run && asked.has(run.node))) {
    const [earlier, later] = first.run.startedAt <= rival.startedAt ? [first.run, rival] : [rival, first.run]
    const excuse = excuseForRepeat(evidence, work, earlier, later)
    if (excuse) return `the key had run twice, because ${excuse}`
    const hasFailedOver = [rival, first.run].some((run) =>
      evidence.callOf(run)!.sends.some(({ to }) => to !== run.node)
    )
    const wasUnderWay = evidence.callOf(rival)!.startedAt <= first.at
    if (rival.idempotent && hasFailedOver && wasUnderWay && !remembers(history, work, call, first.run)) {
      return `idempotent work had failed over and run in two places, and "${call.node}" had no memory of which won`
    }
  }
  return undefined
}

function sourceOf(evidence: Evidence, work: Work, call: CallRecord, result: string): RunRecord | undefined {
  const fits = work.runs.filter(
    (run) =>
      run.end?.ok &&
      run.end.at <= call.end!.at &&
      (run.end.result ?? result) === result &&
      evidence.callOf(run)?.input === call.input
  )
  return fits.findLast((run) => run.node === call.sends.at(-1)?.to) ?? fits[0]
}

function isAtOdds(history: History, call: CallRecord, first: Acknowledged): boolean {
  const end = call.end!
  if (end.ok) return end.result !== first.result || call.input !== first.call.input
  return call.input === first.call.input && call.startedAt >= first.at && couldHaveHeard(history, call, first.run)
}

export function notRunIsTrue(evidence: Evidence): Findings {
  const { history } = evidence
  const findings: Findings = { checked: 0, found: [] }
  for (const work of evidence.works) {
    for (const call of work.calls) {
      const { end } = call
      if (!end || end.ok || end.outcome !== 'not-run') continue
      findings.checked++
      const [own] = evidence.runsOf(call)
      const isKnowable = (run: RunRecord) =>
        run.startedAt < call.startedAt &&
        !run.idempotent &&
        evidence.callOf(run)?.input === call.input &&
        (remembers(history, work, call, run) || couldHaveHeard(history, call, run))
      const run = own ?? (end.code === 'KEY_CONFLICT' ? undefined : work.runs.find(isKnowable))
      if (!run) continue
      const message = `"not-run" (${end.code}) was said of ${describeCall(call)}, but its work ran ${describeRun(run)}.`
      const excuse = own ? undefined : excuseFor(history, work, call, run, run.startedAt)
      findings.found.push({ at: Math.max(end.at, run.startedAt), message, calls: [call], excuse })
    }
  }
  return findings
}
