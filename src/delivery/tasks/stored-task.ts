/** A task that is in memory, and its writes, which keep their order and share a batch where they can. */
import type { SendOptions } from '../../api.ts'
import { pack } from '../../protocol/codec.ts'
import { defaults } from '../../protocol/limits.ts'
import type { Change } from '../../protocol/ports.ts'
import type { Receipt, Retained } from '../retained.ts'
import type { Lane } from './lanes.ts'
import type { TaskCall } from './task-call.ts'
import type { TaskRecord } from './task-record.ts'
import type { TaskUpdates } from './task-updates.ts'

export const TASKS = 'task/'
export const DEAD = 'dead/'
const NO_VALUE = new Uint8Array([0])
/** The fields of a record besides its input and result. */
const RECORD_BYTES = 200

export class StoredTask {
  readonly id: string
  /** What it is now, which the disk is about to say too. */
  record: TaskRecord
  /** What the disk says. Nothing is told to the user before it is here. */
  saved: TaskRecord | undefined
  call: TaskCall | undefined
  updates: TaskUpdates | undefined
  lane: Lane | undefined
  laneBytes = 0
  writers = 0
  isDiscarded = false
  /** Its call is being ended because a write failed, which is no outcome of the task. */
  isTakenBack = false
  /** How far a provider has said that it has got. */
  progress: 'accepted' | 'running' | undefined
  /** Its first write failed, so `send` has rejected and it must never be stored or sent. */
  isVoid = false
  private readonly retained: Retained
  private receipt: Receipt | undefined
  private last: Promise<unknown> | undefined
  private next: Promise<void> | undefined

  constructor(retained: Retained, id: string, record: TaskRecord, stored?: { value: TaskRecord; receipt: Receipt }) {
    this.retained = retained
    this.id = id
    this.record = record
    this.saved = stored?.value
    this.receipt = stored?.receipt
  }

  get weight(): number {
    return this.record.work?.body.length ?? 0
  }

  /** Resolves once the change is synced. */
  change(changes?: Partial<TaskRecord>): Promise<void> {
    if (changes) this.record = { ...this.record, ...changes }
    if (!this.next) {
      this.next = (this.last ?? Promise.resolve()).then(() => this.write())
      this.last = this.next.catch(() => {})
    }
    return this.next
  }

  async settled(): Promise<void> {
    await this.last
  }

  async discard(): Promise<void> {
    this.isDiscarded = true
    try {
      await this.retained.delete(TASKS + this.id, this.receipt, { sync: true, also: [[DEAD + this.id, undefined]] })
      this.saved = undefined
    } finally {
      this.isDiscarded = !this.saved
    }
  }

  private async write(): Promise<void> {
    this.next = undefined
    if (this.isVoid) throw new Error('the task was never stored')
    const { id, record, saved } = this
    const also: Change[] = []
    if (record.queued !== saved?.queued) {
      if (saved?.queued !== undefined) also.push([saved.queued, undefined])
      if (record.queued !== undefined) also.push([record.queued, pack([id, this.weight])])
    }
    if ((record.state === 'dead') !== (saved?.state === 'dead'))
      also.push([DEAD + id, record.state === 'dead' ? NO_VALUE : undefined])
    const isKept = record.state === 'dead' || record.queued !== undefined
    this.receipt = await this.retained.put(TASKS + id, record, {
      size: this.weight + (record.result?.length ?? 0) + RECORD_BYTES,
      keepMs: isKept ? Infinity : defaults.resultRetentionMs,
      sync: true,
      replacing: this.receipt,
      also,
      tasks: Number(record.state === 'waiting') - Number(saved?.state === 'waiting')
    })
    this.saved = record
  }
}

/** What a task's sender gave that cannot be stored, and so lasts only for this process. */
export interface Ties {
  onAsk?: SendOptions['onAsk']
  /** Somebody waits for it to be accepted, so it may queue at a provider and need not wait here for a free slot. */
  isEager?: boolean
  parentSignal?: AbortSignal
}
