/** Keeps a task's updates and open questions on its sender's disk, where any number of readers can follow them. */
import { libraryError } from '../../protocol/errors.ts'
import type { Answer } from '../../protocol/failure.ts'
import { defaults, limits } from '../../protocol/limits.ts'
import { answerWith, type Batch, type Sink, type UpdateReader } from '../calling/update-reader.ts'
import type { Receipt, Retained } from '../retained.ts'
import { QUESTION, UpdateLog } from '../update-log.ts'
import type { StoredTask, Ties } from './stored-task.ts'
import { readingSchema, type Reading } from './task-record.ts'

export interface UpdatesHost {
  retained: Retained
  tiesOf(id: string): Ties | undefined
  announce(id: string): void
  /** Tries again each second until the write succeeds, or `isOver`. */
  persist(write: () => Promise<unknown>, isOver: () => boolean): Promise<void>
}

const keyOf = (id: string) => `reading/${id}`

export class TaskUpdates implements Sink {
  reading: Reading | undefined
  private readonly host: UpdatesHost
  private readonly task: StoredTask
  private readonly log: UpdateLog
  private receipt: Receipt | undefined
  private writing: Promise<unknown> = Promise.resolve()

  constructor(host: UpdatesHost, task: StoredTask) {
    this.host = host
    this.task = task
    this.log = new UpdateLog(host.retained, task.id)
  }

  get openQuestion(): Reading['questions'][number] | undefined {
    return this.reading?.questions.find(({ reply }) => !reply)
  }

  async load(): Promise<void> {
    const stored = await this.host.retained.get(keyOf(this.task.id), readingSchema)
    this.reading = stored?.value
    this.receipt = stored?.receipt
    this.log.count = stored?.value.logged ?? 0
  }

  async take({ entries, run, count, attempt }: Batch, reader: UpdateReader): Promise<void> {
    const asked = entries.flatMap(([kind, body], at) =>
      kind === QUESTION ? [{ index: count - entries.length + at, body }] : []
    )
    const write = () =>
      this.inTurn(async () => {
        // A full store is a slow reader: the provider keeps the rest until there is room.
        if (this.host.retained.refusalIfFull()) throw new Error('the store is full')
        const earlier = this.reading?.run === run ? this.reading.questions : []
        const answered = earlier.filter(({ reply }) => reply).slice(-limits.openQuestions)
        const questions = [...answered, ...earlier.filter(({ reply }) => !reply), ...asked]
        const reading = { run, count, attempt, logged: this.log.count + entries.length, questions }
        // Both in one turn, and so in one batch.
        await Promise.all([this.log.append(entries, this.keepMs()), this.save(reading, false)])
      })
    await this.host.persist(write, () => reader.isStopped)
    this.host.announce(this.task.id)
    const onAsk = this.host.tiesOf(this.task.id)?.onAsk
    if (!onAsk) return
    for (const { index, body } of asked) {
      void answerWith(onAsk, body).then((answer) =>
        this.host.persist(
          () => this.answer(answer, { run, index }),
          () => reader.isStopped || this.reading?.run !== run
        )
      )
    }
  }

  /** Synced before it is sent, so that the question is never put twice. Without `which`, answers the oldest. */
  answer(reply: Answer, which?: { run: number; index: number }): Promise<void> {
    return this.inTurn(async () => {
      const { reading } = this
      const question = reading?.questions.find(
        (asked) => !asked.reply && (!which || (which.run === reading.run && which.index === asked.index))
      )
      if (!reading || !question) {
        if (which) return
        throw noQuestion(this.task.id)
      }
      await this.save(
        { ...reading, questions: reading.questions.map((other) => (other === question ? { ...other, reply } : other)) },
        true
      )
      this.task.call?.reply(reading.run, question.index, reply)
      this.host.announce(this.task.id)
    })
  }

  async clear(): Promise<void> {
    if (this.receipt)
      await Promise.all([
        this.log.clear(),
        this.host.retained.delete(keyOf(this.task.id), this.receipt, { sync: false })
      ])
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.writing.then(work)
    this.writing = done.catch(() => {})
    return done
  }

  private async save(reading: Reading, sync: boolean): Promise<void> {
    const size = reading.questions.reduce(
      (sum, { body, reply }) => sum + body.length + (reply instanceof Uint8Array ? reply.length : 0),
      0
    )
    this.receipt = await this.host.retained.put(keyOf(this.task.id), reading, {
      size,
      keepMs: this.keepMs(),
      sync,
      replacing: this.receipt
    })
    this.reading = reading
  }

  private keepMs(): number {
    const timeLeftMs = (this.task.record.work?.deadline ?? 0) - this.host.retained.ageMs()
    return Math.max(0, timeLeftMs) + defaults.resultRetentionMs
  }
}

export function noQuestion(id: string): Error {
  return libraryError('NO_QUESTION', `The task ${id} has no open question. Its status shows one while it does.`)
}
