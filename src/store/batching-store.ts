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
/** Past this, they are spread while the lap goes on. More would outlive V8's quick collections. */
const MANY_PENDING_KEYS = 512
/** Past either, a write waits for all to be spread, and begins a new lap. */
const MOST_PENDING_KEYS = 4 * MANY_PENDING_KEYS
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
  /** Older than those, and on their way to the store. */
  private leaving: { changes: Map<string, Change>; gone: Promise<void> } | undefined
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
    const change = this.pending.get(key) ?? this.leaving?.changes.get(key)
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
      await this.leaving?.gone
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
    if (options.sync && this.pending.size >= MANY_PENDING_KEYS && !this.leaving) this.spreadMeanwhile()
  }

  /** Only changes that the log has synced, so that after a crash the lap overrides whichever of them reached the store. */
  private spreadMeanwhile(): void {
    const changes = this.pending
    const takeBack = () => {
      // Some may be in the store all the same, so no key counts as new.
      const all = [...changes.values(), ...this.pending.values()]
      this.pending = new Map(all.map(([key, value]) => [key, [key, value]]))
      this.lap = 'over'
    }
    const written = this.store.write([...changes.values()], { sync: true })
    this.pending = new Map()
    this.leaving = { changes, gone: written.catch(takeBack).then(() => void (this.leaving = undefined)) }
  }

  /** Synced if a lap ends or begins, or a power cut could bring back the wrong one. */
  private async spread(changes: readonly Change[], options: { sync: boolean }, wantsLap: boolean): Promise<void> {
    await this.leaving?.gone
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
