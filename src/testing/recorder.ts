import type { NetworkSettings } from './arguments.ts'
import type { Backend } from './backend.ts'
import { fingerprint } from './fingerprint.ts'
import type { CallRecord, FaultRecord, History, Sending } from './history.ts'
import { asSeenBy } from './teams.ts'
import type { Request, Who } from './witness.ts'

type Watcher = (line: { at: number; text: string }) => void

/** The history under way, and what all the nodes of one network share in order to write it. */
export class Recorder {
  readonly history: History
  readonly settings: NetworkSettings['record']
  readonly watchers = new Set<Watcher>()
  readonly namesById = new Map<string, string>()
  readonly callsById = new Map<string, CallRecord>()
  /** By capability: the longest `timeoutMs` that any provider has declared, and that any call has had. */
  readonly declaredTimeouts = new Map<string, number>()
  readonly longestTimeouts = new Map<string, number>()
  private readonly backend: Backend
  private readonly origin: number
  private serial = 0

  constructor(backend: Backend, { seed, record }: NetworkSettings) {
    this.backend = backend
    this.origin = backend.clock.now()
    this.settings = record
    this.history = {
      kind: backend.kind,
      seed,
      lives: [],
      faults: [],
      notes: [],
      calls: [],
      runs: [],
      tasks: [],
      dispatches: [],
      reports: [],
      readings: [],
      answers: [],
      fanOuts: [],
      subscribed: [],
      published: [],
      handled: [],
      samples: [],
      settlings: [],
      agreements: [],
      problems: [],
      events: [],
      totals: { calls: 0, ok: 0, failed: 0, runs: 0 }
    }
  }

  get now(): number {
    return this.backend.clock.now() - this.origin
  }

  sending(who: Who, { capability, input, options, parent }: Request): Omit<Sending, 'timeoutMs'> {
    const { key, to, affinity, delayMs } = options ?? {}
    const made = { serial: ++this.serial, startedAt: this.now }
    return {
      ...who,
      ...made,
      capability: asSeenBy(who, capability),
      input: fingerprint(input),
      key,
      to,
      affinity,
      delayMs,
      parent
    }
  }

  fault(fault: Omit<FaultRecord, 'at'>): FaultRecord {
    return this.tell(this.history.faults, { at: this.now, ...fault })
  }

  note(text: string): void {
    this.tell(this.history.notes, { at: this.now, text })
  }

  private tell<Line extends { at: number; text: string }>(lines: Line[], line: Line): Line {
    lines.push(line)
    for (const watcher of this.watchers) watcher({ at: line.at, text: line.text })
    return line
  }
}
