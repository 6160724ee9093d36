/** Where things go on the map. Places follow from names alone, so nothing moves while the team stays the same. */
import type { Group, TeamView } from '../view.ts'
import { byName } from './format.ts'

/** The instances of one agent that are in one group. */
export interface Vertex {
  key: string
  agent: string
  ids: string[]
  x: number
  y: number
  radius: number
  isLabelAbove: boolean
  labelLength: number
}

export interface Island {
  group: Group
  vertices: Vertex[]
  x: number
  y: number
  width: number
  height: number
}

export interface Edge {
  from: Vertex
  to: Vertex
  rate: number
  failedRate: number
  isBroken: boolean
}

const GAP = 28
const TITLE = 40
const MOST_IN_RING = 12
const NARROWEST = 230
const CELL = { width: 88, height: 48 }
const RING_HEIGHT = 400
const LETTER_WIDTH = 6.4

function agentsOf({ members }: Group): Array<[string, string[]]> {
  const agents = new Map<string, string[]>()
  for (const { agent, id } of members) agents.set(agent, [...(agents.get(agent) ?? []), id])
  return [...agents].toSorted(([a], [b]) => byName(a, b))
}

const columnsIn = (width: number) => Math.max(1, Math.floor((width - 16) / CELL.width))
const isRing = (count: number, width: number) => count <= Math.min(MOST_IN_RING, width / 55)

const heightFor = (count: number, width: number) =>
  isRing(count, width) ? RING_HEIGHT : TITLE + 12 + CELL.height * Math.ceil(count / columnsIn(width))

function spotOf(at: number, count: number, { x, y, width, height }: Omit<Island, 'group' | 'vertices'>) {
  if (!isRing(count, width)) {
    const columns = columnsIn(width)
    const step = (width - 16) / columns
    const [column, row] = [at % columns, Math.floor(at / columns)]
    const labelLength = Math.floor(step / LETTER_WIDTH)
    return {
      x: x + 8 + step * (column + 0.5),
      y: y + TITLE + 16 + CELL.height * row,
      radius: 7,
      isLabelAbove: false,
      labelLength
    }
  }
  const angle = (2 * Math.PI * at) / count - (count === 2 ? 0.7 : 0.5) * Math.PI
  const reach = count === 1 ? 0 : 1
  const rise = reach * Math.sin(angle)
  return {
    x: x + width / 2 + reach * Math.cos(angle) * Math.min(width / 2 - 70, 340),
    y: y + (TITLE + height) / 2 + rise * (RING_HEIGHT / 2 - 68),
    radius: 15,
    isLabelAbove: rise < -0.1,
    labelLength: 18
  }
}

export function islandsOf(groups: Group[], width: number): Island[] {
  const perRow = Math.max(1, Math.floor((width + GAP) / (NARROWEST + GAP)))
  const islands: Island[] = []
  for (let first = 0, y = 0; first < groups.length; first += perRow) {
    const row = groups.slice(first, first + perRow).map((group) => ({ group, agents: agentsOf(group) }))
    const spare = width + GAP - row.length * (NARROWEST + GAP)
    const total = row.reduce((sum, { agents }) => sum + agents.length, 0)
    const widths = row.map(({ agents }) => NARROWEST + (spare * agents.length) / total)
    const height = Math.max(...row.map(({ agents }, at) => heightFor(agents.length, widths[at]!)))
    let x = 0
    for (const [at, { group, agents }] of row.entries()) {
      const box = { x, y, width: widths[at]!, height }
      const vertices = agents.map(([agent, ids], place) => ({
        key: `${first + at} ${agent}`,
        agent,
        ids,
        ...spotOf(place, agents.length, box)
      }))
      islands.push({ group, vertices, ...box })
      x += box.width + GAP
    }
    y += height + GAP
  }
  return islands
}

/** Those that matter most come first. */
export function edgesOf({ flows, breaks }: TeamView, vertices: Vertex[]): Edge[] {
  const vertexOf = new Map(vertices.flatMap((vertex) => vertex.ids.map((id) => [id, vertex])))
  const edges = new Map<string, Edge>()
  const add = (fromId: string, toId: string, { rate = 0, failedRate = 0, isBroken = false }) => {
    const [from, to] = [vertexOf.get(fromId), vertexOf.get(toId)]
    if (!from || !to || from === to) return
    const key = `${from.key} ${to.key}`
    const edge = edges.get(key) ?? { from, to, rate: 0, failedRate: 0, isBroken }
    edges.set(key, { ...edge, rate: edge.rate + rate, failedRate: edge.failedRate + failedRate })
  }
  for (const [from, to] of breaks) add(from, to, { isBroken: true })
  for (const flow of flows) add(flow.from, flow.to, flow)
  return [...edges.values()].toSorted((a, b) => b.failedRate - a.failedRate || b.rate - a.rate)
}

/** Bowed to one side, so that the two directions between a pair lie apart. */
export function curveOf({ from, to }: Edge): { path: string; labelAt: { x: number; y: number } } {
  const bend = { x: (from.x + to.x) / 2 - (to.y - from.y) * 0.08, y: (from.y + to.y) / 2 + (to.x - from.x) * 0.08 }
  // Two fifths of the way, which keeps the labels of the two directions apart too.
  const along = (axis: 'x' | 'y') => 0.36 * from[axis] + 0.48 * bend[axis] + 0.16 * to[axis]
  const rim = ({ x, y, radius }: Vertex, margin: number) => {
    const share = (radius + margin) / Math.hypot(bend.x - x, bend.y - y)
    return `${x + (bend.x - x) * share} ${y + (bend.y - y) * share}`
  }
  return {
    path: `M${rim(from, 3)} Q${bend.x} ${bend.y} ${rim(to, 11)}`,
    labelAt: { x: along('x'), y: along('y') }
  }
}
