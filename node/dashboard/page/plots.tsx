/** Rate, success and latency over time. */
import { useEffect, useRef } from 'preact/hooks'
import uPlot from 'uplot'
import type { Figures, Point } from '../view.ts'
import { duration, moment, number, percent, perSecond } from './format.ts'
import { useWidth } from './hooks.ts'
import { FAILING } from './parts.tsx'

const HEIGHT = 132
const HALF_LABEL_PX = 24
const SHORTEST_SPAN_S = 60

interface Kind {
  title: string
  lines: Array<{ key: keyof Figures; label?: string; colour: string }>
  format: (value: number | undefined) => string
  tick?: (value: number) => string
  range: (least: number, most: number) => [number, number]
}

const fromZero: Kind['range'] = (_least, most) => [0, (most || 1) * 1.15]

const KINDS: Kind[] = [
  { title: 'Calls', lines: [{ key: 'rate', colour: 'accent' }], format: perSecond, tick: number, range: fromZero },
  {
    title: 'Success',
    lines: [{ key: 'success', colour: 'good' }],
    format: percent,
    range: (least) => [Math.max(0, Math.min(0.9, (least ?? 1) - 0.05)), 1]
  },
  {
    title: 'Latency',
    lines: [
      { key: 'p50Ms', label: 'p50', colour: 'accent' },
      { key: 'p99Ms', label: 'p99', colour: 'warn' }
    ],
    format: duration,
    range: fromZero
  }
]

/** Nothing is measured while no page is open, and no line is drawn across such a time. */
function dataOf(history: Point[], { lines }: Kind): uPlot.AlignedData {
  const points = history.flatMap((point, at): Array<Partial<Point> & { at: number }> =>
    point.at - (history[at - 1] ?? point).at > 10_000 ? [{ at: point.at - 1 }, point] : [point]
  )
  return [points.map(({ at }) => at / 1000), ...lines.map(({ key }) => points.map((point) => point[key] ?? null))]
}

/** A value with no neighbour makes no line, so it gets a dot. */
function lonePoints({ data }: uPlot, line: number): number[] {
  const has = (at: number) => data[line]![at] != null
  return Array.from(data[0].keys()).filter((at) => has(at) && !has(at - 1) && !has(at + 1))
}

function optionsOf(
  { lines, format, tick = format, range }: Kind,
  element: HTMLElement,
  readout: HTMLElement
): uPlot.Options {
  const colour = (name: string) => () => getComputedStyle(element).getPropertyValue(`--${name}`)
  const axis = { stroke: colour('muted'), font: '11px system-ui, sans-serif', ticks: { show: false }, gap: 4 }
  const showPointed = ({ cursor: { idx }, data }: uPlot) => {
    const values = lines.map((_line, at) => format(data[at + 1]![idx ?? 0] ?? undefined))
    readout.textContent = idx == null ? '' : `${moment(data[0][idx]! * 1000)}  ${values.join(' · ')}`
  }
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: 'plots' } },
    hooks: { setCursor: [showPointed] },
    scales: {
      x: { range: (_plot, first, last) => [Math.min(first, last - SHORTEST_SPAN_S), last] },
      y: { range: (_plot, least, most) => range(least, most) }
    },
    axes: [
      {
        ...axis,
        size: 26,
        gap: 9,
        space: 80,
        grid: { show: false },
        // A label that the edge cut short would read as another time.
        values: (plot, all) => {
          const edge = plot.valToPos(plot.scales.x!.max!, 'x') - HALF_LABEL_PX
          return all.map((at) => (plot.valToPos(at, 'x') > edge ? null : moment(at * 1000)))
        }
      },
      {
        ...axis,
        size: 52,
        space: 28,
        grid: { stroke: colour('line'), width: 1 },
        values: (_plot, all) => all.map(tick)
      }
    ],
    series: [
      {},
      ...lines.map((line) => ({
        stroke: colour(line.colour),
        width: 2,
        points: { show: false, filter: lonePoints, size: 6, fill: colour(line.colour) }
      }))
    ]
  }
}

function Plot({ kind, history }: { kind: Kind; history: Point[] }) {
  const [element, width] = useWidth()
  const readout = useRef<HTMLElement>(null)
  const plot = useRef<uPlot>()
  const isFailing = (history.at(-1)?.success ?? 1) < 1 - FAILING
  useEffect(() => {
    const made = new uPlot(optionsOf(kind, element.current!, readout.current!), dataOf([], kind), element.current!)
    const repaint = () => made.redraw(false, true)
    plot.current = made
    addEventListener('themechange', repaint)
    return () => {
      removeEventListener('themechange', repaint)
      made.destroy()
    }
  }, [])
  useEffect(() => {
    if (width > 0) plot.current!.setSize({ width, height: HEIGHT })
  }, [width])
  useEffect(() => plot.current!.setData(dataOf(history, kind)), [history])
  return (
    <section class="card plot" aria-label={kind.title}>
      <header>
        <h2>{kind.title}</h2>
        <small ref={readout} />
      </header>
      <p class="headline">
        {kind.lines.map(({ key, label, colour }) => (
          <span class={key === 'success' && isFailing ? 'alarming' : undefined}>
            {kind.format(history.at(-1)?.[key])} {label && <small class={colour}>{label}</small>}
          </span>
        ))}
      </p>
      <div ref={element} class="canvas" aria-hidden />
    </section>
  )
}

export function Plots({ history = [] }: { history: Point[] | undefined }) {
  return (
    <div class="plots">
      {KINDS.map((kind) => (
        <Plot kind={kind} history={history} />
      ))}
    </div>
  )
}
