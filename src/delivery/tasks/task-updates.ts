/** Keeps a task's updates and open questions on its sender's disk, where any number of readers can follow them. */
import type { Chores } from '../../protocol/chores.ts'
import { libraryError } from '../../protocol/errors.ts'
import type { Answer } from '../../protocol/failure.ts'
import { defaults, limits } from '../../protocol/limits.ts'
import { partnerIn } from '../../protocol/names.ts'
import { answerWith, type Batch, type Sink, type UpdateReader } from '../calling/update-reader.ts'
import type { Receipt, Retained } from '../retained.ts'
import { Serial } from '../serial.ts'
import { QUESTION, UpdateLog } from '../update-log.ts'
import { persist } from './persist.ts'
import type { StoredTask } from './stored-task.ts'
import { eventIdAt } from './task-desk.ts'
import { readingSchema, type Reading, type TaskRecord } from './task-record.ts'
import type { Ties } from './ties.ts'
import type { Watchers } from './watchers.ts'

export interface UpdatesHost {
  retained: Retained
  chores: Chores
  ties: Ties
  watchers: Watchers
}

interface OpenQuestion {
  id: string
  run: number
  index: number
  body: Uint8Array
}

export const logNameOf = (id: string, { edition }: TaskRecord) => (edition === undefined ? id : `${id}-${edition}`)

export class TaskUpdates implements Sink {
  reading: Reading | undefined
  private readonly host: UpdatesHost
  private readonly task: StoredTask
  private readonly log: UpdateLog
  private receipt: Receipt | undefined
  private readonly key: string
  private readonly writes = new Serial()
  /** The open questions that `onAsk` has been given. */
  private readonly put = new WeakSet<object>()
  private weightTaken = 0

  constructor(host: UpdatesHost, task: StoredTask) {
    this.host = host
    this.task = task
    const name = logNameOf(task.id, task.record)
    this.key = `reading/${name}`
    this.log = new UpdateLog(host.retained, name)
  }

  get isEmpty(): boolean {
    return !this.reading && !this.writes.isBusy(this.key)
  }

  /** Oldest first. A run's entries are the last in the log, which gives each question its place there. */
  get openQuestions(): OpenQuestion[] {
    if (!this.reading) return []
    const { run, count, logged, questions } = this.reading
    return questions
      .filter(({ reply }) => !reply)
      .map(({ index, body }) => ({
        id: eventIdAt(logged - count + index + 1, this.task.record.edition),
        run,
        index,
        body
      }))
  }

  async load(): Promise<void> {
    const stored = await this.host.retained.get(this.key, readingSchema)
    this.reading = stored?.value
    this.receipt = stored?.receipt
    this.log.count = stored?.value.logged ?? 0
  }

  async take({ entries, run, count, attempt, weight }: Batch, reader: UpdateReader): Promise<void> {
    const asked = entries.flatMap(([kind, body], at) =>
      kind === QUESTION ? [{ index: count - entries.length + at, body }] : []
    )
    const write = () =>
      this.inTurn(async () => {
        // A full store is a slow reader, but not from the first update: only finished tasks can give it room.
        if (this.weightTaken >= limits.updateWindowBytes && this.isStoreFull()) throw new Error('the store is full')
        const earlier = this.reading?.run === run ? this.reading.questions : []
        const answered = earlier.filter(({ reply }) => reply).slice(-limits.openQuestions)
        const questions = [...answered, ...earlier.filter(({ reply }) => !reply), ...asked]
        const reading = { run, count, attempt, logged: this.log.count + entries.length, questions }
        // Both in one turn, and so in one batch.
        await Promise.all([this.log.append(entries, this.keepMs()), this.save(reading, false)])
      })
    await persist(this.host.chores, write, { isOver: () => reader.isStopped })
    this.weightTaken += weight
    this.host.watchers.wake(this.task.id, undefined)
    if (asked.length > 0) this.putQuestions()
  }

  /** Gives the task's `onAsk`, if it has one, each open question that it has not had. */
  putQuestions(): void {
    const onAsk = this.host.ties.of(this.task.id)?.onAsk
    if (!onAsk || !this.reading) return
    const { run, questions } = this.reading
    const isOver = () => this.task.record.state !== 'waiting' || this.reading?.run !== run
    for (const question of questions.filter((asked) => !asked.reply && !this.put.has(asked))) {
      this.put.add(question)
      void answerWith(onAsk, question.body).then((answer) =>
        persist(
          this.host.chores,
          async () => isOver() || this.answer(answer, (open) => open.run === run && open.index === question.index)
        )
      )
    }
  }

  /** Synced before it is sent, so that the question is never put twice. Resolves with false if none that is open is meant. */
  answer(reply: Answer, isMeant: (open: OpenQuestion) => boolean): Promise<boolean> {
    return this.inTurn(async () => {
      const { reading } = this
      const question = this.openQuestions.find(isMeant)
      if (!reading || !question) return false
      await this.save(
        {
          ...reading,
          questions: reading.questions.map((other) => (other.index === question.index ? { ...other, reply } : other))
        },
        true
      )
      this.task.call?.reply(reading.run, question.index, reply)
      this.host.watchers.wake(this.task.id, undefined)
      return true
    })
  }

  async clear(): Promise<void> {
    if (this.receipt)
      await Promise.all([this.log.clear(), this.host.retained.delete(this.key, this.receipt, { sync: false })])
  }

  private isStoreFull(): boolean {
    const { retained } = this.host
    return partnerIn(this.task.record.capability) ? retained.isFullForPartners : retained.refusalIfFull() !== undefined
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.writes.run(this.key, work)
  }

  private async save(reading: Reading, sync: boolean): Promise<void> {
    const size = reading.questions.reduce(
      (sum, { body, reply }) => sum + body.length + (reply instanceof Uint8Array ? reply.length : 0),
      0
    )
    this.receipt = await this.host.retained.put(this.key, reading, {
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

export function noQuestion(id: string, question?: string): Error {
  const fault =
    question === undefined ? '. Its status shows one while it does' : ` ${question}. It may have been answered`
  return libraryError('NO_QUESTION', `The task ${id} has no open question${fault}.`)
}
