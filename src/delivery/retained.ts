/**
 * Records that are kept for a while and then swept. Their age is counted in this node's running time, which is never
 * more than the time that really passed: no change of date can make a key be forgotten early.
 */
import { z } from 'zod'
import { Chores } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { messageOf } from '../protocol/errors.ts'
import { refusal, type Failure } from '../protocol/failure.ts'
import { under } from '../protocol/journal.ts'
import { inMiB, MINUTE } from '../protocol/limits.ts'
import type { Change } from '../protocol/ports.ts'

const SWEEP_EVERY_MS = MINUTE
const SWEEP_BATCH = 1000
const RECORD_OVERHEAD_BYTES = 32

/** The expiry of a record that is kept until it is deleted. */
const NEVER = Number.MAX_SAFE_INTEGER

const ledgerSchema = z.tuple([z.number(), z.number(), z.number(), z.number(), z.number()])
const recordSchema = z.tuple([z.int(), z.int(), z.unknown()])

/** Needed to replace or delete a record. */
export interface Receipt {
  expiresAt: number
  bytes: number
}

export interface Found<T> {
  key: string
  value: T
  receipt: Receipt
}

export interface WriteOptions {
  sync: boolean
  /** Bare entries, such as those of an index, that change in the same batch. */
  also?: Change[]
  /** By how much this changes the number of unfinished tasks. */
  tasks?: number
}

export interface PutOptions extends WriteOptions {
  /** The value's rough size in bytes. */
  size: number
  /** `Infinity` keeps it until it is deleted. */
  keepMs: number
  replacing?: Receipt | undefined
}

export function storeFailure(error: unknown, whose: string): Failure {
  return refusal('STORE_FAILED', `The data folder of ${whose} failed: ${messageOf(error)}. Check its disk.`)
}

export class Retained {
  private readonly node: NodeContext
  private readonly maxBytes: number
  private readonly chores: Chores
  readonly prefix: string
  unfinishedTasks = 0
  private downtimeMs = 0
  private tickets = 0
  private runningOrigin = 0
  private bytes = 0
  /** The keys written since the sweep under way began. What it has read of them is stale. */
  private touched: Set<string> | undefined
  /** Where the index resumes, since LevelDB would otherwise walk the tombstones of all earlier sweeps. */
  private sweptTo = ''

  constructor(node: NodeContext, maxBytes: number) {
    this.node = node
    this.maxBytes = maxBytes
    this.chores = new Chores(node.clock)
    this.prefix = `${node.self.principal.team}/`
  }

  get storedBytes(): number {
    return this.bytes
  }

  async load(): Promise<void> {
    const saved = await this.node.store.get(`${this.prefix}ledger`)
    const now = this.node.clock.date()
    const [runningMs, downtimeMs, date, bytes, tasks] = saved ? ledgerSchema.parse(unpack(saved)) : [0, 0, now, 0, 0]
    // At least a millisecond, so that no ticket is given twice.
    this.downtimeMs = downtimeMs + Math.max(1, now - date)
    this.unfinishedTasks = tasks
    this.runningOrigin = this.node.clock.now() - runningMs
    this.bytes = bytes
    // A sweep that fails is made again by the next.
    const sweep = () => void this.sweep().catch(() => {})
    this.chores.after(0, sweep)
    this.chores.every(SWEEP_EVERY_MS, sweep)
  }

  /** The node's age, with its downtime as the date tells it. It never runs backwards, and times the deadlines of tasks. */
  ageMs(): number {
    return this.runningMs() + this.downtimeMs
  }

  /** 18 hex digits that sort after every ticket that this data folder has stored. */
  nextTicket(): string {
    this.tickets = (this.tickets + 1) % 2 ** 28
    return Math.floor(this.ageMs()).toString(16).padStart(11, '0') + this.tickets.toString(16).padStart(7, '0')
  }

  /** For new work to check. What was admitted is always stored. */
  refusalIfFull(): Failure | undefined {
    if (this.bytes < this.maxBytes) return undefined
    return refusal(
      'STORE_FULL',
      `The store of "${this.node.self.principal.agent}" is at its limit of ${inMiB(this.maxBytes)}. ` +
        'Raise its `maxStoredBytes`, or wait for old keys and results to expire. Dead letters count until they are discarded.'
    )
  }

  async get<T>(key: string, schema: z.ZodType<T>): Promise<Found<T> | undefined> {
    const stored = await this.node.store.get(this.prefix + key)
    return stored && this.open(key, stored, schema)
  }

  /** The first records in `folder` whose names sort after `after`. `last` is missing once there are no more. */
  async list<T>(
    folder: string,
    after: string,
    limit: number,
    schema: z.ZodType<T>
  ): Promise<{ found: Array<Found<T>>; last?: string }> {
    const entries = await this.entries(folder, after, limit)
    const found = entries.flatMap(([name, stored]) => this.open(folder + name, stored, schema) ?? [])
    return { found, last: entries.at(-1)?.[0] }
  }

  /** As `list`, for the bare entries that `also` writes. */
  async entries(folder: string, after: string, limit: number): Promise<Array<[name: string, value: Uint8Array]>> {
    const { from, before } = under(this.prefix + folder)
    const entries = await this.node.store.range({ from: after ? `${from}${after} ` : from, before, limit })
    return entries.map(([key, value]) => [key.slice(from.length), value])
  }

  async put(key: string, value: unknown, options: PutOptions): Promise<Receipt> {
    const { size, keepMs, replacing } = options
    const expiresAt = keepMs === Infinity ? NEVER : Math.ceil(this.runningMs() + Math.max(1, keepMs))
    const bytes = size + 2 * (this.prefix.length + key.length) + RECORD_OVERHEAD_BYTES
    const changes: Change[] = [[this.prefix + key, pack([expiresAt, bytes, value]), !replacing]]
    if (expiresAt !== NEVER) changes.push([this.indexKey(expiresAt, key), pack(bytes), true])
    await this.change(key, changes, bytes, replacing, options)
    return { expiresAt, bytes }
  }

  delete(key: string, receipt: Receipt | undefined, options: WriteOptions): Promise<void> {
    return this.change(key, [[this.prefix + key, undefined]], 0, receipt, options)
  }

  async stop(): Promise<void> {
    this.chores.stop()
    if (this.bytes > 0) await this.commit([], 0, false).catch(() => {})
  }

  private runningMs(): number {
    return this.node.clock.now() - this.runningOrigin
  }

  private indexKey(expiresAt: number, key: string): string {
    return `${this.prefix}expiry/${String(expiresAt).padStart(15, '0')}/${key}`
  }

  private open<T>(key: string, stored: Uint8Array, schema: z.ZodType<T>): Found<T> | undefined {
    const [expiresAt, bytes, value] = recordSchema.parse(unpack(stored))
    // The sweep may be about to take it, so it is gone already.
    return expiresAt > this.runningMs() ? { key, value: schema.parse(value), receipt: { expiresAt, bytes } } : undefined
  }

  private change(
    key: string,
    changes: Change[],
    added: number,
    old: Receipt | undefined,
    options: WriteOptions
  ): Promise<void> {
    this.touched?.add(key)
    for (const [name, value, isNew] of options.also ?? []) changes.push([this.prefix + name, value, isNew])
    // An expired record's index entry is the sweep's to remove.
    const isLive = old !== undefined && old.expiresAt > this.runningMs()
    if (isLive && old.expiresAt !== NEVER) changes.unshift([this.indexKey(old.expiresAt, key), undefined])
    return this.commit(changes, isLive ? added - old.bytes : added, options.sync, options.tasks)
  }

  private async commit(changes: Change[], growth: number, sync: boolean, tasks = 0): Promise<void> {
    const { store } = this.node
    this.bytes += growth
    this.unfinishedTasks += tasks
    changes.push(this.ledger())
    try {
      await store.write(changes, { sync })
    } catch (error) {
      this.bytes -= growth
      this.unfinishedTasks -= tasks
      // The next batch may hold a ledger that counted this one. The correction joins it.
      store.write([this.ledger()], { sync: false }).catch(() => {})
      throw error
    }
  }

  private ledger(): Change {
    const { bytes, downtimeMs, node, unfinishedTasks } = this
    return [
      `${this.prefix}ledger`,
      pack([this.runningMs(), downtimeMs, node.clock.date(), Math.max(0, bytes), unfinishedTasks])
    ]
  }

  private async sweep(): Promise<void> {
    if (this.touched || this.bytes <= 0) return
    try {
      while (!this.chores.stopped && (await this.sweepBatch()) === SWEEP_BATCH);
    } finally {
      this.touched = undefined
    }
  }

  private async sweepBatch(): Promise<number> {
    const { store } = this.node
    const touched = (this.touched = new Set<string>())
    const now = Math.floor(this.runningMs())
    const start = this.indexKey(0, '')
    const due = await store.range({ from: this.sweptTo || start, before: this.indexKey(now, ''), limit: SWEEP_BATCH })
    const expired: string[] = []
    for (const [indexKey] of due) {
      const key = indexKey.slice(start.length)
      const stored = await store.get(this.prefix + key)
      // The key may have been used again since this entry was made.
      if (stored && recordSchema.parse(unpack(stored))[0] <= now) expired.push(key)
    }
    const keys = [
      ...due.map(([key]) => key),
      ...expired.filter((key) => !touched.has(key)).map((key) => this.prefix + key)
    ]
    const freed = due.reduce((sum, [, bytes]) => sum + Number(unpack(bytes)), 0)
    await this.commit(
      keys.map((key) => [key, undefined]),
      -freed,
      false
    )
    this.sweptTo = due.at(-1)?.[0] ?? this.sweptTo
    return due.length
  }
}
