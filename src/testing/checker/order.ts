/** The rules about affinity and delay, for calls and tasks alike. */
import type { History, RunRecord, Sending } from '../history.ts'
import { hasEnded } from '../task-witness.ts'
import { describeCall, describeRun, seconds, describeTask, type Evidence, type Findings } from './evidence.ts'
import { wasOutOfReach } from './limits.ts'
import { restartedAfterStep, rolledBack, type TaskStory } from './task-evidence.ts'

/** Timers and stored times are whole milliseconds. */
const ROUNDING_MS = 2

interface Piece {
  id?: string
  sending: Sending
  text: string
  runs: RunRecord[]
  /** When its sender ended it with no word from a handler. */
  givenUpAt: number
  story?: TaskStory
}

function piecesOf(evidence: Evidence): Piece[] {
  const calls = evidence.history.calls.map((call): Piece => {
    const { id, end } = call
    const givenUpAt = end && !end.ok ? end.at : Infinity
    return { id, sending: call, text: describeCall(call), runs: evidence.runsOf(call), givenUpAt }
  })
  const tasks = evidence.tasks.map((story): Piece => {
    const { id, sends, reports } = story
    // A task that is sent again or replayed may take a new place in line.
    const renewedAt = sends[1]?.startedAt ?? Infinity
    const runs = story.runs.filter(({ startedAt }) => startedAt < renewedAt)
    // An ending is stored a moment before it is told, and a crash may fall between the two.
    const isGivenUp = !reports.some(({ state, at }) => state === 'done' && at < renewedAt)
    const end = reports.find(({ state }) => hasEnded(state))
    const wentDownAt = evidence.history.lives.findLast(
      ({ node, endedAt = Infinity }) => node === story.first.node && endedAt <= (end?.at ?? Infinity)
    )?.endedAt
    const isExact = end !== undefined && end.askedAt === end.at
    const givenUpAt = !isGivenUp ? Infinity : isExact || !wentDownAt ? (end?.at ?? Infinity) : sends[0]!.startedAt
    return { id, sending: sends[0]!, text: describeTask(story), runs, givenUpAt, story }
  })
  return [...calls, ...tasks].toSorted((a, b) => a.sending.serial - b.sending.serial)
}

export function delaysHold(evidence: Evidence): Findings {
  const delayed = piecesOf(evidence).filter(({ sending }) => sending.delayMs)
  const found = delayed.flatMap((piece) => {
    const { node, startedAt, delayMs } = piece.sending
    const dueAt = startedAt + delayMs!
    const run = piece.runs.find((candidate) => candidate.startedAt < dueAt - ROUNDING_MS)
    if (!run) return []
    const isAdrift = piece.story && restartedAfterStep(evidence.history, node, startedAt, run.startedAt)
    const message = `Not due until ${seconds(dueAt)}, ${piece.text} ran ${describeRun(run)}.`
    const excuse = isAdrift ? `"${node}" had restarted after a step of its date` : undefined
    return [{ at: run.startedAt, message, calls: [piece], excuse }]
  })
  return { checked: delayed.length, found }
}

export function affinityHolds(evidence: Evidence): Findings {
  const { history } = evidence
  const findings: Findings = { checked: 0, found: [] }
  const lines = new Map<string, Piece[]>()
  for (const later of piecesOf(evidence)) {
    const { node, affinity, startedAt } = later.sending
    const [run] = later.runs
    if (affinity === undefined || !run) continue
    const name = `${history.lives.findLast((life) => life.node === node && life.startedAt <= startedAt)?.id} ${affinity}`
    const line = lines.get(name) ?? []
    findings.checked++
    for (const earlier of line) {
      const clash = earlier.runs.find((other) => endOf(history, other) > run.startedAt)
      if (!clash) continue
      const how = clash.startedAt > run.startedAt ? 'before' : 'beside'
      const message = `With one affinity key, ${later.text} ran ${describeRun(run)}, ${how} ${earlier.text}, which ran ${describeRun(clash)}.`
      const at = Math.max(run.startedAt, clash.startedAt)
      findings.found.push({
        at,
        message,
        calls: [earlier, later],
        excuse: excuseFor(history, earlier, clash, later, run)
      })
    }
    line.push(later)
    lines.set(name, line)
  }
  return findings
}

function endOf({ lives }: History, run: RunRecord): number {
  if (run.end) return run.end.at
  return lives.findLast(({ node, startedAt }) => node === run.node && startedAt <= run.startedAt)?.endedAt ?? Infinity
}

function excuseFor(history: History, earlier: Piece, clash: RunRecord, later: Piece, run: RunRecord) {
  const by = Math.max(clash.startedAt, run.startedAt)
  for (const { story } of [earlier, later]) {
    const restored = story && rolledBack(history, story, by)
    if (restored) return restored
  }
  // Work that has been given up keeps the turn at its own instance alone.
  if (earlier.givenUpAt > run.startedAt || clash.node === run.node) return undefined
  const { node, startedAt } = earlier.sending
  const isMoved =
    [clash.node, run.node].some((other) => wasOutOfReach(history, [node, other], startedAt, by)) ||
    [earlier, later].some(({ sending }) => sending.key !== undefined || sending.to !== undefined) ||
    !history.lives.some((life) => life.node === clash.node && life.provided.includes(run.capability))
  return isMoved ? 'the earlier work had been given up, and the key had moved to another instance' : undefined
}
