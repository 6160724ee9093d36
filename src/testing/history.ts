/** What a test network records: plain data that survives JSON. Times are milliseconds since the network was made. */
import type { Outcome } from '../protocol/errors.ts'
import type { ReachEvent } from '../protocol/events.ts'
import type { Seed } from './seeded-random.ts'
import type { AnswerRecord, Dispatch, FanOutRecord, Handling, Publication } from './task-history.ts'
import type { QuestionRecord, Reading, SendRecord, TaskReport } from './task-history.ts'

export interface History {
  kind: 'real' | 'simulated'
  seed: Seed
  /** Each run of each node, in the order started. */
  lives: Life[]
  faults: FaultRecord[]
  notes: Array<{ at: number; text: string }>
  /** In the order begun. */
  calls: CallRecord[]
  /** In the order begun. */
  runs: RunRecord[]
  /** Each `send` and each replay, in the order begun. */
  tasks: SendRecord[]
  dispatches: Dispatch[]
  reports: TaskReport[]
  readings: Reading[]
  answers: AnswerRecord[]
  fanOuts: FanOutRecord[]
  subscribed: Array<{ at: number; node: string; event: string; group?: string }>
  published: Publication[]
  handled: Handling[]
  samples: ViewSample[]
  /** One for each `verdict`. */
  settlings: Settling[]
  /** When `converged` saw every view agree. */
  agreements: number[]
  /** What nodes reported for a person to mend. */
  problems: Array<{ at: number; node: string; code: string; message: string }>
  events: Array<{ at: number; node: string; event: ReachEvent }>
  /** Counted even where calls are not recorded. `ok` and `failed` count the calls that have ended. */
  totals: { calls: number; ok: number; failed: number; runs: number }
}

export interface Life {
  node: string
  agent: string
  id: string
  startedAt: number
  endedAt?: number
  /** Every capability that it provided at some time. */
  provided: string[]
  /** When it last provided or withdrew one. */
  changedAt?: number
}

export type FaultKind =
  | 'partition'
  | 'block'
  | 'unblock'
  | 'reset'
  | 'shape'
  | 'heal'
  | 'freeze'
  | 'thaw'
  | 'crash'
  | 'stop'
  | 'restart'
  | 'power-cut'
  | 'disk-full'
  | 'disk-freed'
  | 'clock-step'

/** A fault, or the mending of one. */
export interface FaultRecord {
  at: number
  kind: FaultKind
  /** For people, as in `partition ada, bo | cy`. */
  text: string
  /** The nodes that it names. For `block`, `unblock` and `reset`, from and to. */
  nodes: string[]
  /** Of a partition. */
  groups?: string[][]
  resets?: boolean
  shape?: Shape
  /** Of a restart that lost data: the disk holds nothing written after this time. 0 for an empty one. */
  diskAsOf?: number
  /** Of a clock step. */
  byMs?: number
}

/** Slowness, on the wires that match `from` and `to`. */
export interface Shape {
  from?: string
  to?: string
  latencyMs?: number
  jitterMs?: number
  bytesPerSecond?: number
}

/** A digest of a value. Equal values have equal fingerprints. */
export type Fingerprint = string

export type CallEnd = { at: number } & (
  | { ok: true; result: Fingerprint }
  /** The code is `NODE_DOWN` where the caller crashed first. */
  | { ok: false; code: string; outcome: Outcome }
)

/** What a call and a task have in common. */
export interface Sending {
  /** Rises through all calls and tasks, in the order made. */
  serial: number
  node: string
  agent: string
  capability: string
  input: Fingerprint
  key?: string
  to?: string
  affinity?: string
  delayMs?: number
  /** For nested work, the index of the run that made it. */
  parent?: number
  startedAt: number
  /** The longest that it may take: with its delay for a call, and after it for a task. */
  timeoutMs: number
}

export interface CallRecord extends Sending {
  /** The same as `call` in its runs. Unset if it was refused before it began. */
  id?: string
  /** A `notify`, which has no end. */
  oneWay: boolean
  maxAttempts: number
  /** Each time that it went out, with the name of the node that it went to. */
  sends: Array<{ at: number; to: string; attempt: number }>
  /** Its latency is `end.at - startedAt`. */
  end?: CallEnd
}

/** There is no `result` where an output schema may yet change it. */
export type RunEnd = { at: number } & ({ ok: true; result?: Fingerprint } | { ok: false; outcome: Outcome })

/** One run of a handler. */
export interface RunRecord {
  call: string
  node: string
  /** The calling agent. */
  caller: string
  capability: string
  idempotent: boolean
  /** As it travelled: a digest of the caller's key, or one derived for a call inside idempotent work. */
  key?: string
  /** Unset where an input schema may have changed it. */
  input?: Fingerprint
  attempt: number
  startedAt: number
  updates?: Fingerprint[]
  questions?: QuestionRecord[]
  /** Unset while it runs, and for good if its node crashed. */
  end?: RunEnd
}

export interface ViewSample {
  at: number
  /** The nodes that were running. */
  running: number
  /** How many of them were asked, and how many of those saw just what the running nodes provide. */
  asked: number
  agreeing: number
  /** From 0 to 1: the share of entries, over all the views asked, that were neither missing nor stale. */
  accuracy: number
}

/** The wait for views to converge, with every fault lifted. */
export interface Settling {
  startedAt: number
  endedAt: number
  /** What still differed when time ran out. Unset if views converged. */
  difference?: string
}

export type Rule =
  | 'nothing-lost'
  | 'at-most-once'
  | 'not-run-is-true'
  | 'calls-end'
  | 'attempts-bounded'
  | 'tasks-end'
  | 'endings-stand'
  | 'updates-in-order'
  | 'answers-match'
  | 'affinity-holds'
  | 'delays-hold'
  | 'one-outcome-each'
  | 'events-once'
  | 'views-converge'

export interface Violation {
  rule: Rule
  at: number
  message: string
  /** The ids of the calls and tasks concerned. */
  calls: string[]
}

export interface Verdict {
  ok: boolean
  /** Every rule, with its promise in words and the number of cases that it was checked on. */
  rules: Array<{ rule: Rule; promise: string; checked: number; broken: number }>
  violations: Violation[]
  /** What would be violations, but for a limit that the promise states. */
  excused: Array<Violation & { excuse: string }>
}
