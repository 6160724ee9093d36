/** Tasks that are not due yet wait on disk, in the order in which they will be. One timer serves them all. */
import type { Chores } from '../../protocol/chores.ts'
import { SECOND } from '../../protocol/limits.ts'
import type { Timer } from '../../protocol/ports.ts'
import type { Retained } from '../retained.ts'
import { DELAYED, idIn } from './lanes.ts'

const BATCH = 128

export interface Due {
  id: string
  queued: string
}

export class Delays {
  private readonly chores: Chores
  private readonly retained: Retained
  private readonly onDue: (due: Due[]) => Promise<void>
  private alarm: { at: number; timer: Timer } | undefined
  /** Reads resume here, past the tombstones of the entries that have gone. */
  private cursor = ''
  private work: Promise<void> = Promise.resolve()

  constructor(chores: Chores, retained: Retained, onDue: Delays['onDue']) {
    this.chores = chores
    this.retained = retained
    this.onDue = onDue
  }

  keyFor(dueAt: number): string {
    return `${DELAYED}${nameOf(dueAt)}/${this.retained.nextTicket()}`
  }

  /** Call once the entry is on disk. */
  expect(dueAt: number): void {
    this.work = this.work.then(() => {
      // Its write may have taken longer than its delay.
      if (nameOf(dueAt) <= this.cursor) this.cursor = nameOf(dueAt)
      this.setAlarm(Math.ceil(dueAt))
    })
  }

  check(): void {
    this.work = this.work.then(() => this.moveDue()).catch(() => this.setAlarm(this.retained.ageMs() + SECOND))
  }

  private setAlarm(at: number): void {
    if (this.alarm && this.alarm.at <= at) return
    this.alarm?.timer.cancel()
    const timer = this.chores.after(at - this.retained.ageMs(), () => {
      this.alarm = undefined
      this.check()
    })
    this.alarm = { at, timer }
  }

  private async moveDue(): Promise<void> {
    while (!this.chores.stopped) {
      const entries = await this.retained.entries(DELAYED, this.cursor, BATCH)
      const now = this.retained.ageMs()
      const due = entries.filter(([name]) => Number.parseInt(name, 10) <= now)
      await this.onDue(due.map(([name, entry]) => ({ id: idIn(entry), queued: DELAYED + name })))
      this.cursor = due.at(-1)?.[0] ?? this.cursor
      const next = entries[due.length]
      if (next) return this.setAlarm(Number.parseInt(next[0], 10))
      if (entries.length < BATCH) return
    }
  }
}

const nameOf = (dueAt: number) => String(Math.ceil(dueAt)).padStart(15, '0')
