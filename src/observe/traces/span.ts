/**
 * What one node sees of one call or job. The state machines mark it as they go. The usual course, one sending or one
 * start and then a result, fills in fields and makes no string and no further object.
 */
import { callId } from '../../protocol/envelopes.ts'
import type { Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { reasonFor, type Basis, type SpanKind, type SpanRecord, type Step } from './records.ts'
import type { Parent } from '../../delivery/calling/call-options.ts'
import { digestOf } from '../../protocol/codec.ts'

/** Of a long story, the beginning and the latest part are kept. */
const FIRST_STEPS = limits.traces.stepsPerSpan / 4

export class Span {
  kind: SpanKind
  capability: string
  /** The caller's incarnation and its number for the call, from which the ids are made. */
  origin: string
  serial = 0
  /** Tells it from this node's other spans. */
  number = 0
  task: string | undefined = undefined
  /** Missing where the call begins its trace. */
  joins: string | undefined = undefined
  /** The id of the call or task whose handler made this one. */
  cause: string | undefined = undefined
  hop = 0
  peer: string | undefined = undefined
  agent: string | undefined = undefined
  attempt = 0
  /** A field that begins as `undefined` would hold each time as a new object, for the collector to move. */
  startedAt = NaN
  /** When it was first sent, or its handler began. */
  actedAt = NaN
  endedAt = NaN
  basis: Basis = 'only'
  among = 0
  free = 0
  /** All else that happened. `ms` is from `startedAt`. */
  steps: Step[] | undefined = undefined
  /** How many of those came before `actedAt`, and before `endedAt`. */
  actedAfter = 0
  endedAfter = 0
  failure: Pick<Step, 'code' | 'outcome' | 'text'> | undefined = undefined
  /** Its attempts after the first. Waiting for a busy provider is none. */
  retries = 0
  /** It is a task, or was caused by one. */
  isOfTask = false
  /** Where it is written, once it is worth the disk. */
  shelf: { add(span: Span): void } | undefined = undefined
  isDue = false
  /** Its nested calls, to be kept with it if it fails. */
  children: Span[] | undefined = undefined
  /** Its OpenTelemetry twin. */
  twin: Twin | undefined = undefined

  constructor(kind: SpanKind, capability: string, origin: string, serial: number, startedAt: number) {
    this.kind = kind
    this.capability = capability
    this.origin = origin
    this.serial = serial
    this.startedAt = startedAt
  }

  get id(): string {
    return this.task ?? callId(this.origin, this.serial)
  }

  get traceId(): string {
    return this.joins ?? this.id
  }

  get isOpen(): boolean {
    return Number.isNaN(this.endedAt)
  }

  follow({ traceId, id, path, isOfTask }: Parent): void {
    this.joins = traceId
    this.cause = id
    this.hop = path.length
    this.isOfTask = isOfTask
  }

  /** Why the next sending goes where it does. */
  routed(basis: Basis, among: number, free: number, now: () => number): void {
    if (!Number.isNaN(this.actedAt)) return this.note(now(), { type: 'routed', basis, among, free })
    this.basis = basis
    this.among = among
    this.free = free
  }

  sent(now: number, peer: string, agent: string, attempt: number): void {
    if (attempt > this.retries + 1) this.retries = attempt - 1
    if (!Number.isNaN(this.actedAt)) return this.note(now, { type: 'sent', peer, agent, attempt })
    this.peer = peer
    this.agent = agent
    this.attempt = attempt
    this.acted(now)
  }

  acted(now: number): void {
    this.actedAt = now
    this.actedAfter = this.steps?.length ?? 0
    this.shelf?.add(this)
  }

  note(now: number, step: Omit<Step, 'ms'>): void {
    const { steps } = this
    if (steps && steps.length >= limits.traces.stepsPerSpan) {
      if (!this.isOpen) return
      const [gap] = steps.splice(FIRST_STEPS, 1)
      steps[FIRST_STEPS] = { type: 'skipped', ms: gap!.ms, count: (gap!.count ?? 1) + 1 }
      if (this.actedAfter > FIRST_STEPS + 1) this.actedAfter--
    }
    const noted = Object.assign(step, { ms: now - this.startedAt })
    // Most have one at most, and a push would make room for seventeen.
    if (steps) steps.push(noted)
    else this.steps = [noted]
    this.shelf?.add(this)
  }

  end(now: number, failed: Failure | undefined): void {
    this.endedAt = now
    this.endedAfter = this.steps?.length ?? 0
    if (failed) this.failure = reasonFor(failed)
  }

  /** Takes on an ended span, so that a busy node's young objects can all die young. */
  become(other: Span): void {
    this.kind = other.kind
    this.origin = other.origin
    this.serial = other.serial
    this.number = other.number
    this.task = other.task
    this.joins = other.joins
    this.cause = other.cause
    this.hop = other.hop
    this.capability = other.capability
    this.peer = other.peer
    this.agent = other.agent
    this.attempt = other.attempt
    this.startedAt = other.startedAt
    this.actedAt = other.actedAt
    this.endedAt = other.endedAt
    this.basis = other.basis
    this.among = other.among
    this.free = other.free
    this.steps = other.steps
    this.actedAfter = other.actedAfter
    this.endedAfter = other.endedAfter
    this.failure = other.failure
  }

  /** `dateOrigin` is the date at which this node's clock read zero. */
  toRecord(run: string, dateOrigin: number): SpanRecord {
    const { kind, id, joins, cause, capability, hop, number, startedAt, failure, peer, agent, attempt } = this
    const steps = [...(this.steps ?? [])]
    const durationMs = this.isOpen ? undefined : this.endedAt - startedAt
    if (durationMs !== undefined) steps.splice(this.endedAfter, 0, this.lastStep(durationMs))
    if (!Number.isNaN(this.actedAt)) steps.splice(this.actedAfter, 0, ...this.firstSteps(this.actedAt - startedAt))
    const record: SpanRecord = {
      kind,
      id,
      capability,
      hop,
      run,
      number,
      date: dateOrigin + startedAt,
      steps
    }
    if (joins !== undefined) record.traceId = joins
    if (cause !== undefined) record.cause = cause
    if (durationMs !== undefined) record.durationMs = durationMs
    if (failure) record.code = failure.code
    if (kind === 'job') record.caller = { id: peer!, agent: agent!, attempt }
    return record
  }

  private firstSteps(ms: number): Step[] {
    const { basis, among, free, peer, agent, attempt } = this
    if (this.kind === 'job') return [{ type: 'started', ms, attempt }]
    return [
      { type: 'routed', ms, basis, among, free },
      { type: 'sent', ms, peer, agent, attempt }
    ]
  }

  private lastStep(ms: number): Step {
    const { failure } = this
    if (!failure) return { type: 'finished', ms }
    const isRefused = this.kind === 'job' && Number.isNaN(this.actedAt) && failure.outcome === 'not-run'
    return { type: failure.code === 'DEADLINE' ? 'timed-out' : isRefused ? 'refused' : 'failed', ms, ...failure }
  }
}

/** A `handle` for where the node above has no OpenTelemetry, so that the trace id is kept all the same. */
export function standInFor(traceId: string): string {
  return `${digestOf(traceId).slice(0, 16)}-01`
}

export interface Twin {
  /** The last two fields of a W3C `traceparent`. */
  readonly handle: string
  /** Runs `work` as the active span. */
  within<T>(work: () => T): T
  end(record: SpanRecord): void
}
