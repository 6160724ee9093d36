import { seconds } from '../checker/evidence.ts'
import type { CallRecord, History, Violation } from '../history.ts'

/** The faults, and every step of the calls that the violations concern, in the order that they happened. */
export function transcript(history: History, violations: readonly Violation[]): string {
  const named = new Set(violations.flatMap(({ calls }) => calls))
  const concerned = history.calls.filter(({ id = '' }) => named.has(id))
  const isRelated = (call: CallRecord) =>
    concerned.some(
      (other) =>
        other === call ||
        (other.key === undefined ? other.input === call.input : other.key === call.key) ||
        history.runs[other.parent ?? -1]?.call === (call.id ?? '')
    )
  const lines = [
    ...history.faults,
    ...history.notes,
    ...violations.map(({ at, rule }) => ({ at, text: `BROKEN ${rule}` }))
  ]
  for (const [index, call] of history.calls.entries()) {
    if (!isRelated(call)) continue
    const add = (at: number, text: string) => lines.push({ at, text: `  #${index} ${text}` })
    const { node, capability, key, startedAt, timeoutMs, end } = call
    const how = [key && `key ${key}`, call.parent !== undefined && 'nested', `timeout ${seconds(timeoutMs)}`]
    add(startedAt, `${node} ${call.oneWay ? 'notifies' : 'calls'} ${capability} (${how.filter(Boolean).join(', ')})`)
    for (const { at, to, attempt } of call.sends) add(at, `sent to ${to}, attempt ${attempt}`)
    for (const run of history.runs.filter((run) => run.call === call.id)) {
      add(run.startedAt, `runs at ${run.node}`)
      if (run.end) add(run.end.at, `run at ${run.node} ends: ${run.end.ok ? brief(run.end.result) : run.end.outcome}`)
    }
    if (end) add(end.at, `ends: ${end.ok ? brief(end.result) : `${end.code} (${end.outcome})`}`)
  }
  return lines
    .toSorted((a, b) => a.at - b.at)
    .map(({ at, text }) => `${seconds(at).padStart(10)}  ${text}`)
    .join('\n')
}

const brief = (fingerprint = '') => `result ${fingerprint.slice(0, 6)}`
