import { digestOf } from '../protocol/codec.ts'
import { MINUTE } from '../protocol/limits.ts'
import type { Timeline } from './timeline.ts'

/** As long as gossipsub remembers a message. */
const REMEMBERED_MS = 2 * MINUTE

export interface Rumour {
  readonly message: Uint8Array
  readonly heardBy: Set<object>
}

/** The gossip under way. Keeping it in one place costs one hash for each message, however many nodes hear it. */
export class Rumours {
  private readonly timeline: Timeline
  private readonly recent = new Map<string, Rumour>()

  constructor(timeline: Timeline) {
    this.timeline = timeline
  }

  of(message: Uint8Array): Rumour {
    const digest = digestOf(message)
    let rumour = this.recent.get(digest)
    if (!rumour) {
      this.recent.set(digest, (rumour = { message: new Uint8Array(message), heardBy: new Set() }))
      this.timeline.after(REMEMBERED_MS, () => this.recent.delete(digest))
    }
    return rumour
  }
}
