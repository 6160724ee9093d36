/** A call's updates as they arrive: once each, in order, and acked only when they have been taken. */
import { setWithin } from '../../protocol/collections.ts'
import { REPLY, type Update } from '../../protocol/envelopes.ts'
import { messageOf } from '../../protocol/errors.ts'
import { failure, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { decodeValue, encodeValue } from '../../protocol/values.ts'
import { isWithheld, PROGRESS, QUESTION, RESTART, weightOf, type Entry } from '../update-log.ts'
import type { CallSettings } from './call-options.ts'
import type { Leg } from './leg.ts'

const ACK_EVERY = limits.updateWindowBytes / 4
/** A window, the largest update on top of it, and as much again from an earlier run. */
const MOST_UNREAD = 4 * (limits.updateWindowBytes + limits.payloadBytes)
const RESTART_MARK: Entry = [RESTART, new Uint8Array()]

export interface ReaderHost {
  legs: Leg[]
  fail(failed: Failure): void
}

/** Where the reader has got to. `attempt` is the one in which that run spoke. */
export interface Position {
  run: number
  count: number
  attempt: number
}

export interface Batch extends Position {
  /** The last of them is the run's update number `count - 1`, unless it is a restart mark. */
  entries: Entry[]
  weight: number
}

export interface Sink {
  take(batch: Batch, reader: UpdateReader): Promise<void>
}

export class UpdateReader {
  isStopped = false
  private readonly host: ReaderHost
  private readonly sink: Sink
  private readonly batches: Batch[] = []
  private received: Position | undefined
  private taken: Position | undefined
  private unread = 0
  private unacked = 0
  private repeatingLeg: Leg | undefined
  /** The leg that gave the latest update. */
  private speaker: Leg | undefined
  private isDraining = false
  private readonly whenDrained: Array<() => void> = []
  /** The replies of this run. A break may have lost them, and a repeat is ignored. */
  private readonly replies = new Map<number, Answer>()

  constructor(host: ReaderHost, sink: Sink, from?: Position) {
    this.host = host
    this.sink = sink
    this.taken = from
    this.received = from && { ...from }
  }

  receive(leg: Leg, { run, index, body, isQuestion }: Update): void {
    if (this.isStopped) return
    if (this.received?.run !== run) this.beginRun(run, leg.attempt)
    const received = this.received!
    received.attempt = leg.attempt
    this.speaker = leg
    if (index < received.count) {
      // A task that is asked for again starts from its first update, and the whole window may be repeats.
      if (leg !== this.repeatingLeg) this.ack()
      this.repeatingLeg = leg
      return
    }
    if (index > received.count || this.unread > MOST_UNREAD) {
      return this.host.fail(
        failure('INVALID_OUTPUT', 'unknown', "The provider's updates are out of order, or over their window.")
      )
    }
    received.count++
    this.add([isQuestion ? QUESTION : PROGRESS, body], received)
  }

  /** The provider has the exchange, perhaps after a break. */
  onAccepted(leg: Leg): void {
    const run = this.received?.run ?? 0
    for (const [index, body] of this.replies) leg.link.tell({ kind: REPLY, id: leg.id, body, run, index })
  }

  reply(run: number, index: number, body: Answer): void {
    if (run !== this.received?.run) return
    setWithin(limits.openQuestions, this.replies, index, body)
    for (const { id, link } of this.host.legs) link.tell({ kind: REPLY, id, body, run, index })
  }

  /** Runs `action` once all that has arrived is taken. A result from a later, silent run also counts as a restart. */
  finish(leg: Leg, answer: Answer, action: () => void): void {
    const { received } = this
    if (answer instanceof Uint8Array) {
      // A provider restarts a task under the same attempt, but repeats the updates of a run before its result.
      const isSilent = leg.isTask ? this.speaker !== leg : received?.attempt !== leg.attempt
      if (received && isSilent) this.beginRun(0, leg.attempt)
      // The failure of another attempt no longer matters.
      this.whenDrained.length = 0
    } else if (answer.thrown && received?.attempt === leg.attempt) {
      // A handler that says "come back later" uses no attempt, so the next run may have the same number.
      received.attempt = 0
    }
    if (this.isDraining) this.whenDrained.push(action)
    else action()
  }

  /** Also for a link that has come back, since the break may have lost the last ack. */
  ack(): void {
    if (!this.taken || this.taken.run !== this.received?.run) return
    const { run, count } = this.taken
    this.unacked = 0
    // An ack to any other leg could make it skip the updates that show which run it has.
    const { speaker } = this
    if (speaker && this.host.legs.includes(speaker)) speaker.link.tell({ kind: 'read', id: speaker.id, run, count })
  }

  stop(): void {
    this.isStopped = true
    this.batches.length = 0
  }

  private beginRun(run: number, attempt: number): void {
    const isRestart = this.received !== undefined
    this.received = { run, count: 0, attempt }
    this.replies.clear()
    if (isRestart) this.add(RESTART_MARK, this.received)
  }

  private add(entry: Entry, position: Position): void {
    let batch = this.batches.at(-1)
    if (batch?.run !== position.run || batch.weight >= ACK_EVERY)
      this.batches.push((batch = { ...position, entries: [], weight: 0 }))
    batch.entries.push(entry)
    batch.count = position.count
    batch.weight += weightOf(entry[1])
    this.unread += weightOf(entry[1])
    if (!this.isDraining) void this.drain()
  }

  private async drain(): Promise<void> {
    this.isDraining = true
    // Lets the rest of this read join the batch.
    await Promise.resolve()
    for (let batch = this.batches.shift(); batch; batch = this.batches.shift()) {
      try {
        await this.sink.take(batch, this)
      } catch (error) {
        return this.host.fail(
          failure('CANCELED', 'unknown', `Reading an update threw, so the call was canceled: ${messageOf(error)}`)
        )
      }
      this.taken = { run: batch.run, count: batch.count, attempt: batch.attempt }
      this.unread -= batch.weight
      this.unacked += batch.weight
      if (this.unacked >= ACK_EVERY) this.ack()
    }
    this.isDraining = false
    for (const action of this.whenDrained.splice(0)) action()
  }
}

/** Never rejects: a failure to answer goes to the handler that asked. */
export async function answerWith(onAsk: CallSettings['onAsk'], question: Uint8Array): Promise<Answer> {
  try {
    return encodeValue(await onAsk!(decodeValue(question)))
  } catch (error) {
    return refusal('NO_ANSWER', `The caller could not answer: ${messageOf(error)}`)
  }
}

/** For a call, whose updates go straight to its options' callbacks. */
export function callbackSink({ onAsk, onProgress, onRestart }: CallSettings): Sink {
  return {
    async take({ entries, run, count }, reader) {
      let index = count - entries.length
      for (const [kind, body] of entries) {
        if (reader.isStopped) return
        const at = index++
        if (isWithheld(kind, body)) continue
        // A question may stay open for long, and must not hold up the updates behind it.
        if (kind === QUESTION && onAsk) void answerWith(onAsk, body).then((answer) => reader.reply(run, at, answer))
        const taking =
          kind === PROGRESS ? onProgress?.(decodeValue(body)) : kind === RESTART ? onRestart?.() : undefined
        if (typeof taking === 'object') await Promise.resolve(taking)
      }
    }
  }
}
