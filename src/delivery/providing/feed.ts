/** One run's updates on their way to one caller: in order, within a window, and again from the last ack after a break. */
import { ANSWER, UPDATE } from '../../protocol/envelopes.ts'
import { failure, type Answer } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { QUESTION, weightOf, type Entry, type UpdateLog } from '../update-log.ts'
import type { Exchange } from './session.ts'

/** The sender of a task asks again. */
const UNREADABLE = failure('STORE_FAILED', 'unknown', "The provider cannot read the task's updates. Check its disk.")

export class Feed {
  /** The weight of what the caller has yet to ack. */
  backlog = 0
  /** Hears when the backlog has shrunk. */
  onRoom: (() => void) | undefined
  private readonly exchange: Exchange
  private readonly run: number
  private unacked: Entry[] = []
  /** The index of the first of `unacked`, how many of them have been sent, and what those weigh. */
  private base = 0
  private sent = 0
  private sentWeight = 0
  private log: UpdateLog | undefined
  private isReading = false
  private answer: Answer | undefined
  private isAnswerSent = false
  private isStopped = false

  constructor(exchange: Exchange, run: number) {
    this.exchange = exchange
    this.run = run
  }

  get isSent(): boolean {
    return this.isAnswerSent
  }

  /** For a call, whose updates live here alone. */
  push(entry: Entry, index: number): void {
    if (this.isStopped) return
    if (this.unacked.length === 0) this.base = index
    this.unacked.push(entry)
    this.backlog += weightOf(entry[1])
    this.pump()
  }

  /** For a task, whose updates are read from its log as the window allows. Call again when the log grows. */
  follow(log: UpdateLog): void {
    this.log = log
    this.pump()
  }

  endWith(answer: Answer): void {
    this.answer = answer
    this.pump()
  }

  /** A sender that has restarted acks ahead of what was sent, and so skips what it has stored. */
  onRead(run: number, count: number): void {
    const end = this.log?.count ?? this.base + this.unacked.length
    if (run !== this.run || count <= this.base || count > end) return
    for (const [position, [, body]] of this.unacked.splice(0, count - this.base).entries()) {
      this.backlog -= weightOf(body)
      if (position < this.sent) this.sentWeight -= weightOf(body)
    }
    this.sent = Math.max(0, this.sent - (count - this.base))
    this.base = count
    this.pump()
    this.onRoom?.()
  }

  rewind(): void {
    this.sent = this.sentWeight = 0
    this.isAnswerSent = false
    this.pump()
  }

  stop(): void {
    this.isStopped = true
    this.unacked = []
    this.backlog = 0
    this.onRoom?.()
  }

  private pump(): void {
    const { id, isCanceled, session } = this.exchange
    const { wire } = session
    if (!wire || this.isStopped || this.isAnswerSent) return
    // A caller that has canceled reads no more, and waits only for the answer that frees its slot.
    if (!isCanceled) {
      for (; this.sent < this.unacked.length && this.sentWeight < limits.updateWindowBytes; this.sent++) {
        const [kind, body] = this.unacked[this.sent]!
        this.sentWeight += weightOf(body)
        wire.send({
          kind: UPDATE,
          id,
          body,
          run: this.run,
          index: this.base + this.sent,
          isQuestion: kind === QUESTION
        })
      }
      if (this.sent < this.unacked.length) return
      if (this.log && this.base + this.sent < this.log.count) return void this.refill(this.log)
    }
    if (!this.answer) return
    this.isAnswerSent = true
    wire.send({ kind: ANSWER, id, body: this.answer, load: 0 })
  }

  private async refill(log: UpdateLog): Promise<void> {
    if (this.isReading || this.backlog >= limits.updateWindowBytes) return
    this.isReading = true
    const from = this.base + this.unacked.length
    const batch = await log.read(from).catch(() => undefined)
    this.isReading = false
    if (!batch)
      return this.exchange.session.wire?.send({ kind: ANSWER, id: this.exchange.id, body: UNREADABLE, load: 0 })
    if (from === this.base + this.unacked.length) {
      // A power cut can take the unsynced end of a log. The outcome must still get through.
      if (batch.entries.length === 0 || batch.next - batch.entries.length !== from) this.log = undefined
      else {
        for (const entry of batch.entries) {
          this.unacked.push(entry)
          this.backlog += weightOf(entry[1])
        }
      }
    }
    this.pump()
  }
}
