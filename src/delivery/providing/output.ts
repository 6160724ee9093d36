/** What one run of a handler says before its result: progress and questions. */
import type { NodeContext } from '../../protocol/context.ts'
import { ANSWERS_QUESTIONS, type Reply } from '../../protocol/envelopes.ts'
import { libraryError, messageOf, type ReachError } from '../../protocol/errors.ts'
import { failure, toError, type Failure } from '../../protocol/failure.ts'
import { defaults, inMiB, limits } from '../../protocol/limits.ts'
import { decodeValue, encodeValue, UncarriableValue } from '../../protocol/values.ts'
import type { Retained } from '../retained.ts'
import { PROGRESS, QUESTION, UpdateLog, weightOf, type Entry } from '../update-log.ts'
import type { Feed } from './feed.ts'
import type { Job } from './job.ts'
import { logName } from './key-records.ts'
import type { Exchange } from './session.ts'

const READY = Promise.resolve()
const BATCH_WEIGHT = limits.updateWindowBytes / 4
/** How far a caller that has lost its link may fall behind another that has repeated its key. */
const MOST_BEHIND = limits.unreadUpdateBytes / 4
/** A handler that awaits nothing but `progress` must still let cancellation, timers and other work through. */
const YIELD_EVERY = { ms: 10, updates: 16_384 }
const LEFT_BEHIND = failure(
  'UNREACHABLE',
  'unknown',
  'The work went on for another caller of its key, and this one has missed updates. Repeat the key for the result.',
  { final: true }
)

interface Question extends Waiter<any> {
  entry: Entry
  /** Its index in the log, or else in each feed, since a caller that joins late counts from where it joins. */
  places: Map<UpdateLog | Feed, number>
}

interface Waiter<T> {
  promise: Promise<T>
  resolve: (value: T) => void
  reject: (error: unknown) => void
}

/** Its rejection is never "unhandled": a handler need not await each update. */
function waiter<T>(): Waiter<T> {
  const made = {} as Waiter<T>
  made.promise = new Promise<T>((resolve, reject) => Object.assign(made, { resolve, reject }))
  made.promise.catch(() => {})
  return made
}

function rejected<T>(error: unknown): Promise<T> {
  const { promise, reject } = waiter<T>()
  reject(error)
  return promise
}

export class Output {
  readonly run: number
  /** A task's updates go to disk, so that its handler never waits for a sender that is away. */
  readonly log: UpdateLog | undefined
  private readonly job: Job
  private readonly node: NodeContext
  private readonly retained: Retained
  private readonly questions = new Set<Question>()
  private logged = 0
  private feedsMade = 0
  private yieldedAt: number
  private sinceYield = 0
  private unwritten: Entry[] = []
  private unwrittenWeight = 0
  private writing = READY
  private room: Waiter<void> | undefined
  /** An update was lost, so the run must not pass for a success. */
  private fault: Failure | undefined
  private isClosed = false

  constructor(job: Job, node: NodeContext, retained: Retained) {
    this.job = job
    this.node = node
    this.retained = retained
    this.yieldedAt = node.clock.now()
    this.run = Buffer.from(node.random.bytes(6)).readUIntBE(0, 6)
    if (job.isTask) this.log = new UpdateLog(retained, logName(job.keyRecord!, this.run), this.run)
  }

  progress(value: unknown): Promise<void> {
    if (this.job.abortReason) return rejected(this.job.abortReason)
    if (this.isClosed) return this.yieldIfDue()
    this.add([PROGRESS, this.encode(value, 'update')])
    const backlog = this.backlog()
    if (backlog < limits.updateWindowBytes) return this.yieldIfDue()
    if (backlog < limits.unreadUpdateBytes) return (this.room ??= waiter()).promise
    const advice = 'Await `ctx.progress`, so that a slow reader slows the work.'
    this.giveUp(
      'BUSY',
      `The handler is over the limit of ${inMiB(limits.unreadUpdateBytes)} of unread updates. ${advice}`
    )
    return rejected(this.job.abortReason)
  }

  ask<Answer>(question: unknown): Promise<Answer> {
    const { abortReason, request, traceId, waiters } = this.job
    if (abortReason) return rejected(abortReason)
    const noAnswer = (why: string) => rejected<Answer>(libraryError('NO_ANSWER', why, { traceId }))
    if (this.isClosed) return noAnswer('The work has ended, so nobody is there to answer.')
    // The first caller counts even if it has gone, as it may repeat its key.
    if (![request, ...waiters].some(({ flags }) => flags & ANSWERS_QUESTIONS)) {
      return noAnswer('The handler asked a question, and its caller gave no `onAsk` to answer it.')
    }
    if (this.questions.size >= limits.openQuestions)
      return noAnswer(`At most ${limits.openQuestions} questions may be open at once.`)
    const entry: Entry = [QUESTION, this.encode(question, 'question')]
    const asked: Question = { ...waiter(), entry, places: new Map() }
    this.questions.add(asked)
    this.add(entry, asked)
    return asked.promise
  }

  /** A repeat of the key has joined. It gets a task's updates from the first, and a call's open questions. */
  welcome(exchange: Exchange): void {
    if (this.log) return exchange.session.feedOf(exchange, this.run)?.follow(this.log)
    for (const question of this.questions) this.push(exchange, question.entry, question)
    this.checkRoom()
  }

  onReply({ feed }: Exchange, { run, index, body }: Reply): void {
    const source = this.log ?? feed
    const asked = source?.run === run && [...this.questions].find(({ places }) => places.get(source) === index)
    if (!asked) return
    this.questions.delete(asked)
    try {
      if (body instanceof Uint8Array) asked.resolve(decodeValue(body))
      else asked.reject(toError(body, this.job.traceId))
    } catch (error) {
      asked.reject(libraryError('NO_ANSWER', `The answer could not be decoded: ${messageOf(error)}.`))
    }
  }

  abort(reason: ReachError): void {
    for (const pending of [this.room, ...this.questions]) pending?.reject(reason)
    this.room = undefined
    this.questions.clear()
  }

  /** The handler has ended. Returns the failure that must replace its answer, if there is one. */
  close(): Failure | undefined {
    this.isClosed = true
    return this.fault
  }

  /** Resolves once a task's updates are all in its log. It may be called again after a failure. */
  flush(): Promise<void> {
    const written = this.writing.then(() => this.writeAll())
    this.writing = written.catch(() => {})
    return written
  }

  private encode(value: unknown, root: string): Uint8Array {
    try {
      return encodeValue(value)
    } catch (error) {
      if (!(error instanceof UncarriableValue)) throw error
      throw libraryError(error.tooLarge ? 'TOO_LARGE' : 'INVALID_OUTPUT', `${error.describe(root)}.`, {
        traceId: this.job.traceId
      })
    }
  }

  private add(entry: Entry, question?: Question): void {
    if (!this.log) {
      for (const exchange of this.job.waiters) this.push(exchange, entry, question)
      return
    }
    question?.places.set(this.log, this.logged)
    this.logged++
    this.unwritten.push(entry)
    this.unwrittenWeight += weightOf(entry[1])
    if (this.unwritten.length === 1) this.node.clock.soon(() => this.writeInBackground())
  }

  private push(exchange: Exchange, entry: Entry, question?: Question): void {
    const { session } = exchange
    // Each feed has a numbering of its own, and so a name of its own.
    const feed = session.feedOf(exchange, exchange.feed?.run ?? this.run + this.feedsMade++)
    if (!feed) return
    feed.onRoom = this.checkRoom
    const index = feed.push(entry)
    question?.places.set(feed, index)
    if (feed.backlog > MOST_BEHIND && this.isPassedOver(exchange)) session.cutOff(exchange, LEFT_BEHIND)
  }

  /** A caller that may be dead must not hold up the work for one that is here. */
  private isPassedOver({ session }: Exchange): boolean {
    return !session.wire && this.job.waiters.some((other) => other.session.wire && !other.isCanceled)
  }

  private backlog(): number {
    if (this.log) return this.unwrittenWeight
    let most = 0
    for (const exchange of this.job.waiters) {
      if (exchange.feed && !this.isPassedOver(exchange)) most = Math.max(most, exchange.feed.backlog)
    }
    return most
  }

  private yieldIfDue(): Promise<void> {
    const { clock } = this.node
    const now = clock.now()
    const isMany = ++this.sinceYield >= YIELD_EVERY.updates
    if (!isMany && now - this.yieldedAt < YIELD_EVERY.ms) return READY
    this.sinceYield = 0
    this.yieldedAt = now
    // Virtual time moves only for a timer.
    return new Promise((resolve) => (isMany ? clock.after(1, resolve) : clock.soon(resolve)))
  }

  private readonly checkRoom = (): void => {
    if (!this.room || this.backlog() >= limits.updateWindowBytes) return
    this.room.resolve()
    this.room = undefined
  }

  private writeInBackground(): void {
    if (this.job.stage !== 'running') return
    this.flush().catch((error) =>
      this.giveUp('STORE_FAILED', `The task's updates cannot be stored: ${messageOf(error)}. Check the disk.`)
    )
  }

  private async writeAll(): Promise<void> {
    const { log, job } = this
    while (log && this.unwritten.length > 0) {
      let taken = 0
      let weight = 0
      while (taken < this.unwritten.length && weight < BATCH_WEIGHT) weight += weightOf(this.unwritten[taken++]![1])
      await log.append(this.unwritten.slice(0, taken), job.request.timeLeftMs + defaults.uncollectedMs)
      this.unwritten.splice(0, taken)
      this.unwrittenWeight -= weight
      for (const exchange of job.waiters) exchange.session.feedOf(exchange, this.run)?.follow(log)
      this.checkRoom()
      const full = job.stage === 'running' && this.retained.refusalIfFull()
      if (full) this.giveUp(full.code, full.message)
    }
  }

  private giveUp(code: string, message: string): void {
    this.fault ??= failure(code, 'failed', message, { thrown: true, final: true })
    this.job.abort(libraryError(code, message, { outcome: 'failed', traceId: this.job.traceId }))
  }
}
