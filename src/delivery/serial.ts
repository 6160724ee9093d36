import { BusyMap } from '../protocol/busy-map.ts'

/** Runs the work given for one name one piece at a time, in the order given. */
export class Serial {
  private readonly last = new BusyMap<string, Promise<unknown>>()

  isBusy(name: string): boolean {
    return this.last.has(name)
  }

  /** With nothing before it, `work` begins before this returns. */
  run<T>(name: string, work: () => Promise<T>): Promise<T> {
    const result = this.last.get(name)?.then(work) ?? work()
    const leave = () => this.last.get(name) === turn && this.last.delete(name)
    const turn: Promise<unknown> = result.then(leave, leave)
    this.last.set(name, turn)
    return result
  }

  /** Waits for all that has been given so far. */
  async settled(): Promise<void> {
    await Promise.all(this.last.values())
  }
}
