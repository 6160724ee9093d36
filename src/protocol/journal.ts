import type { Change, Store } from './ports.ts'

class Batch {
  readonly changes: Change[] = []
  sync = false
  resolve!: () => void
  reject!: (error: unknown) => void
  readonly written = new Promise<void>((resolve, reject) => {
    this.resolve = resolve
    this.reject = reject
  })
  /** Filled only as it is asked, since most batches meet no read. */
  private keys: Set<string> | undefined
  private keyed = 0

  has(key: string): boolean {
    const keys = (this.keys ??= new Set())
    while (this.keyed < this.changes.length) keys.add(this.changes[this.keyed++]![0])
    return keys.has(key)
  }
}

/** Orders a store's writes and shares its syncs: all that waits for one batch goes into the next. */
export class Journal implements Store {
  /** Called as a batch is about to leave. What it writes goes in that batch. */
  beforeBatch: (() => void) | undefined
  private readonly store: Store
  private writing: Batch | undefined
  private waiting: Batch | undefined

  constructor(store: Store) {
    this.store = store
  }

  /** Waits out a pending write of the key, so it never reports what may yet fail to reach the disk. */
  async get(key: string): Promise<Uint8Array | undefined> {
    if (this.waiting?.has(key) || this.writing?.has(key)) await this.settled()
    return this.store.get(key)
  }

  write(changes: readonly Change[], { sync }: { sync: boolean }): Promise<void> {
    if (!this.waiting) {
      this.waiting = new Batch()
      if (!this.writing) void Promise.resolve().then(() => this.writeAll())
    }
    const batch = this.waiting
    for (const change of changes) batch.changes.push(change)
    batch.sync ||= sync
    return batch.written
  }

  async range(bounds: Parameters<Store['range']>[0]): Promise<Array<[string, Uint8Array]>> {
    await this.settled()
    return this.store.range(bounds)
  }

  async close(): Promise<void> {
    while (this.waiting ?? this.writing) await this.settled()
    await this.store.close()
  }

  private async settled(): Promise<void> {
    await (this.waiting ?? this.writing)?.written.catch(() => {})
  }

  private async writeAll(): Promise<void> {
    while (this.waiting) {
      this.beforeBatch?.()
      const batch = (this.writing = this.waiting)
      this.waiting = undefined
      await this.store.write(batch.changes, { sync: batch.sync }).then(batch.resolve, batch.reject)
      this.writing = undefined
    }
  }
}

/** The bounds of every key that begins with `prefix`, which ends in "/". */
export function under(prefix: string): { from: string; before: string } {
  return { from: prefix, before: `${prefix.slice(0, -1)}0` }
}
