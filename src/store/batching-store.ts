/**
 * Stores a batch of many small changes as one value, and spreads them to their own keys later. LevelDB's cost is per
 * entry, and most of a task's entries are replaced or deleted within milliseconds, so they never become entries at all.
 */
import { z } from 'zod'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { under } from '../protocol/journal.ts'
import type { Change, Store } from '../protocol/ports.ts'
import { oneAtATime } from '../protocol/chores.ts'

/** No team's id begins so. */
const BATCHES = '!batch/'
/** Fewer changes, or larger ones, are cheaper to write once than twice. */
const LEAST_CHANGES = 16
const MOST_BYTES_PER_CHANGE = 1024
/** Past either, the changes are spread. More would save little, and would make that a longer pause. */
const MOST_PENDING_KEYS = 2048
const MOST_BATCHED_BYTES = 2 * 1024 * 1024

const batchSchema = z.array(z.union([z.string(), bytesSchema, z.null()]))

export async function withBatching(store: Store): Promise<Store> {
  const batching = new BatchingStore(store)
  await batching.recover()
  return batching
}

class BatchingStore implements Store {
  private readonly store: Store
  /** The latest change to each key that is so far only in a batch. */
  private pending = new Map<string, Change>()
  private batchKeys: string[] = []
  private batchedBytes = 0
  /** Never used twice in one run, since a write that failed may have left its batch behind. */
  private serial = 0
  private readonly inTurn = oneAtATime()

  constructor(store: Store) {
    this.store = store
  }

  async recover(): Promise<void> {
    for (const [batchKey, bytes] of await this.store.range(under(BATCHES))) {
      const fields = batchSchema.parse(unpack(bytes))
      for (let at = 0; at < fields.length; at += 2) {
        const [key, value] = [String(fields[at]), fields[at + 1]]
        this.pending.set(key, [key, value instanceof Uint8Array ? value : undefined])
      }
      this.batchKeys.push(batchKey)
      this.batchedBytes += bytes.length
      this.serial = Number(batchKey.slice(BATCHES.length))
    }
  }

  get(key: string): Promise<Uint8Array | undefined> {
    const change = this.pending.get(key)
    return change ? Promise.resolve(change[1]) : this.store.get(key)
  }

  write(changes: readonly Change[], options: { sync: boolean }): Promise<void> {
    return this.inTurn(() => {
      const bytes = changes.reduce((sum, [, value]) => sum + (value?.length ?? 0), 0)
      const isFull = this.pending.size >= MOST_PENDING_KEYS || this.batchedBytes >= MOST_BATCHED_BYTES
      const isWorthIt = changes.length >= LEAST_CHANGES || this.batchKeys.length > 0
      if (isFull || !isWorthIt || bytes > changes.length * MOST_BYTES_PER_CHANGE) return this.spread(changes, options)
      return this.batch(changes, options)
    })
  }

  /** In a turn of its own, so that no key is spread between the two reads. */
  range({ from, before, limit }: Parameters<Store['range']>[0]): Promise<Array<[string, Uint8Array]>> {
    return this.inTurn(async () => {
      const isWithin = within(from, before)
      const changes = [...this.pending.values()].filter(([key]) => isWithin(key))
      // Enough to make up for the entries that are left out below.
      const spare = changes.filter(([, value]) => !value).length + (isWithin(BATCHES) ? this.batchKeys.length : 0)
      const stored = await this.store.range({ from, before, limit: limit && limit + spare })
      if (changes.length + spare === 0) return stored
      const merged = new Map<string, Uint8Array | undefined>(stored)
      for (const [key, value] of changes) merged.set(key, value)
      return [...merged]
        .filter((entry): entry is [string, Uint8Array] => entry[1] !== undefined && !entry[0].startsWith(BATCHES))
        .toSorted(([a], [b]) => compare(a, b))
        .slice(0, limit)
    })
  }

  async close(): Promise<void> {
    // The batches are safe as they are, if this fails.
    await this.inTurn(async () => (this.batchKeys.length > 0 ? this.spread([], { sync: true }) : undefined)).catch(
      () => {}
    )
    await this.store.close()
  }

  private async batch(changes: readonly Change[], options: { sync: boolean }): Promise<void> {
    const fields: unknown[] = []
    for (const [key, value] of changes) fields.push(key, value ?? null)
    const bytes = pack(fields)
    const batchKey = BATCHES + String(++this.serial).padStart(15, '0')
    this.batchKeys.push(batchKey)
    this.batchedBytes += bytes.length
    await this.store.write([[batchKey, bytes]], options)
    for (const change of changes) {
      const [key, value] = change
      const earlier = this.pending.get(key)
      const isNew = (earlier ?? change)[2]
      if (isNew && value === undefined) this.pending.delete(key)
      else this.pending.set(key, earlier ? [key, value, isNew] : change)
    }
  }

  /** Synced if any batch goes, or a power cut could bring it back over later writes. */
  private async spread(changes: readonly Change[], { sync }: { sync: boolean }): Promise<void> {
    const removals = this.batchKeys.map((key): Change => [key, undefined])
    await this.store.write([...this.pending.values(), ...removals, ...changes], { sync: sync || removals.length > 0 })
    this.pending = new Map()
    this.batchKeys = []
    this.batchedBytes = 0
  }
}

const compare = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b))

/** Tests the bounds' shared beginning first, since comparing as UTF-8 is slow. */
function within(from: string, before: string): (key: string) => boolean {
  let shared = 0
  while (shared < from.length && from[shared] === before[shared]) shared++
  const prefix = from.slice(0, shared)
  return (key) => key.startsWith(prefix) && compare(key, from) >= 0 && compare(key, before) < 0
}
