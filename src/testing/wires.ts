import { MINUTE } from '../protocol/limits.ts'
import type { Wire } from './backend.ts'
import { Cuts } from './cuts.ts'
import type { FaultRecord, Shape } from './history.ts'

/** How long a connection holds what a silent wire does not carry. */
export const GIVE_UP_MS = 2 * MINUTE

export const OPEN_WIRE: Wire = { state: 'open', latencyMs: 0, jitterMs: 0, bytesPerSecond: Infinity }

/** What the faults so far have made of the wires. The checker replays a history through one of these too. */
export class Wires {
  private readonly cuts = new Cuts<string>()
  private splitState: Wire['state'] = 'silent'
  private shapes: Shape[] = []

  get isHealed(): boolean {
    return this.cuts.isEmpty && this.shapes.length === 0
  }

  apply({ kind, nodes, groups = [], resets, shape }: FaultRecord): void {
    if (kind === 'block') this.cuts.block(nodes[0]!, nodes[1]!)
    else if (kind === 'unblock') this.cuts.unblock(nodes[0]!, nodes[1]!)
    else if (shape) this.shapes.push(shape)
    else if (kind === 'partition') {
      this.cuts.partition(groups)
      this.splitState = resets ? 'reset' : 'silent'
    } else if (kind === 'heal') {
      this.cuts.clear()
      this.shapes = []
    }
  }

  readonly wireOf = (from: string, to: string): Wire => {
    if (this.isHealed || from === to) return OPEN_WIRE
    const wire = { ...OPEN_WIRE }
    if (this.cuts.isSplit(from, to)) wire.state = this.splitState
    else if (this.cuts.isBlocked(from, to)) wire.state = 'silent'
    for (const shape of this.shapes) {
      if ((shape.from ?? from) !== from || (shape.to ?? to) !== to) continue
      wire.latencyMs = shape.latencyMs ?? wire.latencyMs
      wire.jitterMs = shape.jitterMs ?? wire.jitterMs
      wire.bytesPerSecond = shape.bytesPerSecond ?? wire.bytesPerSecond
    }
    return wire
  }
}
