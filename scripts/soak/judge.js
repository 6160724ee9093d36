/** The verdict, from the records of a run alone. */
import { checkHistory } from 'agent-reach/testing'
import { describeViolations } from '../../dist/src/testing/checker/check.js'
import { HOUR, MINUTE } from '../../dist/src/protocol/limits.js'
import { read } from '../chaos/records.js'
import { median, report, reportTimes, seconds } from '../scale/report.js'
import { Excuses } from './excuses.js'
import { readHistory } from './journal.js'
import { judgeResources } from './resources.js'

const SLOW_MS = 25

const countBy = (items, nameOf) => {
  const counts = {}
  for (const name of items.map(nameOf)) counts[name] = (counts[name] ?? 0) + 1
  return (
    Object.entries(counts)
      .map(([name, count]) => `${count} ${name}`)
      .join(', ') || 'none'
  )
}

function reportNone(what, found) {
  report(what, found.length, 0, found.length === 0)
  for (const record of found.slice(0, 5)) console.log(`- ${JSON.stringify(record)}`)
}

function judgePromises(history) {
  const { rules, violations, excused } = checkHistory(history)
  for (const { promise, checked, broken } of rules.filter((rule) => rule.checked > 0))
    report(promise, `${broken} of ${checked} broken`, 0, broken === 0)
  if (violations.length > 0) console.log(describeViolations(violations))
  // No disk is lost and no key is shared, so the limits that the promises state excuse nothing here.
  reportNone('Excused by the checker', excused)
}

/** The smaller it is, the more the verdict says. */
function reportShare(work, isCovered) {
  const count = work.filter(isCovered).length
  report('  had a fault to blame, whether or not they failed', `${count}, ${((100 * count) / work.length).toFixed(1)}%`)
}

function judgeCalls({ calls }, excuses) {
  const ended = calls.filter(({ end }) => end)
  const failed = ended.filter(({ end }) => !end.ok)
  const isCovered = (call) => excuses.coversCall(call)
  report('Calls', `${calls.length}; failed: ${countBy(failed, ({ end }) => `${end.code} (${end.outcome})`)}`)
  reportShare(ended, isCovered)
  reportNone(
    '  failed with no fault to blame',
    failed.filter((call) => !isCovered(call))
  )
}

function judgeTasks({ tasks, reports, dispatches }, excuses) {
  const lastWords = new Map(reports.map((said) => [said.task, said]))
  const endedAt = new Map(reports.toReversed().map(({ task, at }) => [task, at]))
  const stored = tasks.filter(({ isStored }) => isStored).map((task) => ({ ...task, ...lastWords.get(task.id) }))
  report(
    'Tasks',
    countBy(stored, ({ state, outcome }) => (outcome ? `${state} (${outcome})` : state)),
    'some',
    stored.length > 0
  )
  const dispatchesOf = ({ id }) => dispatches.filter(({ task }) => task === id).toSorted((a, b) => a.at - b.at)
  const isCovered = (task) => excuses.coversTask(task, dispatchesOf(task), endedAt.get(task.id))
  reportShare(stored, isCovered)
  reportNone(
    '  unfinished, or dead with no fault to blame',
    stored.filter((task) => task.state !== 'done' && !(task.state === 'dead' && isCovered(task)))
  )
}

function judgeFinding({ calls, faults, settlings }, run) {
  reportTimes(
    'Views agree after a fault',
    settlings.map(({ startedAt, endedAt }) => endedAt - startedAt)
  )
  const greetings = calls.filter(({ capability }) => capability.startsWith('only.'))
  report('Calls to and from each victim, once views agree', greetings.length, 'some', greetings.length > 0)
  reportNone(
    '  failed',
    greetings.filter(({ end }) => !end?.ok)
  )
  if (run.endsAt - run.startedAt <= HOUR) return
  const late = faults.filter(({ kind, at }) => kind === 'restart' && at > run.startedAt + HOUR)
  report('Restarts after the first hour', late.length, 'some', late.length > 0)
}

/** A machine that starves the nodes is a fault which the history lacks. This shows whether there was one. */
function reportStalls({ calls, runs }) {
  const sentAt = new Map(calls.filter(({ sends }) => sends.length === 1).map(({ id, sends }) => [id, sends[0].at]))
  const delaysByMinute = []
  for (const { call, startedAt } of runs.filter((run) => sentAt.has(run.call)))
    (delaysByMinute[Math.floor(startedAt / MINUTE)] ??= []).push(startedAt - sentAt.get(call))
  const slow = delaysByMinute.flatMap((delays, minute) => (median(delays) > SLOW_MS ? minute : []))
  report('From a request to its handler', `median ${median(delaysByMinute.flat()).toFixed(1)} ms`)
  report(`  minutes with a median over ${SLOW_MS} ms`, slow.join(', ') || 'none')
}

export async function judge(folder) {
  const [run] = read(folder, 'run')
  if (!run) throw new Error(`${folder} holds no finished run.`)
  const history = readHistory(folder, run.seed)
  console.log(`\n${run.processes} processes, ${seconds(run.minutes * MINUTE)}, seed ${run.seed}; ${run.machine}`)
  report(
    'Faults',
    countBy(
      history.faults.filter(({ kind }) => /crash|freeze|partition/.test(kind)),
      ({ kind }) => kind
    )
  )
  reportStalls(history)
  judgePromises(history)
  // A team that failed all its work would keep every promise, so each failure must have a fault to blame.
  const excuses = new Excuses(history)
  judgeCalls(history, excuses)
  judgeTasks(history, excuses)
  judgeFinding(history, run)
  await judgeResources(folder, run, history)
  console.log(process.exitCode ? 'The soak failed.' : 'The soak passed.')
}
