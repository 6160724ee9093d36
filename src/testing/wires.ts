import { MINUTE } from '../protocol/limits.ts'
import type { Wire } from './backend.ts'
import type { FaultRecord, Shape } from './history.ts'

/** How long a connection holds what a silent wire does not carry. */
export const GIVE_UP_MS = 2 * MINUTE

export const OPEN_WIRE: Wire = { state: 'open', latencyMs: 0, jitterMs: 0, bytesPerSecond: Infinity }

/** What the faults so far have made of the wires. The checker replays a history through one of these too. */
export class Wires {
  private groups = new Map<string, number>()
  private splitState: Wire['state'] = 'silent'
  private readonly blocks = new Set<string>()
  private shapes: Shape[] = []

  get isHealed(): boolean {
    return this.groups.size + this.blocks.size + this.shapes.length === 0
  }

  apply({ kind, nodes, groups = [], resets, shape }: FaultRecord): void {
    if (kind === 'block') this.blocks.add(nodes.join(' '))
    else if (kind === 'unblock') this.blocks.delete(nodes.join(' '))
    else if (shape) this.shapes.push(shape)
    else if (kind === 'partition') {
      this.groups = new Map(groups.flatMap((group, index) => group.map((name) => [name, index])))
      this.splitState = resets ? 'reset' : 'silent'
    } else if (kind === 'heal') {
      this.groups.clear()
      this.blocks.clear()
      this.shapes = []
    }
  }

  readonly wireOf = (from: string, to: string): Wire => {
    if (this.isHealed || from === to) return OPEN_WIRE
    const wire = { ...OPEN_WIRE }
    if (this.groups.get(from) !== this.groups.get(to)) wire.state = this.splitState
    else if (this.blocks.has(`${from} ${to}`)) wire.state = 'silent'
    for (const shape of this.shapes) {
      if ((shape.from ?? from) !== from || (shape.to ?? to) !== to) continue
      wire.latencyMs = shape.latencyMs ?? wire.latencyMs
      wire.jitterMs = shape.jitterMs ?? wire.jitterMs
      wire.bytesPerSecond = shape.bytesPerSecond ?? wire.bytesPerSecond
    }
    return wire
  }
}
