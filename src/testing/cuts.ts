/** The partition and the one-way blocks that are in force between hosts, or between their names. */
export class Cuts<Place> {
  private groups = new Map<Place, number>()
  private readonly blocks = new Map<Place, Set<Place>>()

  get isEmpty(): boolean {
    return this.groups.size + this.blocks.size === 0
  }

  isSplit(from: Place, to: Place): boolean {
    return this.groups.get(from) !== this.groups.get(to)
  }

  isBlocked(from: Place, to: Place): boolean {
    return this.blocks.get(from)?.has(to) ?? false
  }

  /** Replaces any earlier partition. The places that are not listed, later ones too, form one more group. */
  partition(groups: ReadonlyArray<readonly Place[]>): void {
    this.groups = new Map(groups.flatMap((group, index) => group.map((place) => [place, index])))
  }

  block(from: Place, to: Place): void {
    this.blocks.set(from, (this.blocks.get(from) ?? new Set<Place>()).add(to))
  }

  unblock(from: Place, to: Place): void {
    const blocked = this.blocks.get(from)
    if (blocked?.delete(to) && blocked.size === 0) this.blocks.delete(from)
  }

  clear(): void {
    this.groups.clear()
    this.blocks.clear()
  }
}
