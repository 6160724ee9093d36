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
import { inMiB, limits, MINUTE, SECOND } from '../protocol/limits.ts'
import type { Change } from '../protocol/ports.ts'

const SWEEP_EVERY_MS = MINUTE
const SWEEP_BATCH = 1000
const KEYS_PER_SHARED_ENTRY = 64
const RECORD_OVERHEAD_BYTES = 32

/** The expiry of a record that is kept until it is deleted. */
const NEVER = Number.MAX_SAFE_INTEGER

const ledgerSchema = z.tuple([z.number(), z.number(), z.number(), z.number(), z.number()])
const recordSchema = z.compile(z.tuple([z.int(), z.int(), z.unknown(), z.literal(true).optional()]))
/** An entry of the index holds the bytes of the record that it names, or else the bytes and keys of several. */
const indexSchema = z.union([z.int(), z.tuple([z.int()], z.string())])
const NO_CHANGES: Change[] = []
const SYNCED = { sync: true }
const UNSYNCED = { sync: false }

/** Needed to replace or delete a record. */
export interface Receipt {
  /** Its key in the store. The same string is quicker to look up again than an equal one. */
  storeKey: string
  expiresAt: number
  bytes: number
  /** Its own entry in the index. Missing if it shares one, or never expires. */
  indexKey: string | undefined
}

/** Writes at the last moment, so that all its changes until then cost one record. */
export interface Writer {
  /** Calls `stage`, as the batch leaves. Every earlier batch has ended by then. */
  onBatch(): void
  /** Called before anyone else hears how the batch ended. */
  onBatchEnded(isWritten: boolean): void
}

/** What one batch changes in the ledger and the index. */
interface Round {
  written: Promise<void>
  growth: number
  tasks: number
  writers: Writer[]
  shared: Array<{ expiresAt: number; bytes: number; keys: string[] }>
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
  /** It expires when the record that it replaces would have. */
  keepsExpiry?: boolean
  /** It will seldom change, so it shares an entry of the index. If it does change, its bytes count until it would have expired. */
  isFinal?: boolean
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
  private round: Round | undefined
  private readonly ledgerKey: string

  constructor(node: NodeContext, maxBytes: number) {
    this.node = node
    this.maxBytes = maxBytes
    this.chores = new Chores(node.clock)
    this.prefix = `${node.self.principal.team}/`
    this.ledgerKey = `${this.prefix}ledger`
    node.store.beforeBatch = () => this.closeRound()
  }

  /** The rest is kept for the team's own work. */
  get isFullForPartners(): boolean {
    return this.bytes >= this.maxBytes * limits.partner.storeShare
  }

  get storedBytes(): number {
    return this.bytes
  }

  async load(): Promise<void> {
    const saved = await this.node.store.get(this.ledgerKey)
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

  put(key: string, value: unknown, options: PutOptions): Promise<Receipt> {
    const receipt = this.stage(key, value, options)
    return this.staged.then(() => receipt)
  }

  /** Settles with the batch that `stage` has just added to. */
  get staged(): Promise<void> {
    return this.round!.written
  }

  /** As `put`, with no promise of its own. The receipt holds only once the batch is written. */
  stage(key: string, value: unknown, options: PutOptions): Receipt {
    const { size, keepMs, replacing, isFinal } = options
    const now = this.runningMs()
    const bytes = size + 2 * (this.prefix.length + key.length) + RECORD_OVERHEAD_BYTES
    const storeKey = replacing?.storeKey ?? this.prefix + key
    const receipt: Receipt = { storeKey, expiresAt: NEVER, bytes, indexKey: undefined }
    if (options.keepsExpiry && replacing?.indexKey !== undefined && replacing.expiresAt > now) {
      receipt.expiresAt = replacing.expiresAt
      receipt.indexKey = replacing.indexKey
    } else if (keepMs !== Infinity) {
      receipt.expiresAt = Math.ceil(now + Math.max(1, keepMs))
      if (!isFinal) receipt.indexKey = this.indexKey(receipt.expiresAt, key)
    }
    const { expiresAt, indexKey } = receipt
    const isShared = expiresAt !== NEVER && indexKey === undefined
    const record = pack(isShared ? [expiresAt, bytes, value, true] : [expiresAt, bytes, value])
    const changes: Change[] = [[storeKey, record, !replacing]]
    if (indexKey !== undefined) changes.push([indexKey, pack(bytes), indexKey !== replacing?.indexKey])
    this.change(key, changes, receipt, replacing, options, now)
    if (isShared) this.share(key, receipt)
    return receipt
  }

  /** Has `writer` called for the next batch, which is synced. */
  defer(writer: Writer): Promise<void> {
    const round = this.commit(NO_CHANGES, 0, true)
    round.writers.push(writer)
    return round.written
  }

  delete(key: string, receipt: Receipt | undefined, options: WriteOptions): Promise<void> {
    const storeKey = receipt?.storeKey ?? this.prefix + key
    return this.change(key, [[storeKey, undefined]], undefined, receipt, options, this.runningMs()).written
  }

  async stop(): Promise<void> {
    this.chores.stop()
    if (this.bytes > 0) await this.commit(NO_CHANGES, 0, false).written.catch(() => {})
  }

  private runningMs(): number {
    return this.node.clock.now() - this.runningOrigin
  }

  private indexKey(expiresAt: number, key: string): string {
    return `${this.prefix}expiry/${String(expiresAt).padStart(15, '0')}/${key}`
  }

  private open<T>(key: string, stored: Uint8Array, schema: z.ZodType<T>): Found<T> | undefined {
    const [expiresAt, bytes, value, isShared] = recordSchema.parse(unpack(stored))
    // The sweep may be about to take it, so it is gone already.
    if (expiresAt <= this.runningMs()) return undefined
    const indexKey = isShared || expiresAt === NEVER ? undefined : this.indexKey(expiresAt, key)
    return { key, value: schema.parse(value), receipt: { storeKey: this.prefix + key, expiresAt, bytes, indexKey } }
  }

  private change(
    key: string,
    changes: Change[],
    next: Receipt | undefined,
    old: Receipt | undefined,
    { also = NO_CHANGES, sync, tasks }: WriteOptions,
    now: number
  ): Round {
    this.touched?.add(key)
    for (const [name, value, isNew] of also) changes.push([this.prefix + name, value, isNew])
    // An entry of the index that is shared or has expired is the sweep's to remove, and so are its bytes.
    const isFreed =
      old !== undefined && (old.expiresAt === NEVER || (old.indexKey !== undefined && old.expiresAt > now))
    if (isFreed && old.indexKey !== undefined && old.indexKey !== next?.indexKey)
      changes.push([old.indexKey, undefined])
    return this.commit(changes, (next?.bytes ?? 0) - (isFreed ? old.bytes : 0), sync, tasks)
  }

  private share(key: string, { bytes, expiresAt }: Receipt): void {
    const { shared } = this.round!
    let entry = shared.at(-1)
    if (!entry || entry.keys.length >= KEYS_PER_SHARED_ENTRY || Math.abs(expiresAt - entry.expiresAt) > SECOND)
      shared.push((entry = { expiresAt, bytes: 0, keys: [] }))
    entry.expiresAt = Math.max(entry.expiresAt, expiresAt)
    entry.bytes += bytes
    entry.keys.push(key)
  }

  private commit(changes: Change[], growth: number, sync: boolean, tasks = 0): Round {
    const written = this.node.store.write(changes, sync ? SYNCED : UNSYNCED)
    const round = (this.round ??= this.openRound(written))
    round.growth += growth
    round.tasks += tasks
    this.bytes += growth
    this.unfinishedTasks += tasks
    return round
  }

  private openRound(written: Promise<void>): Round {
    const round: Round = { written, growth: 0, tasks: 0, writers: [], shared: [] }
    const end = (isWritten: boolean) => {
      if (!isWritten) {
        this.bytes -= round.growth
        this.unfinishedTasks -= round.tasks
      }
      for (const writer of round.writers) writer.onBatchEnded(isWritten)
    }
    written.then(
      () => end(true),
      () => end(false)
    )
    return round
  }

  private closeRound(): void {
    const { node, round } = this
    if (!round) return
    for (const writer of round.writers) writer.onBatch()
    this.round = undefined
    const changes = round.shared.map(({ expiresAt, bytes, keys }): Change => [
      this.indexKey(expiresAt, this.nextTicket()),
      pack([bytes, ...keys]),
      true
    ])
    const ledger = [this.runningMs(), this.downtimeMs, node.clock.date(), Math.max(0, this.bytes), this.unfinishedTasks]
    changes.push([this.ledgerKey, pack(ledger)])
    void node.store.write(changes, UNSYNCED)
  }

  private async sweep(): Promise<void> {
    if (this.touched || this.bytes <= 0) return
    try {
      while (!this.chores.stopped && (await this.sweepBatch()));
    } finally {
      this.touched = undefined
    }
  }

  /** Returns whether more may be due. */
  private async sweepBatch(): Promise<boolean> {
    const { store } = this.node
    const touched = (this.touched = new Set<string>())
    const now = Math.floor(this.runningMs())
    const start = this.indexKey(0, '')
    const due = await store.range({ from: this.sweptTo || start, before: this.indexKey(now, ''), limit: SWEEP_BATCH })
    const swept: string[] = []
    const expired: string[] = []
    let freed = 0
    for (const [indexKey, value] of due) {
      if (expired.length >= SWEEP_BATCH) break
      const entry = indexSchema.parse(unpack(value))
      const [bytes, ...keys] = typeof entry === 'number' ? [entry, indexKey.slice(start.length)] : entry
      const records = await Promise.all(keys.map((key) => store.get(this.prefix + key)))
      // A key may have been used again since this entry was made.
      expired.push(...keys.filter((_, at) => records[at] && recordSchema.parse(unpack(records[at]))[0] <= now))
      swept.push(indexKey)
      freed += bytes
    }
    const keys = [...swept, ...expired.filter((key) => !touched.has(key)).map((key) => this.prefix + key)]
    const removals = keys.map((key): Change => [key, undefined])
    await this.commit(removals, -freed, false).written
    this.sweptTo = swept.at(-1) ?? this.sweptTo
    return due.length === SWEEP_BATCH || swept.length < due.length
  }
}
