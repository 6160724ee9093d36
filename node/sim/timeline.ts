/** A history of any length as a few steps: what was done, and what followed. */
import type { History } from 'agent-reach/testing'
import { count, counted, percent, someOf } from '../common/words.ts'
import { duration } from './format.ts'
import { measure, type Stretch } from './measures.ts'

const MOST_STEPS = 14
/** Where faults are too many to show one by one, a few long steps read better than many arbitrary ones. */
const MOST_MERGED_STEPS = 7
const MOST_LINES = 3
const NAMES_SHOWN = 6
const CODES_SHOWN = 3
/** Deeds this close together count as one step. */
const SHORTEST_STEP_MS = 300

interface Deed {
  at: number
  kind: string
  text: string
  nodes: string[]
}

export interface Step extends Stretch {
  notes: string[]
  /** Faults, mendings, new nodes and the problems that nodes reported. */
  events: string[]
}

function deedsOf({ lives, faults, notes, problems }: History): Deed[] {
  const firstStarts = new Map(lives.toReversed().map(({ node, startedAt }) => [node, startedAt]))
  const starts = Array.from(firstStarts, ([node, at]) => ({ at, kind: 'start', text: `start ${node}`, nodes: [node] }))
  return [
    ...starts.toReversed(),
    ...notes.map(({ at, text }) => ({ at, kind: 'note', text, nodes: [] })),
    ...faults,
    ...problems.map(({ at, node, message }) => ({ at, kind: 'problem', text: `${node}: ${message}`, nodes: [node] }))
  ].toSorted((a, b) => a.at - b.at)
}

/** Notes divide a story, so each begins a step for as long as there is room. */
function groupDeeds(deeds: Deed[]): Deed[][] {
  const notes = deeds.filter(({ kind }) => kind === 'note').length
  const hasRoomForNotes = notes < MOST_STEPS
  const mostMerged = Math.max(MOST_MERGED_STEPS, hasRoomForNotes ? notes + 1 : 0)
  const openingEnds = deeds.find(({ kind }) => kind !== 'start')?.at ?? Infinity
  for (let spanMs = SHORTEST_STEP_MS; ; spanMs *= 1.5) {
    const groups: Deed[][] = []
    for (const deed of deeds) {
      const group = groups.at(-1)
      const sinceMs = deed.at - (group?.[0]?.at ?? 0)
      const isChapter = hasRoomForNotes && deed.kind === 'note' && sinceMs > 0
      if (group && (deed.at < openingEnds || (sinceMs < spanMs && !isChapter))) group.push(deed)
      else groups.push([deed])
    }
    if (groups.length <= (spanMs === SHORTEST_STEP_MS ? MOST_STEPS : mostMerged)) return groups
  }
}

function shortened(lines: string[], noun: string): string[] {
  const rest = lines.length - MOST_LINES
  return rest > 1 ? [...lines.slice(0, MOST_LINES), `and ${count(rest)} more ${noun}`] : lines
}

function eventLines(deeds: Deed[]): string[] {
  const kinds = [...new Set(deeds.map(({ kind }) => kind))]
  if (deeds.length <= MOST_LINES && !kinds.includes('start')) return deeds.map(({ text }) => text)
  return kinds.map((kind) => {
    const alike = deeds.filter((deed) => deed.kind === kind)
    const texts = new Set(alike.map(({ text }) => text))
    const names = someOf([...new Set(alike.flatMap(({ nodes }) => nodes))], NAMES_SHOWN)
    if (kind === 'start') return `start ${names}`
    if (texts.size > 1) return `${kind} ×${count(alike.length)}: ${names}`
    return alike[0]!.text + (alike.length > 1 ? ` ×${count(alike.length)}` : '')
  })
}

export function timelineOf(history: History, endedAt: number): Step[] {
  const groups = groupDeeds(deedsOf(history))
  const starts = groups.map(([first]) => first!.at)
  return measure(history, starts, endedAt).map((stretch, index) => {
    const deeds = groups[index]!
    const notes = deeds.flatMap(({ kind, text }) => (kind === 'note' ? text : []))
    return {
      notes: shortened(notes, 'notes'),
      events: eventLines(deeds.filter(({ kind }) => kind !== 'note')),
      ...stretch
    }
  })
}

export function describeCalls({ calls, ok, failed, failures, latencyMs }: Stretch): string | undefined {
  if (calls === 0) return undefined
  const codes = failures.map((failure) => (failures.length > 1 ? `${count(failure.count)} ` : '') + failure.code)
  const open = calls - ok - failed
  const ends = [
    ...(failed > 0 ? [`${count(failed)} failed (${someOf(codes, CODES_SHOWN)})`] : []),
    ...(open > 0 ? [`${count(open)} still open`] : [])
  ]
  const speed = latencyMs ? `; median ${duration(latencyMs.median)}, slowest ${duration(latencyMs.slowest)}` : ''
  return `${counted(calls, 'call')}, ${ends.join(', ') || 'none failed'}${speed}`
}

/** Says nothing where they agreed throughout. */
export function describeViews({ from, views }: Stretch): string | undefined {
  if (!views || views.agreeing === 1) return undefined
  const end =
    views.agreedAt === undefined ? 'and still differed' : `and agreed after ${duration(views.agreedAt - from)}`
  return `views were ${percent(views.accuracy)} right at worst, ${end}`
}
