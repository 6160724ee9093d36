/** The rules about when, and how often, a task runs. */
import { groupBy } from '../../protocol/collections.ts'
import { defaults } from '../../protocol/limits.ts'
import type { History, RunRecord } from '../history.ts'
import type { SendRecord, TaskReport } from '../task-history.ts'
import { describeRun, describeTask, type Evidence, type Findings } from './evidence.ts'
import { isOutranked, wasOutOfReach } from './limits.ts'
import { lostDisk, renewals, rolledBack, wasDiscarded, type TaskStory } from './task-evidence.ts'

interface TaskRun {
  story: TaskStory
  run: RunRecord
}

export function tasksRunOnce(evidence: Evidence): Findings {
  const findings: Findings = { checked: 0, found: [] }
  for (const stories of groupBy(evidence.tasks, ({ work }) => work).values()) {
    const runs = stories
      .flatMap((story) => story.runs.map((run) => ({ story, run })))
      .toSorted((a, b) => a.run.startedAt - b.run.startedAt)
    if (runs.every(({ run }) => run.idempotent)) continue
    findings.checked++
    const replays = stories.flatMap(({ sends }) => sends.filter(({ replay }) => replay))
    for (const [index, again] of runs.entries()) {
      const earlier = runs.slice(0, index).filter(({ run }) => !run.idempotent || !again.run.idempotent)
      const excuses = earlier.map((first) => excuseForRepeat(evidence.history, first, again))
      const isReplayOf = (others: TaskRun[]) =>
        isReplay(
          again.run,
          others.map(({ run }) => run),
          replays
        )
      if (isReplayOf(earlier)) continue
      const isExcused = isReplayOf(earlier.filter((_, at) => !excuses[at]))
      const first = earlier[Math.max(0, excuses.indexOf(undefined))]!
      const message = `Work that is not idempotent ran ${describeRun(first.run)}, and again ${describeRun(again.run)} for ${describeTask(again.story)}.`
      const excuse = isExcused ? excuses.find(Boolean) : undefined
      findings.found.push({ at: again.run.startedAt, message, calls: [first.story, again.story], excuse })
    }
  }
  // A task whose `send` never resolved, or a branch of `callAll`, is known only by its runs.
  for (const runs of evidence.unclaimedRuns()) {
    const once = runs.filter((run) => !run.idempotent)
    const [first] = once
    const replays = evidence.history.tasks.filter(({ id, replay }) => replay && id === first?.call)
    const again = once.find((run, at) => !isReplay(run, once.slice(0, at), replays))
    if (!first || !again) continue
    const message = `Work that is not idempotent ran ${describeRun(first)}, and again ${describeRun(again)}.`
    const isRestored = evidence.history.faults.some(({ at, diskAsOf }) => diskAsOf && at <= again.startedAt)
    const isTask = evidence.history.dispatches.some(({ task }) => task === first.call)
    const excuse = isTask && isRestored ? 'a node had been restored from an old copy' : undefined
    findings.found.push({ at: again.startedAt, message, calls: [{ id: first.call }], excuse })
  }
  return findings
}

/** Each replay travels under a key of its own, and allows one more run. */
function isReplay(run: RunRecord, earlier: RunRecord[], replays: SendRecord[]): boolean {
  const keys = new Set(earlier.map(({ key }) => key))
  return !keys.has(run.key) && keys.size <= replays.filter(({ startedAt }) => startedAt <= run.startedAt).length
}

function excuseForRepeat(history: History, first: TaskRun, again: TaskRun): string | undefined {
  const by = again.run.startedAt
  const restored = rolledBack(history, first.story, by) ?? rolledBack(history, again.story, by)
  if (restored) return restored
  const isKeyed = again.story.work !== again.story.id
  if (isKeyed && by - first.run.startedAt >= defaults.keyRetentionMs) return 'the key had expired'
  // Otherwise only a sender with no memory of the key has the limits that a call has.
  if (first.story === again.story && !(isKeyed && wasDiscarded(again.story, by))) return undefined
  return excuseForMissing(history, again, first.run) ?? excuseForMissing(history, first, again.run)
}

function excuseForMissing(history: History, { story, run }: TaskRun, missed: RunRecord): string | undefined {
  const { node } = story.first
  const { startedAt } = story.sends[0]!
  if (lostDisk(history, missed.node, [missed.startedAt, missed.startedAt], run.startedAt)) {
    return `"${missed.node}" had lost its disk`
  }
  const forgetful = `"${node}" had no memory of the key, and its holder "${missed.node}"`
  if (wasOutOfReach(history, [node, missed.node], startedAt, run.startedAt)) return `${forgetful} was out of reach`
  return isOutranked(history, startedAt, run.startedAt, missed) ? `${forgetful} was outranked` : undefined
}

export function taskNotRunIsTrue({ history, tasks }: Evidence): Findings {
  const findings: Findings = { checked: 0, found: [] }
  for (const story of tasks) {
    const claims = story.reports.filter(({ outcome }) => outcome === 'not-run')
    findings.checked += claims.length
    for (const claim of claims) {
      const run = story.runs.find((candidate) => isSpokenOf(history, story, claim, candidate))
      if (!run) continue
      const at = Math.max(claim.at, run.startedAt)
      const message = `"not-run" (${claim.code}) was said of ${describeTask(story)}, but it ran ${describeRun(run)}.`
      findings.found.push({ at, message, calls: [story], excuse: rolledBack(history, story, at) })
      break
    }
  }
  return findings
}

/** A replay begins afresh, and so does a key that is sent again after its dead letter has been discarded. */
function isSpokenOf({ dispatches }: History, story: TaskStory, claim: TaskReport, run: RunRecord): boolean {
  if (renewals(story, claim.askedAt, run.startedAt).length > 0) return false
  const fresh = renewals(story, 0, claim.at).findLast(
    ({ replay, startedAt }) => replay || wasDiscarded(story, startedAt)
  )
  if (!fresh) return true
  // What was sent before a forced replay may still start after it.
  const isFormer = dispatches.some(({ task, at, key }) => task === story.id && at <= fresh.startedAt && key === run.key)
  return run.startedAt >= fresh.startedAt && !(fresh.replay?.force && isFormer)
}
