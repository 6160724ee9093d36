import type { Change, Random, Store } from '../protocol/ports.ts'

/** The system writes back older batches by itself. */
const MAX_UNSYNCED_BATCHES = 4096

/** One character for each UTF-8 byte, so that strings compare as LevelDB's keys do. */
const toRaw = (key: string) => Buffer.from(key).toString('latin1')
const fromRaw = (raw: string) => Buffer.from(raw, 'latin1').toString()

/** What outlives a process. A crash costs it nothing, and a power cut what was not synced. */
export class MemoryDisk {
  /** While set, writes are refused. */
  isFull = false
  isLocked = false
  private entries = new Map<string, Uint8Array>()
  /** For each batch since the last sync, the changes that undo it. */
  private unsynced: Change[][] = []

  get size(): { keys: number; bytes: number } {
    let bytes = 0
    for (const [raw, value] of this.entries) bytes += raw.length + value.length
    return { keys: this.entries.size, bytes }
  }

  get(key: string): Uint8Array | undefined {
    return this.entries.get(toRaw(key))?.slice()
  }

  range({ from, before, limit }: Parameters<Store['range']>[0]): Array<[string, Uint8Array]> {
    const [least, bound] = [toRaw(from), toRaw(before)]
    return [...this.entries.keys()]
      .filter((raw) => raw >= least && raw < bound)
      .toSorted()
      .slice(0, limit)
      .map((raw) => [fromRaw(raw), this.entries.get(raw)!.slice()])
  }

  /** Keeps the values, which must not change afterwards. */
  write(changes: readonly Change[]): void {
    const undo = changes.map(([key, value]) => this.replace(toRaw(key), value))
    if (this.unsynced.push(undo.toReversed()) > MAX_UNSYNCED_BATCHES) this.unsynced.shift()
  }

  sync(): void {
    this.unsynced = []
  }

  /** Loses every unsynced batch or, given `random`, the last few of them. */
  cutPower(random?: Random): void {
    const kept = random ? Math.floor(random.fraction() * (this.unsynced.length + 1)) : 0
    for (const undo of this.unsynced.slice(kept).toReversed()) {
      for (const [raw, value] of undo) this.replace(raw, value)
    }
    this.sync()
  }

  /** A backup of all that has been written so far. */
  copy(): MemoryDisk {
    const copy = new MemoryDisk()
    copy.entries = new Map(this.entries)
    return copy
  }

  private replace(raw: string, value: Uint8Array | undefined): Change {
    const before = this.entries.get(raw)
    if (value === undefined) this.entries.delete(raw)
    else this.entries.set(raw, value)
    return [raw, before]
  }
}
