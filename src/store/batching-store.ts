/**
 * Puts each batch of many small changes in a log, and spreads them to LevelDB's keys later. LevelDB's cost is per entry,
 * and most of a task's entries are replaced or deleted within milliseconds, so they never become entries at all.
 */
import { randomBytes } from 'node:crypto'
import { oneAtATime } from '../protocol/chores.ts'
import { asBuffer } from '../protocol/codec.ts'
import type { Change, Store } from '../protocol/ports.ts'
import { decodeChanges, encodeChanges } from './batch-codec.ts'
import { LAP_BYTES, type BatchLog } from './batch-log.ts'

/** Names the lap of the log that overrides the other keys. No team's id begins so. */
const LAP = '!lap'
/** Fewer changes, or larger ones, are cheaper to write once than twice. */
const LEAST_CHANGES = 16
const MOST_BYTES_PER_CHANGE = 1024
/** Past either, the changes are spread. More would make that a longer pause, and outlive V8's quick collections. */
const MOST_PENDING_KEYS = 512
const MOST_LOG_BYTES = 4 * 1024 * 1024

export async function withBatching(store: Store, log: BatchLog): Promise<Store> {
  const batching = new BatchingStore(store, log)
  await batching.recover()
  return batching
}

class BatchingStore implements Store {
  private readonly store: Store
  private readonly log: BatchLog
  /** The latest change to each key that is so far only in the log. */
  private pending = new Map<string, Change>()
  /** `over`: the store names a lap, but nothing more may be added to it. */
  private lap: 'none' | 'open' | 'over' = 'none'
  private readonly inTurn = oneAtATime()

  constructor(store: Store, log: BatchLog) {
    this.store = store
    this.log = log
  }

  async recover(): Promise<void> {
    const lap = await this.store.get(LAP)
    if (!lap) return
    this.lap = 'over'
    for (const payload of await this.log.read(asBuffer(lap))) {
      for (const change of decodeChanges(payload)) this.pending.set(change[0], change)
    }
  }

  get(key: string): Promise<Uint8Array | undefined> {
    const change = this.pending.get(key)
    return change ? Promise.resolve(change[1]) : this.store.get(key)
  }

  write(changes: readonly Change[], options: { sync: boolean }): Promise<void> {
    return this.inTurn(() => {
      const bytes = changes.reduce((sum, [, value]) => sum + (value?.length ?? 0), 0)
      const isSmall = bytes <= Math.min(MOST_LOG_BYTES, changes.length * MOST_BYTES_PER_CHANGE)
      const hasRoom = this.pending.size < MOST_PENDING_KEYS && this.log.bytes < MOST_LOG_BYTES
      if (isSmall && hasRoom && this.lap === 'open') return this.append(changes, options)
      return this.spread(changes, options, isSmall && (changes.length >= LEAST_CHANGES || this.lap === 'open'))
    })
  }

  /** In a turn of its own, so that no key is spread between the two reads. */
  range({ from, before, limit }: Parameters<Store['range']>[0]): Promise<Array<[string, Uint8Array]>> {
    return this.inTurn(async () => {
      const isWithin = within(from, before)
      const changes = [...this.pending.values()].filter(([key]) => isWithin(key))
      // Enough to make up for the entries that are left out below.
      const spare = changes.filter(([, value]) => !value).length + Number(isWithin(LAP))
      const stored = await this.store.range({ from, before, limit: limit && limit + spare })
      if (changes.length + spare === 0) return stored
      const merged = new Map<string, Uint8Array | undefined>(stored)
      for (const [key, value] of changes) merged.set(key, value)
      return [...merged]
        .filter((entry): entry is [string, Uint8Array] => entry[1] !== undefined && entry[0] !== LAP)
        .toSorted(([a], [b]) => compare(a, b))
        .slice(0, limit)
    })
  }

  async close(): Promise<void> {
    await this.inTurn(async () => {
      const hadLap = this.lap !== 'none'
      // The log is safe as it is, if this fails.
      if (hadLap) await this.spread([], { sync: true }, false).catch(() => {})
      await this.log.close({ remove: hadLap && this.lap === 'none' }).catch(() => {})
    })
    await this.store.close()
  }

  private async append(changes: readonly Change[], options: { sync: boolean }): Promise<void> {
    try {
      await this.log.append(encodeChanges(changes), options)
    } catch {
      // The store either takes the changes, which also voids whatever reached the log, or says what is wrong.
      this.lap = 'over'
      return this.spread(changes, options, false)
    }
    for (const change of changes) {
      const [key, value] = change
      const earlier = this.pending.get(key)
      const isNew = (earlier ?? change)[2]
      if (isNew && value === undefined) this.pending.delete(key)
      else this.pending.set(key, earlier ? [key, value, isNew] : change)
    }
  }

  /** Synced if a lap ends or begins, or a power cut could bring back the wrong one. */
  private async spread(changes: readonly Change[], options: { sync: boolean }, wantsLap: boolean): Promise<void> {
    const lap = wantsLap ? await this.log.create().then(nameLap, () => undefined) : undefined
    if (!lap && this.lap === 'none') return this.store.write(changes, options)
    // A write that fails may be on the disk all the same.
    this.lap = 'over'
    await this.store.write([...this.pending.values(), [LAP, lap], ...changes], { sync: true })
    this.pending = new Map()
    this.lap = lap ? 'open' : 'none'
    if (lap) this.log.begin(lap)
  }
}

const nameLap = () => randomBytes(LAP_BYTES)

const compare = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b))

/** Tests the bounds' shared beginning first, since comparing as UTF-8 is slow. */
function within(from: string, before: string): (key: string) => boolean {
  let shared = 0
  while (shared < from.length && from[shared] === before[shared]) shared++
  const prefix = from.slice(0, shared)
  return (key) => key.startsWith(prefix) && compare(key, from) >= 0 && compare(key, before) < 0
}
