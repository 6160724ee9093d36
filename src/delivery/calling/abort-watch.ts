/** One listener per signal however many calls share it, and none once they have ended. */
export class AbortWatch<T> {
  private readonly watched = new Map<AbortSignal, Set<T>>()
  private readonly listener: (event: Event) => void

  constructor(onAbort: (item: T, reason: unknown) => void) {
    this.listener = (event) => {
      const signal = event.target as AbortSignal
      for (const item of this.watched.get(signal) ?? []) onAbort(item, signal.reason)
    }
  }

  add(signal: AbortSignal | undefined, item: T): void {
    if (!signal || this.watched.get(signal)?.add(item)) return
    this.watched.set(signal, new Set([item]))
    signal.addEventListener('abort', this.listener)
  }

  remove(signal: AbortSignal | undefined, item: T): void {
    const items = signal && this.watched.get(signal)
    if (!items?.delete(item) || items.size > 0) return
    this.watched.delete(signal!)
    signal!.removeEventListener('abort', this.listener)
  }
}
