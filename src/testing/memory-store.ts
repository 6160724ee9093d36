import { libraryError } from '../protocol/errors.ts'
import type { Change, Clock, Store } from '../protocol/ports.ts'
import type { MemoryDisk } from './memory-disk.ts'
import type { SeededRandom } from './seeded-random.ts'

const ACCESS_MS = 2
const SYNC_MS = 4

/** A process's hold on a disk. As on LevelDB's thread pool, operations that overlap may end in any order. */
export class MemoryStore implements Store {
  private readonly disk: MemoryDisk
  private readonly clock: Clock
  private readonly random: SeededRandom
  private readonly underWay = new Set<Promise<unknown>>()
  private isOpen = true
  private holdsLock = true

  constructor(disk: MemoryDisk, clock: Clock, random: SeededRandom) {
    if (disk.isLocked) throw libraryError('STORE_LOCKED', 'The disk is in use. Stop its node, or use a copy of it.')
    disk.isLocked = true
    this.disk = disk
    this.clock = clock
    this.random = random
  }

  get(key: string): Promise<Uint8Array | undefined> {
    return this.operate(() => this.disk.get(key))
  }

  write(changes: readonly Change[], { sync }: { sync: boolean }): Promise<void> {
    const copies = changes.map(([key, value]): Change => [key, value && new Uint8Array(value)])
    return this.operate(async () => {
      if (this.disk.isFull) throw libraryError('STORE_FAILED', 'Cannot write to the disk: it is full.')
      this.disk.write(copies)
      // The gap in which a crash leaves a write done and its writer none the wiser.
      await this.pause(sync ? SYNC_MS : ACCESS_MS)
      if (sync) this.disk.sync()
    })
  }

  range(bounds: Parameters<Store['range']>[0]): Promise<Array<[string, Uint8Array]>> {
    return this.operate(() => this.disk.range(bounds))
  }

  async close(): Promise<void> {
    this.isOpen = false
    await Promise.allSettled(this.underWay)
    this.unlock()
  }

  /** What the system does for a process that has died. */
  unlock(): void {
    if (this.holdsLock) this.disk.isLocked = false
    this.holdsLock = false
  }

  private async operate<T>(operation: () => T | Promise<T>): Promise<T> {
    if (!this.isOpen) throw libraryError('STORE_FAILED', 'The store is closed.')
    const work = this.pause(ACCESS_MS).then(operation)
    this.underWay.add(work)
    try {
      return await work
    } finally {
      this.underWay.delete(work)
    }
  }

  private pause(mostMs: number): Promise<void> {
    return new Promise((resolve) => this.clock.after(this.random.between(0, mostMs), resolve))
  }
}
