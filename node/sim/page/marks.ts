/** What every chart shares: the time axis, and the faults on it. Positions are percentages of the width. */
import type { FaultKind, FaultRecord } from 'agent-reach/testing'
import { count } from '../../common/words.ts'
import { duration, unitFor } from '../format.ts'
import type { Report } from '../report.ts'
import type { Step } from '../timeline.ts'
import { html, type Markup } from './html.ts'

const MENDINGS = new Set<FaultKind>(['heal', 'unblock', 'thaw', 'restart', 'disk-freed'])
const MOST_TICKS = 7
/** Marks closer than this would be drawn on top of each other. */
const MARK_WIDTH = 0.4
const BADGE_WIDTH = { wide: 2.6, narrow: 7 }

export const positionIn = ({ durationMs }: Report, at: number) => (100 * at) / (durationMs || 1)

/** The least of 1, 2, 5, 10, 20 and so on that is no less than `value`. */
export function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value))
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10)
}

export function timeAxis(report: Report): Markup {
  const spanMs = report.durationMs || 1
  const unit = unitFor(spanMs)
  const step = roundUp(spanMs / unit.ms / MOST_TICKS)
  const ticks = Array.from({ length: Math.floor(spanMs / unit.ms / step) + 1 }, (_, index) => index * step)
  return html`${ticks.map((tick) => {
    const x = positionIn(report, tick * unit.ms)
    return html`<text x="${x}%" y="100%" dy="18" text-anchor="middle">${count(tick)} ${unit.name}</text>`
  })}`
}

/** The times during which a partition or a block stood. */
function cutsOf(faults: FaultRecord[], endedAt: number): Array<{ from: number; to: number }> {
  const cuts: Array<{ from: number; to: number }> = []
  const standing = new Set<string>()
  for (const { at, kind, nodes } of faults) {
    const wasCut = standing.size > 0
    if (kind === 'heal') standing.clear()
    else if (kind === 'partition') standing.add(kind)
    else if (kind === 'block') standing.add(nodes.join(' '))
    else if (kind === 'unblock') standing.delete(nodes.join(' '))
    if (!wasCut && standing.size > 0) cuts.push({ from: at, to: endedAt })
    else if (wasCut && standing.size === 0) cuts.at(-1)!.to = at
  }
  return cuts
}

export function cutBands(report: Report): Markup {
  const bands = cutsOf(report.history.faults, report.durationMs).map(({ from, to }) => {
    const [left, right] = [from, to].map((at) => positionIn(report, at).toFixed(2))
    return `M${left} 0H${right}V100H${left}Z`
  })
  return html`<path class="cut" d="${[...new Set(bands)].join('')}" />`
}

/** A note may stand for a fault of the scenario's own making, such as a handler that begins to fail. */
export function noteLines(report: Report): Markup[] {
  return report.timeline
    .filter(({ notes }) => notes.length > 0)
    .map(({ from }) => positionIn(report, from))
    .map((x) => html`<line class="note" x1="${x}%" x2="${x}%" y2="100%" />`)
}

export function faultLines(report: Report): Markup {
  const lines = new Map<string, Markup>()
  for (const { at, kind, text } of report.history.faults) {
    const x = positionIn(report, at)
    const style = MENDINGS.has(kind) ? 'mending' : 'fault'
    const title = `${duration(at)}: ${text}`
    const line = html`<line class="${style}" x1="${x}%" x2="${x}%" y2="100%"><title>${title}</title></line>`
    const slot = `${style} ${Math.round(x / MARK_WIDTH)}`
    if (!lines.has(slot)) lines.set(slot, line)
  }
  return html`${[...lines.values()]}`
}

/** From the right, so that the first fault wins over the start of the nodes just before it. */
function stepsWithRoom(report: Report, steps: Step[], width: number): Step[] {
  const kept: Step[] = []
  for (const step of steps.toReversed()) {
    if (positionIn(report, (kept[0]?.from ?? Infinity) - step.from) >= width) kept.unshift(step)
  }
  return kept
}

/** Each step's number, which links to its row of the timeline. */
export function stepBadges(report: Report): Markup {
  const onWide = stepsWithRoom(report, report.timeline, BADGE_WIDTH.wide)
  const onNarrow = stepsWithRoom(report, onWide, BADGE_WIDTH.narrow)
  const badges = onWide.map((step) => {
    const number = report.timeline.indexOf(step) + 1
    const style = onNarrow.includes(step) ? 'badge' : 'badge wide-only'
    const title = [...step.notes, ...step.events].join('; ')
    const x = positionIn(report, step.from)
    return html`<a class="${style}" href="#step-${number}" style="left:${x}%" title="${title}">${number}</a>`
  })
  return html`<div class="badges">${badges}</div>`
}
