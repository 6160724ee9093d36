/** The rules about updates and questions. */
import { groupBy } from '../../protocol/collections.ts'
import type { Fingerprint, RunRecord, Sending } from '../history.ts'
import type { AnswerRecord, Reading } from '../task-history.ts'
import { describeCall, describeRun, describeTask, type Evidence, type Findings } from './evidence.ts'
import { renewals, rolledBack } from './task-evidence.ts'

interface Subject {
  sending: Sending
  text: string
  /** A call that repeats a key gets the updates from then on. */
  mayJoinLate: boolean
  /** Set if the reader has come to the end of work that gave this. */
  result?: Fingerprint
  excuse?: string
}

function subjectOf(evidence: Evidence, { of, startedAt, endedAt }: Reading): Subject | undefined {
  const story = evidence.taskOf(of)
  if (story) {
    const done = story.reports.find(({ result }) => result !== undefined)
    const isLast = done && endedAt !== undefined && renewals(story, startedAt, Infinity).length === 0
    const excuse = rolledBack(evidence.history, story, Infinity)
    const result = isLast ? done.result : undefined
    return { sending: story.first, text: describeTask(story), mayJoinLate: false, result, excuse }
  }
  const call = evidence.callOf({ call: of })
  if (!call) return undefined
  const mayJoinLate = call.key !== undefined || evidence.history.runs[call.parent ?? -1]?.idempotent === true
  const result = call.end?.ok && !mayJoinLate ? call.end.result : undefined
  return { sending: call, text: describeCall(call), mayJoinLate, result }
}

export function updatesInOrder(evidence: Evidence): Findings {
  const { readings } = evidence.history
  const findings: Findings = { checked: 0, found: [] }
  for (const reading of readings) {
    const subject = subjectOf(evidence, reading)
    if (!subject) continue
    findings.checked++
    const { sending, text, mayJoinLate, result, excuse } = subject
    const sources = evidence.runsThatTook(sending.capability, sending.input)
    const gave = ({ updates = [] }: RunRecord, stretch: Fingerprint[]) =>
      (mayJoinLate ? [...updates.keys()] : [0]).some((from) => stretch.every((read, at) => read === updates[from + at]))
    const last = reading.stretches.at(-1)!
    const isWhole = (run: RunRecord) =>
      run.end?.ok &&
      (run.end.result ?? result) === result &&
      gave(run, last) &&
      last.length === (run.updates?.length ?? 0)
    const fault = reading.stretches.some((stretch) => stretch.length > 0 && !sources.some((run) => gave(run, stretch)))
      ? 'updates that no run gave in that order'
      : result !== undefined && !sources.some(isWhole) && 'other than all the updates of the run that gave the result'
    if (!fault) continue
    const at = reading.endedAt ?? reading.startedAt
    findings.found.push({ at, message: `A reader of ${text} got ${fault}.`, calls: [{ id: reading.of }], excuse })
  }
  return findings
}

export function answersMatch(evidence: Evidence): Findings {
  const { history } = evidence
  const answers = groupBy(history.answers, ({ answer }) => answer)
  const findings: Findings = { checked: 0, found: [] }
  const used = new Set<AnswerRecord>()
  for (const run of history.runs) {
    const workOf = (task?: string) => evidence.taskOf(task)?.work ?? task
    const isOwn = (task?: string) => workOf(task) === workOf(run.call)
    // `task.answer` takes the oldest open question, so its answers come to a run in the order given.
    let latest = -Infinity
    for (const { at, question, answer } of run.questions ?? []) {
      if (answer === undefined) continue
      findings.checked++
      const fitting = answers.get(answer) ?? []
      if (fitting.some((given) => given.question === question && given.at >= at)) continue
      const byHand = fitting.find(
        (given) => isOwn(given.task) && !used.has(given) && (given.storedAt ?? Infinity) >= Math.max(at, latest)
      )
      if (byHand) {
        used.add(byHand)
        latest = byHand.at
        continue
      }
      const message = `The run of "${run.capability}" ${describeRun(run)} got an answer that was not given to its question.`
      findings.found.push({ at, message, calls: [{ id: run.call }] })
    }
  }
  return findings
}
