/** One run's updates on their way to one caller: in order, within a window, and again from the last ack after a break. */
import { REPLY, UPDATE, type AnswerFrame } from '../../protocol/envelopes.ts'
import { failure, refusal } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { QUESTION, weightOf, WITHHELD, type Entry, type UpdateLog } from '../update-log.ts'
import type { Exchange } from './session.ts'

/** The sender of a task asks again. */
const UNREADABLE = failure('STORE_FAILED', 'unknown', "The provider cannot read the task's updates. Check its disk.")

const UNASKED = refusal('NO_ANSWER', "The team's policy withholds this question from the caller. Ask with an object.")

export class Feed {
  /** The weight of what the caller has yet to ack. */
  backlog = 0
  /** Hears when the backlog has shrunk. */
  onRoom: (() => void) | undefined
  readonly run: number
  private readonly exchange: Exchange
  private unacked: Entry[] = []
  /** The index of the first of `unacked`, how many of them have been sent, and what those weigh. */
  private base = 0
  private sent = 0
  private sentWeight = 0
  private log: UpdateLog | undefined
  private isReading = false
  private answer: AnswerFrame | undefined
  private isAnswerSent = false
  private isStopped = false

  constructor(exchange: Exchange, run: number) {
    this.exchange = exchange
    this.run = run
  }

  get isSent(): boolean {
    return this.isAnswerSent
  }

  /** For a call, whose updates live here alone. Returns the update's index. */
  push(entry: Entry): number {
    this.hold(entry)
    this.pump()
    return this.base + this.unacked.length - 1
  }

  /** For a task, whose updates are read from its log as the window allows. Call again when the log grows. */
  follow(log: UpdateLog): void {
    this.log = log
    this.pump()
  }

  endWith(answer: AnswerFrame): void {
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

  private hold(given: Entry): void {
    const [kind, whole] = given
    const body = this.exchange.session.screenUpdate(this.exchange, whole)
    const entry: Entry = body === whole ? given : body ? [kind, body] : WITHHELD
    if (!body && kind === QUESTION) this.declineQuestion(this.base + this.unacked.length)
    this.unacked.push(entry)
    this.backlog += weightOf(entry[1])
  }

  /** Not at once: the question has yet to be given its index. */
  private declineQuestion(index: number): void {
    const { exchange, run } = this
    const reply = { kind: REPLY, id: exchange.id, run, index, body: UNASKED } as const
    void Promise.resolve().then(() => exchange.job?.output?.onReply(exchange, reply))
  }

  private readonly pump = (): void => {
    const { id, session } = this.exchange
    const { wire } = session
    if (!wire || this.isStopped || this.isAnswerSent) return
    for (; this.sent < this.unacked.length; this.sent++) {
      if (this.sentWeight >= limits.updateWindowBytes) return
      // The windows of many streams together could bury the link's other frames.
      if (wire.isCongested) return wire.whenDrained(this.pump)
      const [kind, body] = this.unacked[this.sent]!
      this.sentWeight += weightOf(body)
      wire.send({ kind: UPDATE, id, body, run: this.run, index: this.base + this.sent, isQuestion: kind === QUESTION })
    }
    if (this.log && this.base + this.sent < this.log.count) return void this.refill(this.log)
    if (!this.answer) return
    this.isAnswerSent = true
    wire.send(this.answer)
  }

  private async refill(log: UpdateLog): Promise<void> {
    if (this.isReading || this.backlog >= limits.updateWindowBytes) return
    this.isReading = true
    const from = this.base + this.unacked.length
    const batch = await log.read(from).catch(() => undefined)
    this.isReading = false
    if (this.isStopped) return
    if (!batch) return this.exchange.session.cutOff(this.exchange, UNREADABLE)
    if (from === this.base + this.unacked.length) {
      // Part of the log has expired or is damaged. The outcome must still get through.
      if (batch.entries.length === 0 || batch.next - batch.entries.length !== from) this.log = undefined
      else for (const entry of batch.entries) this.hold(entry)
    }
    this.pump()
  }
}
