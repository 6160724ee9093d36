/** Work under one name runs one at a time. */
export class Turns {
  private readonly last = new Map<string, Promise<unknown>>()

  run<T>(name: string, work: () => Promise<T>): Promise<T> {
    const done = (this.last.get(name) ?? Promise.resolve()).then(work, work)
    const forget = () => this.last.get(name) === done && this.last.delete(name)
    this.last.set(name, done)
    done.then(forget, forget)
    return done
  }
}
