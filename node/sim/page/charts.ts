/** The plots. Lines stretch with the page and text does not, so they read at any width. */
import { count, percent } from '../../common/words.ts'
import { duration } from '../format.ts'
import type { Stretch } from '../measures.ts'
import type { Report } from '../report.ts'
import { describeCalls } from '../timeline.ts'
import { html, type Markup } from './html.ts'
import { cutBands, faultLines, noteLines, positionIn, roundUp, stepBadges, timeAxis } from './marks.ts'

interface Scale {
  ticks: number[]
  /** From 0 at the bottom to 1 at the top. */
  heightOf(value: number): number
  format(value: number): string
}

interface Chart {
  title: string
  caption: string
  whenEmpty: string
  lines: Array<{ name: string; valueOf(stretch: Stretch): number | undefined }>
  scaleFor(values: number[]): Scale
  /** What the pointer shows, where the lines' values would not say enough. */
  describe?(stretch: Stretch): string | undefined
}

const shareScale = (): Scale => ({ ticks: [0, 0.5, 1], heightOf: (share) => share, format: percent })

function rateScale(rates: number[]): Scale {
  const top = 2 * roundUp(Math.max(...rates) / 2)
  return { ticks: [0, top / 2, top], heightOf: (rate) => rate / top, format: count }
}

/** Logarithmic, since a fault turns milliseconds into seconds. */
function latencyScale(latencies: number[]): Scale {
  const powerOf = (ms: number) => Math.log10(Math.max(ms, 1))
  const least = Math.floor(powerOf(Math.min(...latencies)))
  const span = Math.max(1, Math.ceil(powerOf(Math.max(...latencies))) - least)
  const ticks = Array.from({ length: span + 1 }, (_, index) => 10 ** (least + index))
  return { ticks, heightOf: (ms) => (powerOf(ms) - least) / span, format: duration }
}

const perSecond = (amount: number, { from, to }: Stretch) => (1000 * amount) / Math.max(1, to - from)

const CHARTS: Chart[] = [
  {
    title: 'Success rate',
    caption: 'Calls that succeeded, by when they began',
    whenEmpty: 'No call was recorded.',
    lines: [{ name: 'succeeded', valueOf: ({ ok, failed }) => (ok + failed > 0 ? ok / (ok + failed) : undefined) }],
    scaleFor: shareScale,
    describe: describeCalls
  },
  {
    title: 'Latency',
    caption: 'Until the result or the error, on a log scale',
    whenEmpty: 'No call was recorded.',
    lines: [
      { name: 'median', valueOf: ({ latencyMs }) => latencyMs?.median },
      { name: 'slowest', valueOf: ({ latencyMs }) => latencyMs?.slowest }
    ],
    scaleFor: latencyScale
  },
  {
    title: 'Convergence',
    caption: 'What nodes find, against what the running nodes provide',
    whenEmpty: 'No view was sampled.',
    lines: [
      { name: 'entries right', valueOf: ({ views }) => views?.accuracy },
      { name: 'nodes wholly right', valueOf: ({ views }) => views?.agreeing }
    ],
    scaleFor: shareScale
  },
  {
    title: 'Work',
    caption: 'Each second. Retries and nested calls add runs',
    whenEmpty: 'No call was recorded.',
    lines: [
      { name: 'calls begun', valueOf: (stretch) => perSecond(stretch.calls, stretch) },
      { name: 'handler runs', valueOf: (stretch) => perSecond(stretch.runs, stretch) }
    ],
    scaleFor: rateScale
  }
]

const depthOf = (scale: Scale, value: number) => 100 * (1 - scale.heightOf(value))

/** Level across each stretch, and broken where there is no value. */
function pathOf(report: Report, scale: Scale, values: Array<number | undefined>): Markup[] {
  return report.series.flatMap(({ from, to }, index) => {
    const value = values[index]
    if (value === undefined) return []
    const pen = values[index - 1] === undefined ? 'M' : 'L'
    return html`${pen}${positionIn(report, from)} ${depthOf(scale, value)}H${positionIn(report, to)}`
  })
}

function hoverAreas(report: Report, chart: Chart, scale: Scale): Markup[] {
  return report.series.flatMap((stretch) => {
    const readings = chart.lines.flatMap((line) => {
      const value = line.valueOf(stretch)
      return value === undefined ? [] : `${line.name} ${scale.format(value)}`
    })
    if (readings.length === 0) return []
    const title = `${duration(stretch.from)}: ${chart.describe?.(stretch) ?? readings.join(', ')}`
    const [x, width] = [positionIn(report, stretch.from), positionIn(report, stretch.to - stretch.from)]
    return html`<rect class="hover" x="${x}%" width="${width}%" height="100%"><title>${title}</title></rect>`
  })
}

function plotOf(report: Report, chart: Chart, values: Array<Array<number | undefined>>, scale: Scale): Markup {
  const grid = scale.ticks.map((tick) => {
    const y = depthOf(scale, tick)
    return html`<line class="grid" x2="100%" y1="${y}%" y2="${y}%" />
      <text x="-8" y="${y}%" dy="4" text-anchor="end">${scale.format(tick)}</text>`
  })
  const paths = values.map(
    (line, index) => html`<path class="line line-${index}" d="${pathOf(report, scale, line)}" />`
  )
  const stretched = (content: Markup | Markup[]) =>
    html`<svg viewBox="0 0 100 100" preserveAspectRatio="none">${content}</svg>`
  return html`<div class="plot">
    ${stepBadges(report)}
    <svg role="img" aria-label="${chart.title} over time. The timeline gives the figures.">
      ${stretched(cutBands(report))} ${grid} ${timeAxis(report)} ${hoverAreas(report, chart, scale)}
      ${noteLines(report)} ${faultLines(report)} ${stretched(paths.toReversed())}
    </svg>
  </div>`
}

function figureOf(report: Report, chart: Chart): Markup {
  const values = chart.lines.map((line) => report.series.map((stretch) => line.valueOf(stretch)))
  const known = values.flat().filter((value) => value !== undefined)
  // A rate has a value for every stretch, so there nothing but zeros means no data.
  const isEmpty = chart.scaleFor === rateScale ? known.every((rate) => rate === 0) : known.length === 0
  const keys = chart.lines.map(({ name }, index) => html`<span class="key line-${index}">${name}</span>`)
  return html`<figure>
    <figcaption>
      <h3>${chart.title}</h3>
      <span class="muted">${isEmpty ? chart.whenEmpty : chart.caption}</span>
      ${!isEmpty && keys.length > 1 && html`<span class="keys">${keys}</span>`}
    </figcaption>
    ${!isEmpty && plotOf(report, chart, values, chart.scaleFor(known))}
  </figure>`
}

export function chartsOf(report: Report): Markup[] {
  return CHARTS.map((chart) => figureOf(report, chart))
}
