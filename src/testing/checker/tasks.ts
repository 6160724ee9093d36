/** The rules about how a task ends, and what is said of that. */
import { defaults, SECOND } from '../../protocol/limits.ts'
import type { Fingerprint, History } from '../history.ts'
import type { TaskReport } from '../task-history.ts'
import { hasEnded } from '../task-witness.ts'
import { LATENESS_MS } from './calls.ts'
import { seconds, describeTask, type Evidence, type Findings } from './evidence.ts'
import { renewals, restartedAfterStep, senderLostDisk, wasDiscarded } from './task-evidence.ts'
import type { TaskStory } from './task-evidence.ts'

/** A sender asks a late task's provider for 15 s, and retries a failed write each second. */
const LAST_WORD_MS = 17 * SECOND

export function tasksEnd({ history, tasks }: Evidence): Findings {
  const found: Findings['found'] = []
  for (const story of tasks) {
    const { reports, sends } = story
    for (const { askedAt, at, state } of reports.filter(({ state }) => state !== 'discarded' && !hasEnded(state))) {
      const stored = sends.findLast(({ isStored, endedAt }) => isStored && endedAt! <= askedAt)
      if (!stored) continue
      if (state === 'missing') {
        const isSwept = (end: TaskReport) =>
          hasEnded(end.state) && end.state !== 'dead' && at - stored.startedAt >= defaults.resultRetentionMs
        if (wasDiscarded(story, at) || reports.some(isSwept)) continue
        const excuse = senderLostDisk(history, stored, story.first.startedAt, stored.endedAt!, at)
        found.push({ at, message: `Its sender has no trace of ${describeTask(story)}.`, calls: [story], excuse })
      } else if (askedAt > dueTime(history, story, askedAt)) {
        const message = `Past its deadline, with every fault lifted, ${describeTask(story)} is still ${state}.`
        found.push({ at, message, calls: [story] })
      }
    }
  }
  return { checked: tasks.filter(({ reports }) => reports.length > 0).length, found }
}

function dueTime(history: History, { first, sends }: TaskStory, by: number): number {
  const healedAt = history.settlings.findLast(({ startedAt }) => startedAt <= by)?.startedAt ?? by
  const isAdrift = restartedAfterStep(history, first.node, first.startedAt, by)
  const deadlines = sends.map(
    ({ startedAt, delayMs = 0, timeoutMs }) => Math.max(startedAt, isAdrift ? healedAt : 0) + delayMs + timeoutMs
  )
  return Math.max(healedAt, ...deadlines) + LAST_WORD_MS + LATENESS_MS[history.kind]
}

export function endingsStand(evidence: Evidence): Findings {
  const { history, tasks } = evidence
  const findings: Findings = { checked: 0, found: [] }
  for (const story of tasks) {
    const told = story.reports.filter(({ state }) => state !== 'discarded' && state !== 'missing')
    for (const [index, report] of told.entries()) {
      const { at, result } = report
      if (hasEnded(report.state)) findings.checked++
      if (result !== undefined && !isFromHandler(evidence, story, result, at)) {
        const message = `No handler gave, for that input, the result of ${describeTask(story)}.`
        findings.found.push({ at, message, calls: [story] })
      }
      const belied = told
        .slice(0, index)
        .findLast((earlier) => earlier.at <= report.askedAt && hasChanged(story, earlier, report))
      if (!belied) continue
      const change = `was ${describe(belied)} at ${seconds(belied.at)}, and is now ${describe(report)}`
      const excuse = senderLostDisk(history, story.first, belied.askedAt, belied.at, at)
      findings.found.push({
        at,
        message: `The ending changed: ${describeTask(story)} ${change}.`,
        calls: [story],
        excuse
      })
    }
  }
  return findings
}

function isFromHandler(evidence: Evidence, { first, sends }: TaskStory, result: Fingerprint, by: number): boolean {
  return sends.some(({ input }) =>
    evidence
      .runsThatTook(first.capability, input)
      .some(({ end }) => end?.ok && end.at <= by && (end.result ?? result) === result)
  )
}

function hasChanged(story: TaskStory, earlier: TaskReport, later: TaskReport): boolean {
  if (!hasEnded(earlier.state)) return false
  const isGone = earlier.state === 'dead' ? wasDiscarded(story, later.at) : isOld(story, later)
  const isFree = earlier.outcome === 'not-run' || (earlier.state === 'canceled' && earlier.outcome === 'unknown')
  const isRenewed = renewals(story, earlier.askedAt, later.at).some(({ replay }) =>
    replay ? earlier.state === 'dead' : isFree || isGone
  )
  if (isRenewed) return false
  if (earlier.state !== later.state || earlier.code !== later.code) return true
  if (earlier.state === 'done') return (earlier.result ?? later.result) !== (later.result ?? earlier.result)
  // A provider may yet say that a canceled task never started.
  return earlier.outcome !== later.outcome && !(isFree && later.outcome === 'not-run')
}

const isOld = ({ first }: TaskStory, { at }: TaskReport) => at - first.startedAt >= defaults.resultRetentionMs

function describe({ state, result, code, outcome }: TaskReport): string {
  return code ? `${state} (${code}, ${outcome})` : result ? `done (${result.slice(0, 6)})` : state
}
