/** Work that waits its turn. It starts in the order given, and at once if there is room. */

export class Line {
  private readonly atOnce: number
  private readonly waiting: Array<() => void> = []
  private running = 0

  constructor(atOnce = 1) {
    this.atOnce = atOnce
  }

  get isEmpty(): boolean {
    return this.running === 0
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    if (this.running < this.atOnce) this.running++
    else await new Promise<void>((start) => this.waiting.push(start))
    try {
      return await work()
    } finally {
      const next = this.waiting.shift()
      if (next) next()
      else this.running--
    }
  }
}

/** A line for each name, kept only while it has work. */
export class Turns {
  private readonly atOnce: number
  private readonly lines = new Map<string, Line>()

  constructor(atOnce = 1) {
    this.atOnce = atOnce
  }

  run<T>(name: string, work: () => Promise<T>): Promise<T> {
    const line = this.lines.get(name) ?? new Line(this.atOnce)
    this.lines.set(name, line)
    return line.run(work).finally(() => this.lines.get(name)?.isEmpty && this.lines.delete(name))
  }
}
