/** Takes each span as it ends: counts it, and keeps it for as long as its sort deserves. */
import type { CallSettings, Parent } from '../../delivery/calling/call-options.ts'
import { Chores } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { Answer } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { Meters } from '../metrics/meters.ts'
import type { SpanRecord } from './records.ts'
import { Shelf, type ShelfHost } from './shelf.ts'
import { Span, type Twin } from './span.ts'
import type { Job } from '../../delivery/providing/job.ts'

/** The trace that work joins, and the `handle` of the OpenTelemetry span that it comes under. */
export type Joining = Pick<CallSettings, 'traceId' | 'parentSpan'>

/** OpenTelemetry, where the application uses it. */
export interface Telemetry {
  /** What new work joins, given the application's active span. */
  adopt(given: Joining, parent: Parent | undefined): Joining
  /** Begins a trace for a task, which needs the id before it is stored. */
  rootFor(capability: string): Joining
  /** May set the span's trace. */
  twinOf(span: Span, parentSpan: string | undefined): Twin | undefined
}

export class Tracer implements ShelfHost {
  readonly node: Pick<NodeContext, 'clock' | 'store' | 'incarnation'>
  readonly chores: Chores
  readonly meters = new Meters()
  readonly failures: Shelf
  readonly tasks: Shelf
  /** A ring, which grows to its limit. */
  readonly recent: Span[] = []
  readonly now: () => number
  readonly telemetry: Telemetry | undefined
  onEnd: ((span: Span) => void) | undefined
  private readonly isOn: boolean
  private nextRecent = 0
  private lastNumber = 0

  constructor(node: Tracer['node'], team: string, isOn: boolean, telemetry: Telemetry | undefined) {
    this.isOn = isOn
    this.telemetry = telemetry
    this.node = node
    this.now = () => node.clock.now()
    this.chores = new Chores(node.clock)
    this.failures = new Shelf(this, `${team}/trace/failures/`)
    this.tasks = new Shelf(this, `${team}/trace/tasks/`)
  }

  /** Call once the span's fields are set. The library's own calls are left out, or a dashboard would watch itself. */
  begin(span: Span, parentSpan: string | undefined): void {
    if (!this.isOn || !this.meters.isCounted(span.capability)) return
    span.number = ++this.lastNumber
    if (span.isOfTask) this.tasks.add(span)
    if (this.telemetry) span.twin = this.telemetry.twinOf(span, parentSpan)
  }

  beginJob({ definition, isRestored, request, span }: Job): void {
    // The provider's own string, whose hash is known, and under which an alias is counted.
    if (definition) span.capability = definition.offer.name
    if (isRestored) {
      span.startedAt = this.now()
      span.note(span.startedAt, { type: 'resumed' })
    }
    this.begin(span, request.parentSpan)
  }

  /** `parent` is the job on this node that made the call. */
  endCall(span: Span, answer: Answer, parent: Span | undefined, endedAt?: number): void {
    if (span.number === 0) return
    const failed = answer instanceof Uint8Array ? undefined : answer
    span.end(endedAt ?? this.node.clock.now(), failed)
    // A result from nobody is the end of a fan-out's wait for providers.
    if (failed ?? span.peer) this.meters.countCall(span, failed)
    this.keep(span, failed !== undefined || span.retries > 0)
    if (parent && !span.shelf && (parent.children ??= []).length < limits.traces.stepsPerSpan)
      parent.children.push(span)
  }

  endJob({ abortReason, definition, span }: Job, answer: Answer): void {
    if (span.number === 0) return
    const failed = answer instanceof Uint8Array ? undefined : answer
    span.end(this.node.clock.now(), failed)
    this.meters.countJob(span, failed, abortReason?.code === 'CANCELED', definition !== undefined)
    // A busy provider turns work away all the time, and the caller's span tells of it.
    this.keep(span, failed !== undefined && failed.code !== 'BUSY')
  }

  /** Leaves a mark of a task that has no call yet, by which its trace finds it. */
  mention(span: Span): void {
    if (!this.isOn) return
    span.number = ++this.lastNumber
    this.tasks.add(span)
  }

  /** The node is closing, and the task goes on at its next start. */
  suspend(span: Span): void {
    span.shelf?.add(span)
    span.twin?.end(this.recordsOf([span])[0]!)
  }

  deadLettered(span: Span): void {
    span.note(this.now(), { type: 'dead-lettered' })
    this.meters.countDeadLetter(span)
  }

  recordsOf(spans: readonly Span[]): SpanRecord[] {
    const { clock, incarnation } = this.node
    const dateOrigin = clock.date() - clock.now()
    return spans.map((span) => span.toRecord(incarnation, dateOrigin))
  }

  async stop(): Promise<void> {
    this.chores.stop()
    await Promise.all([this.failures.write(), this.tasks.write()])
  }

  private keep(span: Span, isNotable: boolean): void {
    if (isNotable) {
      this.failures.add(span)
      for (const child of span.children ?? []) this.failures.add(child)
    } else if (span.shelf) {
      span.shelf.add(span)
    } else {
      ;(this.recent[this.nextRecent] ??= new Span('call', '', '', 0, NaN)).become(span)
      this.nextRecent = (this.nextRecent + 1) % limits.traces.recent
    }
    span.children = undefined
    span.twin?.end(this.recordsOf([span])[0]!)
    span.twin = undefined
    this.onEnd?.(span)
  }
}
