/** The agents and their traffic. Nodes that cannot reach each other lie on separate islands. */
import { useMemo, useState } from 'preact/hooks'
import { counted } from '../../common/words.ts'
import type { NodeView, TeamView } from '../view.ts'
import { percentFailed, perSecond } from './format.ts'
import { linkTo, useWidth } from './hooks.ts'
import { curveOf, edgesOf, islandsOf, type Edge, type Island, type Vertex } from './layout.ts'
import { FAILING, toneOf } from './parts.tsx'

const MOST_EDGES = 40
const MOST_LABELLED_EDGES = 14

const STEPS: Record<string, [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1]
}

function Shore({ island, number, isSplit }: { island: Island; number: number; isSplit: boolean }) {
  const { group, x, y, width, height } = island
  const titles = {
    answering: isSplit ? `Side ${number}` : 'Connected',
    unreachable: 'Out of reach',
    partners: 'Partners'
  }
  return (
    <g class={`island ${group.kind === 'answering' && isSplit ? 'side' : group.kind}`}>
      <rect x={x + 1} y={y + 1} width={width - 2} height={height - 2} rx={12} />
      <text x={x + 16} y={y + 26}>
        {titles[group.kind]} <tspan>· {counted(group.members.length, 'node')}</tspan>
      </text>
    </g>
  )
}

function Traffic({ edge, busiest, isLabelled }: { edge: Edge; busiest: number; isLabelled: boolean }) {
  const { path, labelAt } = curveOf(edge)
  const tone = edge.isBroken ? 'broken' : edge.failedRate > FAILING * edge.rate ? 'failing' : 'flowing'
  const label =
    perSecond(edge.rate) + (edge.failedRate > 0 ? `, ${percentFailed(edge.failedRate / edge.rate)} fail` : '')
  const width = 12 + 6.8 * label.length
  return (
    <g class={`edge ${tone}`}>
      <path d={path} stroke-width={1.25 + 2 * Math.sqrt(edge.rate / busiest)} marker-end={`url(#${tone})`} />
      {isLabelled && edge.rate > 0 && (
        <>
          <rect x={labelAt.x - width / 2} y={labelAt.y - 9} width={width} height={18} rx={9} />
          <text {...labelAt}>{label}</text>
        </>
      )}
    </g>
  )
}

/** The worst of its instances. A partner's nodes have no state here. */
function stateOf({ ids }: Vertex, nodes: Map<string, NodeView>): string {
  const states = ids.map((id) => nodes.get(id)?.state ?? 'partner')
  return states.find((state) => state !== 'up') ?? 'up'
}

/** Both ends are kept, as names in a fleet often differ only in the last. */
const clipped = (name: string, length: number) =>
  name.length <= length ? name : `${name.slice(0, length - 5)}…${name.slice(-4)}`

function nearest(from: Vertex, [dx, dy]: [number, number], vertices: Vertex[]): Vertex | undefined {
  const ahead = ({ x, y }: Vertex) => (x - from.x) * dx + (y - from.y) * dy
  const cost = (to: Vertex) => ahead(to) + 2 * Math.abs((to.x - from.x) * dy + (to.y - from.y) * dx)
  return vertices.filter((to) => ahead(to) > 1).toSorted((a, b) => cost(a) - cost(b))[0]
}

export function TeamMap({ team }: { team: TeamView }) {
  const [element, width] = useWidth()
  const [pointed, setPointed] = useState<string>()
  const [tabStop, setTabStop] = useState<string>()
  const { islands, vertices, edges, nodes } = useMemo(() => {
    const islands = width > 0 ? islandsOf(team.groups, width) : []
    const vertices = islands.flatMap((island) => island.vertices)
    return {
      islands,
      vertices,
      edges: edgesOf(team, vertices),
      nodes: new Map(team.nodes.map((node) => [node.id, node]))
    }
  }, [team, width])
  const find = (key: string | undefined) => vertices.find((vertex) => vertex.key === key)
  const [focus, entry] = [find(pointed), find(tabStop) ?? vertices[0]]
  const relevant = focus ? edges.filter(({ from, to }) => from === focus || to === focus) : edges
  const shown = relevant.slice(0, focus ? undefined : MOST_EDGES)
  const touched = new Set(shown.flatMap(({ from, to }) => [from, to]))
  const busiest = Math.max(0.01, ...edges.map(({ rate }) => rate))
  const isSplit = team.groups.filter(({ kind }) => kind === 'answering').length > 1

  const onKeyDown = (event: KeyboardEvent) => {
    const step = STEPS[event.key]
    if (!step || !entry || event.altKey) return
    event.preventDefault()
    const next = nearest(entry, step, vertices)
    if (next) element.current!.querySelectorAll<SVGElement>('.vertex')[vertices.indexOf(next)]!.focus()
  }

  const dot = (vertex: Vertex) => {
    const { key, agent, ids, x, y, radius } = vertex
    const state = stateOf(vertex, nodes)
    const summary = `${agent}: ${counted(ids.length, 'instance')}, ${state === 'lost' ? 'out of reach' : state}`
    const isFaded = focus && focus !== vertex && !touched.has(vertex)
    return (
      <a
        key={key}
        class={`vertex ${toneOf(state)} ${radius < 10 ? 'small' : ''} ${isFaded ? 'faded' : ''}`}
        href={linkTo('agents', agent)}
        aria-label={summary}
        {...{ tabindex: vertex === entry ? 0 : -1 }}
        onFocus={() => (setPointed(key), setTabStop(key))}
        onBlur={() => setPointed(undefined)}
        onPointerEnter={() => setPointed(key)}
        onPointerLeave={() => setPointed(undefined)}
      >
        <title>{summary}</title>
        <circle cx={x} cy={y} r={radius + (ids.length > 1 ? 2 : 0)} />
        <text class="count" x={x} y={y}>
          {ids.length > 1 ? ids.length : state === 'lost' ? '×' : ''}
        </text>
        <text class="name" x={x} y={vertex.isLabelAbove ? y - radius - 9 : y + radius * 1.4 + 12}>
          {clipped(agent, vertex.labelLength)}
        </text>
      </a>
    )
  }

  return (
    <div ref={element} class="map">
      <svg
        width={width}
        height={Math.max(0, ...islands.map(({ y, height }) => y + height))}
        class={edges.length > MOST_LABELLED_EDGES && !focus ? 'crowded' : undefined}
        role="group"
        aria-label="Map of the agents. The arrow keys move between them."
        onKeyDown={onKeyDown}
      >
        {['flowing', 'failing', 'broken'].map((tone) => (
          <marker
            id={tone}
            markerUnits="userSpaceOnUse"
            markerWidth={10}
            markerHeight={10}
            refX={1}
            refY={5}
            orient="auto"
          >
            <path d="M0 0.5 9 5 0 9.5z" />
          </marker>
        ))}
        {islands.map((island, at) => (
          <Shore island={island} number={at + 1} isSplit={isSplit} />
        ))}
        <g>
          {shown.map((edge) => (
            <Traffic edge={edge} busiest={busiest} isLabelled={shown.length <= MOST_LABELLED_EDGES} />
          ))}
        </g>
        <g>{vertices.map(dot)}</g>
      </svg>
      <p class="legend">
        <span class="dot good">up</span>
        <span class="dot warn">draining or not ready</span>
        <span class="dot bad">out of reach</span>
        <span class="stroke flowing">calls</span>
        <span class="stroke failing">failing</span>
        <span class="stroke broken">cannot reach</span>
        {edges.length > MOST_EDGES && (
          <span>
            {MOST_EDGES} of {edges.length} lines. Point at an agent for all of its own.
          </span>
        )}
      </p>
    </div>
  )
}
