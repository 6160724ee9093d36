/** Reads what one node knows: its open work, its recent spans, its shelves and its tasks. */
import type { TaskStatus } from '../../api.ts'
import type { Call } from '../../delivery/calling/call.ts'
import type { Caller } from '../../delivery/calling/caller.ts'
import type { Jobs } from '../../delivery/providing/jobs.ts'
import type { LocalDesk } from '../../delivery/tasks/local-desk.ts'
import type { Outbox } from '../../delivery/tasks/outbox.ts'
import { idPrefixOf } from '../../delivery/tasks/task-record.ts'
import { limits } from '../../protocol/limits.ts'
import { traceIdOf, type SpanRecord, type Step } from './records.ts'
import type { Part, SpanState, TraceSummary, Who } from './schemas.ts'
import type { Span } from './span.ts'

export interface Listing {
  only?: 'failed' | 'tasks' | undefined
  capability?: string | undefined
  limit: number
}

export function stateOf({ code, durationMs, run }: SpanRecord, currentRun: string): SpanState {
  if (durationMs === undefined) return run === currentRun ? 'open' : 'interrupted'
  return code === undefined ? 'ok' : 'failed'
}

/** A job's caller, or the provider that a call last went to. */
export function peerOf({ caller, steps }: SpanRecord): Who | undefined {
  if (caller) return { id: caller.id, agent: caller.agent }
  const sent = steps.findLast(({ type }) => type === 'sent')
  return sent?.peer === undefined ? undefined : { id: sent.peer, agent: sent.agent ?? '' }
}

/** Makes no id for the spans that it passes over. */
function isNamed(id: string): (span: Span) => boolean {
  const [serial, origin] = [Number.parseInt(id.slice(0, 12), 16), id.slice(12)]
  return (span) =>
    span.joins === id || (span.task ? span.task === id : span.serial === serial && span.origin === origin)
}

export class Archive {
  private readonly outbox: Outbox
  private readonly caller: Caller
  private readonly jobs: Jobs
  private readonly desk: LocalDesk

  constructor(outbox: Outbox, jobs: Jobs, desk: LocalDesk) {
    this.outbox = outbox
    this.caller = outbox.caller
    this.jobs = jobs
    this.desk = desk
  }

  /** This node's part of the trace that has this id, or that has a call or task of this id. */
  async partOf(id: string): Promise<Part> {
    const { clock, incarnation, tracer } = this.caller.node
    const named = await this.withTasks(await this.recordsNamed(id), id)
    const traceId = named[0] ? traceIdOf(named[0]) : id
    const all = traceId === id ? named : await this.withTasks(await this.recordsNamed(traceId), id)
    const { recent } = tracer
    const oldest =
      recent.length < limits.traces.recent ? NaN : recent.reduce((at, span) => Math.min(at, span.endedAt), Infinity)
    return {
      run: incarnation,
      date: clock.date(),
      records: all.slice(0, limits.traces.spansPerAnswer),
      isCut: all.length > limits.traces.spansPerAnswer,
      ...(oldest > -Infinity && { remembersMs: clock.now() - oldest })
    }
  }

  async list({ only, capability, limit }: Listing): Promise<TraceSummary[]> {
    const { clock, incarnation } = this.caller.node
    const isWanted = (name: string, isFailed: boolean, isTask: boolean) =>
      (capability ?? name) === name && (only === undefined || (only === 'failed' ? isFailed : isTask))
    const records = await this.records(
      (span) => isWanted(span.capability, span.failure !== undefined, span.kind === 'task'),
      (record) => isWanted(record.capability, record.code !== undefined, record.kind === 'task'),
      limit
    )
    // The runs of one task are one line.
    const latest = new Map(records.map((record) => [record.kind + record.id, record]))
    return [...latest.values()]
      .toSorted((a, b) => b.date - a.date || b.number - a.number)
      .slice(0, limit)
      .map((record) => {
        const { id, kind, hop, code, date } = record
        const state = kind === 'task' && record.durationMs === undefined ? 'open' : stateOf(record, incarnation)
        const peer = peerOf(record)
        return {
          traceId: traceIdOf(record),
          id,
          kind,
          capability: record.capability,
          hop,
          ...(peer && { peer }),
          state,
          ...(code !== undefined && { code }),
          startedAt: new Date(date).toISOString(),
          durationMs: record.durationMs ?? (state === 'open' ? clock.date() - date : (record.steps.at(-1)?.ms ?? 0))
        }
      })
  }

  private openCalls(): Call[] {
    const tasks = [...this.outbox.held.values()].flatMap(({ call }) => (call?.span.isOpen ? call : []))
    return [...this.caller.openCalls(), ...tasks.filter(({ span }) => span.number > 0)]
  }

  private async recordsNamed(id: string): Promise<SpanRecord[]> {
    const isWanted = isNamed(id)
    const most = limits.traces.spansPerAnswer + 1
    const records = await this.records(isWanted, (record) => record.id === id || record.traceId === id, most)
    const { clock, incarnation } = this.caller.node
    const open = new Map(records.filter(({ run }) => run === incarnation).map((record) => [record.number, record]))
    for (const call of this.openCalls()) {
      const record = open.get(call.span.number)
      const obstacle = record && call.obstacle()
      if (!obstacle) continue
      const ms = clock.now() - call.span.startedAt
      record.steps.push({ type: 'waiting', ms, text: obstacle.slice(0, limits.traces.textLength) })
    }
    return records
  }

  /** Oldest first, each in its latest form. Of those in memory it gives the `most` that began last. */
  private async records(
    isWanted: (span: Span) => boolean,
    isWantedRecord: (record: SpanRecord) => boolean,
    most: number
  ): Promise<SpanRecord[]> {
    const { tracer, incarnation } = this.caller.node
    const shelves = [tracer.tasks, tracer.failures]
    await Promise.all(shelves.map((shelf) => shelf.load()))
    const held = [
      tracer.recent,
      ...shelves.map(({ due }) => due),
      this.openCalls().map(({ span }) => span),
      this.jobs.openSpans()
    ]
    const spans = [...new Set(held.flatMap((some) => some.filter(isWanted)))].toSorted((a, b) => a.number - b.number)
    const latest = new Map<string, SpanRecord>()
    const written = shelves.flatMap((shelf) => shelf.written().filter(isWantedRecord))
    for (const record of [...written, ...tracer.recordsOf(spans.slice(-most))])
      latest.set(`${record.run} ${record.number}`, record)
    const isCurrent = ({ run }: SpanRecord) => Number(run === incarnation)
    return [...latest.values()].toSorted(
      (a, b) => isCurrent(a) - isCurrent(b) || (a.run === b.run ? a.number - b.number : a.date - b.date)
    )
  }

  /** A task's own record outlasts its spans, and speaks for it while it waits on disk. */
  private async withTasks(records: SpanRecord[], id: string): Promise<SpanRecord[]> {
    const { incarnation, self } = this.caller.node
    const lastOf = new Map<string, SpanRecord | undefined>()
    if (id.startsWith(idPrefixOf(self.principal.id))) lastOf.set(id, undefined)
    for (const record of records) if (record.kind === 'task') lastOf.set(record.id, record)
    const running = new Set(this.openCalls().map(({ span }) => span.task))
    const untold = [...lastOf].filter(([task, last]) => last?.durationMs === undefined && !running.has(task))
    const told = await Promise.all(
      untold.slice(0, limits.traces.spansPerAnswer).map(async ([task, last]) => {
        const status = await this.desk.status(task).catch(() => undefined)
        return status ? [fromStatus(status, incarnation, last)] : []
      })
    )
    return [...records, ...told.flat()]
  }
}

function fromStatus(status: TaskStatus, run: string, last: SpanRecord | undefined): SpanRecord {
  const { id, traceId, capability, state, provider, error, attempts: attempt, sentAt } = status
  const steps: Step[] = []
  if (provider && !last?.steps.some(({ peer }) => peer === provider.id))
    steps.push({ type: 'sent', ms: 0, peer: provider.id, agent: provider.agent, attempt })
  // The status does not say whether a handler chose the words.
  if (error) steps.push({ type: 'failed', ms: 0, code: error.code, outcome: error.outcome })
  else if (state === 'done') steps.push({ type: 'finished', ms: 0 })
  else steps.push({ type: 'waiting', ms: 0, text: 'It is on disk, until its delay is over or those ahead have gone.' })
  if (state === 'dead') steps.push({ type: 'dead-lettered', ms: 0 })
  return {
    kind: 'task',
    id,
    traceId,
    capability,
    hop: last?.hop ?? 0,
    run,
    number: 0,
    date: last?.date ?? Date.parse(sentAt),
    steps,
    ...((error ?? state === 'done') && { durationMs: 0 }),
    ...(error && { code: error.code })
  }
}
