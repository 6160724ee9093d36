import { seconds } from '../checker/evidence.ts'
import type { CallRecord, History, Violation } from '../history.ts'

/** The faults, and every step of the calls and tasks that the violations concern, in the order that they happened. */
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
    addRuns(history, call.id, add)
    if (end) add(end.at, `ends: ${end.ok ? brief(end.result) : `${end.code} (${end.outcome})`}`)
  }
  const keys = new Set(history.tasks.filter(({ id = '' }) => named.has(id)).map(({ key, input }) => key ?? input))
  const sends = history.tasks.filter(({ key, input }) => keys.has(key ?? input))
  for (const task of new Set(sends.map(({ id }) => id))) {
    const add = (at: number, text: string) => lines.push({ at, text: `  task ${task?.slice(-10) ?? '?'} ${text}` })
    for (const send of sends.filter(({ id }) => id === task)) {
      const { node, capability, key, affinity, delayMs, timeoutMs, parent, replay, endedAt, isStored, refusal } = send
      const how = JSON.stringify({ key, affinity, delayMs, timeoutMs, parent, ...replay })
      add(send.startedAt, `${node} ${replay ? 'replays' : 'sends'} ${capability} ${how}`)
      if (endedAt !== undefined) add(endedAt, isStored ? 'stored' : (refusal ?? 'cut short'))
    }
    for (const { at, to, attempt } of history.dispatches.filter((one) => one.task === task))
      add(at, `sent to ${to}, attempt ${attempt}`)
    addRuns(history, task, add)
    for (const { at, state, result, code, outcome } of history.reports.filter((one) => one.task === task)) {
      add(at, `is ${state}${result ? `: ${brief(result)}` : ''}${code ? `: ${code} (${outcome})` : ''}`)
    }
  }
  return lines
    .toSorted((a, b) => a.at - b.at)
    .map(({ at, text }) => `${seconds(at).padStart(10)}  ${text}`)
    .join('\n')
}

function addRuns({ runs, readings }: History, id: string | undefined, add: (at: number, text: string) => void): void {
  const list = (updates: string[] = []) => `[${updates.map((update) => update.slice(0, 4)).join(' ')}]`
  for (const { node, startedAt, updates, end } of runs.filter((run) => run.call === id)) {
    add(startedAt, `runs at ${node}${updates ? `, and will give ${list(updates)}` : ''}`)
    if (end) add(end.at, `run at ${node} ends: ${end.ok ? brief(end.result) : end.outcome}`)
  }
  for (const { startedAt, stretches } of readings.filter(({ of }) => of === id)) {
    if (stretches.flat().length > 0) add(startedAt, `a reader will get ${stretches.map(list).join(' restart ')}`)
  }
}

const brief = (fingerprint = '') => `result ${fingerprint.slice(0, 6)}`
