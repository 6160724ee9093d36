/** The peers that this node hears from directly, each over any number of channels. */
export class ContactCounts {
  private readonly counts = new Map<string, number>()
  private readonly changed: (id: string) => void

  constructor(changed: (id: string) => void) {
    this.changed = changed
  }

  has(id: string): boolean {
    return this.counts.has(id)
  }

  /** Returns the undoing. */
  hold(id: string): () => void {
    this.count(id, 1)
    return () => this.count(id, -1)
  }

  private count(id: string, change: number): void {
    const total = (this.counts.get(id) ?? 0) + change
    if (total > 0) this.counts.set(id, total)
    else this.counts.delete(id)
    this.changed(id)
  }
}
