/** A task that is in memory, and its writes, which keep their order and share a batch where they can. */
import { pack } from '../../protocol/codec.ts'
import { defaults } from '../../protocol/limits.ts'
import type { Change } from '../../protocol/ports.ts'
import type { Receipt, Retained, Writer } from '../retained.ts'
import type { Lane } from './lanes.ts'
import type { TaskCall } from './task-call.ts'
import { recordRow, type TaskRecord } from './task-record.ts'
import type { TaskUpdates } from './task-updates.ts'
import type { Span } from '../../observe/traces/span.ts'

export const TASKS = 'task/'
export const DEAD = 'dead/'
export const childrenOf = (keyRecord: string) => `child/${keyRecord}/`
const NO_VALUE = new Uint8Array([0])
/** The fields of a record besides its input and result. */
const RECORD_BYTES = 200

export class StoredTask implements Writer {
  readonly id: string
  /** What it is now, which the disk is about to say too. */
  record: TaskRecord
  /** What the disk says. Nothing is told to the user before it is here. */
  saved: TaskRecord | undefined
  call: TaskCall | undefined
  updates: TaskUpdates | undefined
  lane: Lane | undefined
  laneBytes = 0
  isUnplaced = false
  /** How far a provider has said that it has got. */
  progress: 'accepted' | 'running' | undefined
  /** Under way from its call's end until that has been stored and told. */
  ending: Promise<void> | undefined
  /** Set while the next write is one that is undone if it fails, and not tried again. */
  private undo: ((task: StoredTask) => void) | undefined
  private readonly key: string
  private readonly retained: Retained
  private receipt: Receipt | undefined
  /** The batch that it has joined, and the one that is being written. */
  private next: Promise<void> | undefined
  private writing:
    | { written: Promise<void>; record: TaskRecord | undefined; receipt: Receipt | undefined; undo: StoredTask['undo'] }
    | undefined

  constructor(retained: Retained, id: string, record: TaskRecord, stored?: { value: TaskRecord; receipt: Receipt }) {
    this.retained = retained
    this.id = id
    this.key = TASKS + id
    this.record = record
    this.saved = stored?.value
    this.receipt = stored?.receipt
  }

  get weight(): number {
    return this.record.work?.body.length ?? 0
  }

  get isIdle(): boolean {
    return !this.call && !this.ending && !this.next && !this.writing
  }

  /** The fields that every event about this task has. */
  about() {
    return { task: this.id, traceId: this.record.traceId ?? this.id, capability: this.record.capability }
  }

  describeIn(span: Span): Span {
    const { traceId, work } = this.record
    span.task = this.id
    span.joins = traceId
    span.cause = work?.cause
    span.hop = work?.path?.length ?? 0
    span.isOfTask = true
    return span
  }

  /** Stores the task with its place in line. If that fails, `undo` runs before any later change could store it after all. */
  propose(queued: string, undo: (task: StoredTask) => void): Promise<void> {
    this.undo = undo
    return this.change({ queued })
  }

  /** Resolves once the change is synced. */
  change(changes?: Partial<TaskRecord>): Promise<void> {
    if (changes) this.record = Object.assign({ ...this.record }, changes)
    return (this.next ??= this.retained.defer(this))
  }

  async settled(): Promise<void> {
    await (this.next ?? this.writing?.written)?.catch(() => {})
  }

  async discard(): Promise<void> {
    await this.retained.delete(this.key, this.receipt, { sync: true, also: [[DEAD + this.id, undefined]] })
    this.saved = undefined
  }

  onBatch(): void {
    const { next, saved, undo } = this
    // With neither, the write that would have made it a task has failed.
    const record = (saved ?? undo) ? this.record : undefined
    const receipt = record && record !== saved ? this.stage(record, saved) : this.receipt
    this.writing = { written: next!, record, receipt, undo }
    this.next = this.undo = undefined
  }

  onBatchEnded(isWritten: boolean): void {
    const { record, receipt, undo } = this.writing!
    this.writing = undefined
    if (isWritten) {
      this.saved = record
      this.receipt = receipt
    } else if (undo) {
      this.record = this.saved ?? record!
      undo(this)
    }
  }

  private stage(record: TaskRecord, saved: TaskRecord | undefined): Receipt {
    const { id } = this
    const also: Change[] = []
    if (record.queued !== saved?.queued) {
      if (saved?.queued !== undefined) also.push([saved.queued, undefined])
      if (record.queued !== undefined) also.push([record.queued, pack([id, this.weight]), true])
    }
    if ((record.state === 'dead') !== (saved?.state === 'dead'))
      also.push([DEAD + id, record.state === 'dead' ? NO_VALUE : undefined])
    const parent = parentWhileWaiting(record)
    const savedParent = parentWhileWaiting(saved)
    if (parent !== savedParent) {
      if (savedParent !== undefined) also.push([childrenOf(savedParent) + id, undefined])
      if (parent !== undefined) also.push([childrenOf(parent) + id, NO_VALUE])
    }
    const isKept = record.state === 'dead' || record.queued !== undefined
    return this.retained.stage(this.key, recordRow.write(record), {
      size: this.weight + (record.result?.length ?? 0) + RECORD_BYTES,
      keepMs: isKept ? Infinity : defaults.resultRetentionMs,
      isFinal: true,
      sync: true,
      replacing: this.receipt,
      also,
      tasks: Number(record.state === 'waiting') - Number(saved?.state === 'waiting')
    })
  }
}

function parentWhileWaiting(record: TaskRecord | undefined): string | undefined {
  return record?.state === 'waiting' ? record.work?.parent : undefined
}
