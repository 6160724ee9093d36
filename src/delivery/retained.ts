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
import { inMiB, MINUTE } from '../protocol/limits.ts'
import type { Change } from '../protocol/ports.ts'

const SWEEP_EVERY_MS = MINUTE
const SWEEP_BATCH = 1000
const RECORD_OVERHEAD_BYTES = 32

const ledgerSchema = z.object({ runningMs: z.number(), bytes: z.number() })
const receiptSchema = z.object({ expiresAt: z.int(), bytes: z.int() })
const recordSchema = receiptSchema.extend({ value: z.unknown() })

/** Needed to replace or delete a record. */
export type Receipt = z.infer<typeof receiptSchema>

export function storeFailure(error: unknown, whose: string): Failure {
  return refusal('STORE_FAILED', `The data folder of ${whose} failed: ${messageOf(error)}. Check its disk.`)
}

export class Retained {
  private readonly node: NodeContext
  private readonly maxBytes: number
  private readonly chores: Chores
  private readonly prefix: string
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
    const { runningMs, bytes } = saved ? ledgerSchema.parse(unpack(saved)) : { runningMs: 0, bytes: 0 }
    this.runningOrigin = this.node.clock.now() - runningMs
    this.bytes = bytes
    // A sweep that fails is made again by the next.
    const sweep = () => void this.sweep().catch(() => {})
    this.chores.after(0, sweep)
    this.chores.every(SWEEP_EVERY_MS, sweep)
  }

  /** For new work to check. What was admitted is always stored. */
  refusalIfFull(): Failure | undefined {
    if (this.bytes < this.maxBytes) return undefined
    return refusal(
      'STORE_FULL',
      `The store of "${this.node.self.principal.agent}" is at its limit of ${inMiB(this.maxBytes)}. ` +
        'Raise its `maxStoredBytes`, or wait for old keys to expire.'
    )
  }

  async get<T>(key: string, schema: z.ZodType<T>): Promise<{ value: T; receipt: Receipt } | undefined> {
    const stored = await this.node.store.get(this.prefix + key)
    if (!stored) return undefined
    const { value, ...receipt } = recordSchema.parse(unpack(stored))
    // The sweep may be about to take it, so it is gone already.
    return receipt.expiresAt > this.runningMs() ? { value: schema.parse(value), receipt } : undefined
  }

  /** `size` is the value's rough size in bytes. */
  async put(
    key: string,
    value: unknown,
    { size, keepMs, sync, replacing }: { size: number; keepMs: number; sync: boolean; replacing?: Receipt | undefined }
  ): Promise<Receipt> {
    const receipt = {
      expiresAt: Math.ceil(this.runningMs() + Math.max(1, keepMs)),
      bytes: size + 2 * (this.prefix.length + key.length) + RECORD_OVERHEAD_BYTES
    }
    const changes: Change[] = [
      [this.prefix + key, pack({ ...receipt, value })],
      [this.indexKey(receipt.expiresAt, key), pack(receipt.bytes)]
    ]
    await this.change(key, changes, receipt.bytes, replacing, sync)
    return receipt
  }

  delete(key: string, receipt: Receipt, { sync }: { sync: boolean }): Promise<void> {
    return this.change(key, [[this.prefix + key, undefined]], 0, receipt, sync)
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

  private change(
    key: string,
    changes: Change[],
    added: number,
    old: Receipt | undefined,
    sync: boolean
  ): Promise<void> {
    this.touched?.add(key)
    // An expired record's index entry is the sweep's to remove.
    if (!old || old.expiresAt <= this.runningMs()) return this.commit(changes, added, sync)
    return this.commit([[this.indexKey(old.expiresAt, key), undefined], ...changes], added - old.bytes, sync)
  }

  private async commit(changes: Change[], growth: number, sync: boolean): Promise<void> {
    this.bytes += growth
    const ledger = pack({ runningMs: this.runningMs(), bytes: Math.max(0, this.bytes) })
    try {
      await this.node.store.write([...changes, [`${this.prefix}ledger`, ledger]], { sync })
    } catch (error) {
      this.bytes -= growth
      throw error
    }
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
      if (stored && receiptSchema.parse(unpack(stored)).expiresAt <= now) expired.push(key)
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
