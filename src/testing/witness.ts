/** Records the calls and the runs of one process. Events hold no payloads, so values are fingerprinted on the way by. */
import type { CallOptions, CapabilityOptions, Context, Handler, Intent, ReachNode } from '../api.ts'
import type { ReachError } from '../protocol/errors.ts'
import type { ReachEvent } from '../protocol/events.ts'
import { fromThrown } from '../protocol/failure.ts'
import { defaults, limits } from '../protocol/limits.ts'
import { isIntent } from '../routing/search/intents.ts'
import { FanOutWitness } from './fan-out-witness.ts'
import { fingerprint } from './fingerprint.ts'
import type { Gate } from './gated-tasks.ts'
import type { CallRecord, RunRecord } from './history.ts'
import type { Recorder } from './recorder.ts'
import { watchAnswers, watchOutput, watchReader } from './stream-witness.ts'
import { TaskWitness } from './task-witness.ts'
import { asSeenBy } from './teams.ts'

/** A provider lets work run a little past its caller's deadline. */
const NESTED_SLACK_MS = 100

export interface Who {
  node: string
  agent: string
}

export interface Request<Options = CallOptions> {
  capability: string
  input: unknown
  options: Options | undefined
  /** The index of the run that makes it. */
  parent?: number
}

export class Witness {
  readonly tasks: TaskWitness
  readonly fanOuts: FanOutWitness
  resolveIntent!: ReachNode['resolveIntent']
  private readonly recorder: Recorder
  private readonly who: Who
  private readonly open = new Set<{ record: CallRecord | undefined }>()
  private isDead = false
  /** A node announces a call before `call` returns, and a run just before its handler: so each finds its record. */
  private beginning: CallRecord | undefined
  private starting: { idempotent: boolean; key?: string } = { idempotent: false }

  constructor(recorder: Recorder, who: Who, gate: Gate) {
    this.tasks = new TaskWitness(recorder, who, gate)
    this.fanOuts = new FanOutWitness(recorder, who, gate)
    this.recorder = recorder
    this.who = who
  }

  observe(event: ReachEvent): void {
    if (this.isDead) return
    const { history, settings, callsById, namesById, now: at } = this.recorder
    const { node } = this.who
    if (settings.events) history.events.push({ at, node, event })
    this.tasks.observe(event)
    this.fanOuts.observe(event)
    if (event.type === 'job.started') this.starting = event
    else if (event.type === 'problem') {
      history.problems.push({ at, node, code: event.error.code, message: event.error.message })
    } else if (event.type === 'call.sent') {
      callsById.get(event.call)?.sends.push({ at, to: namesById.get(event.peer) ?? event.peer, attempt: event.attempt })
    } else if (event.type === 'call.started' && this.beginning) {
      this.beginning.id = event.call
      callsById.set(event.call, this.beginning)
      this.beginning = undefined
    }
  }

  /** The history is kept by name, so an intent is resolved before its work is recorded. */
  named<T>(target: string | Intent, options: CallOptions | undefined, begin: (name: string) => Promise<T>): Promise<T> {
    return isIntent(target) ? this.resolveIntent(target.intent, options).then(begin) : begin(target)
  }

  notify(request: Request, send: () => void): void {
    this.begin(request, true)
    try {
      send()
    } finally {
      this.beginning = undefined
    }
  }

  /** What it returns never settles once the process is dead. */
  call<Result>(request: Request, send: ReachNode['call']): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.isDead) return
      const call = { record: this.begin(request, false) }
      this.open.add(call)
      const [options, reading] = watchReader(this.recorder, watchAnswers(this.recorder, request.options))
      const sent = send(request.capability, request.input, options)
      if (reading) reading.of = call.record?.id
      this.beginning = undefined
      sent.then(
        (result) => this.end(call, undefined, result) && resolve(result),
        (error: ReachError) => this.end(call, error) && reject(error)
      )
    })
  }

  watch(capability: string, handler: Handler, declared: () => CapabilityOptions): Handler {
    return (input, ctx) => {
      const { history, settings, now: startedAt } = this.recorder
      const { idempotent, key } = this.starting
      const { id: call, traceId, attempt, caller, signal } = ctx
      const { node } = this.who
      const run: RunRecord = {
        call,
        node,
        caller: asSeenBy(this.who, caller.agent),
        capability,
        idempotent,
        key,
        attempt,
        startedAt
      }
      if (settings.calls && declared().input === undefined) run.input = fingerprint(input)
      const parent = settings.calls ? history.runs.push(run) - 1 : undefined
      history.totals.runs++
      const nested: Context['call'] = (target, input, options) =>
        this.named(target, options, (capability) => this.call({ capability, input, options, parent }, ctx.call))
      const succeed = (value: unknown) => {
        const result = settings.calls && declared().output === undefined ? fingerprint(value) : undefined
        if (!this.isDead) run.end = { at: this.recorder.now, ok: true, result }
        return value
      }
      const fail = (thrown: unknown): never => {
        if (!this.isDead) run.end = { at: this.recorder.now, ok: false, outcome: fromThrown(thrown, '').outcome }
        throw thrown
      }
      try {
        const result: any = handler(input, {
          id: call,
          traceId,
          attempt,
          caller,
          signal,
          call: nested,
          callAll: (capability, input, options) => this.fanOuts.callAll({ capability, input, options }, ctx.callAll),
          send: (target, input, options) =>
            this.named(target, options, (capability) =>
              this.tasks.send({ capability, input, options, parent }, ctx.send)
            ),
          ...watchOutput(this.recorder, run, ctx),
          get traceparent() {
            return ctx.traceparent
          },
          get parent() {
            return ctx.parent
          }
        })
        // A handler that needs no promise takes a shorter path through the node, and must still take it.
        return typeof result?.then === 'function' ? Promise.resolve(result).then(succeed, fail) : succeed(result)
      } catch (thrown) {
        return fail(thrown)
      }
    }
  }

  die(cause: ReachError): void {
    for (const call of this.open) this.end(call, cause)
    this.tasks.die()
    this.isDead = true
  }

  private begin(request: Request, oneWay: boolean): CallRecord | undefined {
    const { history, settings, longestTimeouts } = this.recorder
    history.totals.calls++
    if (!settings.calls) return undefined
    const { options } = request
    const capability = asSeenBy(this.who, request.capability)
    const timeoutMs = this.timeoutOf({ ...request, capability }) + (options?.delayMs ?? 0)
    longestTimeouts.set(capability, Math.max(timeoutMs, longestTimeouts.get(capability) ?? 0))
    this.beginning = {
      ...this.recorder.sending(this.who, request),
      oneWay,
      timeoutMs,
      maxAttempts: oneWay ? 1 : (options?.attempts ?? defaults.attempts),
      sends: []
    }
    history.calls.push(this.beginning)
    return this.beginning
  }

  private timeoutOf({ capability, options, parent }: Request): number {
    const { history, callsById, declaredTimeouts, longestTimeouts } = this.recorder
    const run = history.runs[parent ?? -1]
    if (!run) return options?.timeoutMs ?? Math.max(defaults.timeoutMs, declaredTimeouts.get(capability) ?? 0)
    // Any repeat of a key may have put off the deadline of the work under it.
    const outer = callsById.get(run.call)
    const inherited = outer && run.key ? longestTimeouts.get(run.capability) : outer?.timeoutMs
    // A task's deadline moves with its sender's downtime, and a branch of `callAll` has no record.
    return Math.min(options?.timeoutMs ?? Infinity, (inherited ?? limits.timeoutMs) + NESTED_SLACK_MS)
  }

  /** Returns whether the call was open. */
  private end(call: { record: CallRecord | undefined }, error: ReachError | undefined, result?: unknown): boolean {
    if (!this.open.delete(call)) return false
    const { history, now: at } = this.recorder
    history.totals[error ? 'failed' : 'ok']++
    if (!call.record) return true
    call.record.end = error
      ? { at, ok: false, code: error.code, outcome: error.outcome }
      : { at, ok: true, result: fingerprint(result) }
    return true
  }
}
