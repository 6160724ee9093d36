/** Which entries of the audit log to give up when it is full: the oldest of whoever has most. */
import { limits } from '../protocol/limits.ts'
import { OWN_TEAM } from './entries.ts'

export class Shelves {
  /** The numbers of the entries, oldest first. */
  private readonly own: number[] = []
  private readonly others = new Map<string, number[]>()
  private othersCount = 0

  /** Returns the entry that must make room, if one must. */
  add(source: string, kind: string, entry: number): number | undefined {
    if (source === OWN_TEAM) return this.own.push(entry) > limits.audit.entries ? this.own.shift() : undefined
    const name = `${source} ${kind}`
    const shelf = this.others.get(name) ?? []
    this.others.set(name, shelf)
    shelf.push(entry)
    if (++this.othersCount <= limits.audit.entries) return undefined
    this.othersCount--
    const [fullest, entries] = [...this.others].reduce((most, each) => (each[1].length > most[1].length ? each : most))
    if (entries.length === 1) this.others.delete(fullest)
    return entries.shift()
  }
}
