/**
 * Collections for entries that come and go by the thousand. When V8 rebuilds a `Map`, the old table keeps its entries
 * and points to the new one. Once one table is in the old generation, every later one outlives the quick collections,
 * with all that it held, and a busy caller spends a fifth of its time on that. A fresh `Map` now and then cuts the chain.
 */
const LEAST_DELETIONS = 256

export class BusyMap<Key, Value> {
  private map = new Map<Key, Value>()
  private deletions = 0
  private readers = 0

  get size(): number {
    return this.map.size
  }

  has(key: Key): boolean {
    return this.map.has(key)
  }

  get(key: Key): Value | undefined {
    return this.map.get(key)
  }

  set(key: Key, value: Value): void {
    this.map.set(key, value)
  }

  delete(key: Key): boolean {
    if (!this.map.delete(key)) return false
    if (++this.deletions > LEAST_DELETIONS + 16 * this.map.size && this.readers === 0) this.renew()
    return true
  }

  /** As a `Map`'s, it sees the changes that are made meanwhile. */
  *values(): Generator<Value, void> {
    this.readers++
    try {
      yield* this.map.values()
    } finally {
      this.readers--
    }
  }

  keys(): Key[] {
    return [...this.map.keys()]
  }

  clear(): void {
    this.map.clear()
  }

  private renew(): void {
    this.deletions = 0
    this.map = new Map(this.map)
  }
}

export class BusySet<Item> extends BusyMap<Item, Item> {
  add(item: Item): void {
    this.set(item, item)
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.values()
  }
}
