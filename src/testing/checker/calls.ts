/** The rules about how long a call goes on, and how hard it tries. */
import { SECOND } from '../../protocol/limits.ts'
import type { CallRecord, History } from '../history.ts'
import { describeCall, describeRun, seconds, type Evidence, type Findings } from './evidence.ts'
import { wasOutOfReach } from './limits.ts'

/** Virtual timers round up to a millisecond. Real ones wait for a core. */
export const LATENESS_MS = { simulated: 5, real: 5 * SECOND }

export function callsEnd({ history }: Evidence, now: number): Findings {
  const calls = history.calls.filter((call) => !call.oneWay)
  const found = calls.flatMap((call) => {
    const endedAt = call.end?.at ?? now
    if (endedAt <= call.startedAt + call.timeoutMs + LATENESS_MS[history.kind]) return []
    const dueAt = dueTime(history, call)
    if (endedAt <= dueAt + LATENESS_MS[history.kind]) return []
    const what = call.end ? `ended only at ${seconds(endedAt)}` : 'has not ended'
    return [{ at: dueAt, message: `Due at ${seconds(dueAt)}, ${describeCall(call)} ${what}.`, calls: [call] }]
  })
  return { checked: calls.length, found }
}

/** A frozen node can end nothing until it thaws. */
function dueTime({ faults, kind }: History, call: CallRecord): number {
  let dueAt = call.startedAt + call.timeoutMs
  let isFrozen = false
  for (const fault of faults.filter(({ nodes }) => nodes[0] === call.node)) {
    if (fault.kind === 'freeze') isFrozen = fault.at <= dueAt + LATENESS_MS[kind]
    else if (isFrozen && ['thaw', 'crash', 'power-cut'].includes(fault.kind)) {
      dueAt = Math.max(dueAt, fault.at)
      isFrozen = false
    }
  }
  return isFrozen ? Infinity : dueAt
}

export function attemptsBounded(evidence: Evidence): Findings {
  const { history } = evidence
  const found: Findings['found'] = []
  for (const call of history.calls) {
    const runs = evidence.runsOf(call)
    const attempts = call.sends.reduce((most, { attempt }) => Math.max(most, attempt), runs.length)
    if (attempts > call.maxAttempts) {
      const message = `Allowed ${call.maxAttempts}, ${describeCall(call)} made ${attempts} attempts.`
      found.push({ at: call.sends.at(-1)?.at ?? call.startedAt, message, calls: [call] })
    }

    const outer = history.runs[call.parent ?? -1]
    const outerCall = outer && evidence.callOf(outer)
    if (!outerCall || !outer.end || outer.end.ok || outer.end.outcome === 'not-run') continue
    const failedAt = outer.end.at
    if (!call.end || call.end.ok || call.end.at > failedAt || runs.length === 0) continue
    // A failure that had no retries has none to multiply, and the handler may have caught it.
    if (runs.length < 2) continue
    const again = evidence.runsOf(outerCall).find((run) => run.attempt > outer.attempt && run.startedAt >= failedAt)
    // A caller that has lost sight of the provider fails over without having heard of the failure.
    if (!again || wasOutOfReach(history, [outerCall.node, outer.node], outerCall.startedAt, again.startedAt)) continue
    const message = `After ${describeCall(call)} had failed for good, the work that made it ran again ${describeRun(again)}.`
    found.push({ at: again.startedAt, message, calls: [outerCall, call] })
  }
  return { checked: history.calls.length, found }
}
