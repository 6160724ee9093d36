import type { AgentOutcome, CallAllOptions, CallOptions, Context, Intent, SendOptions, Task } from '../../api.ts'
import type { Chores } from '../../protocol/chores.ts'
import { digestOf } from '../../protocol/codec.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Parent } from '../calling/call-options.ts'
import type { Job } from './job.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { Retained } from '../retained.ts'
import { cancelIfOrphaned, type IsWanted } from './orphans.ts'
import { Output } from './output.ts'
import { standInFor } from '../../observe/traces/span.ts'

/** The calling side, as a handler reaches it. */
export interface Nesting {
  call(capability: string | Intent, input: unknown, options: CallOptions | undefined, parent: Parent): Promise<any>
  callAll(
    capability: string,
    input: unknown,
    options: CallAllOptions | undefined,
    parent: Parent
  ): Promise<AgentOutcome[]>
  send(capability: string | Intent, input: unknown, options: SendOptions | undefined, parent: Parent): Promise<Task>
  cancelChildren(keyRecord: string): Promise<void>
  isWanted: IsWanted
  tokenFor(parent: Parent, whenEnded: (action: () => void) => void): string
}

export interface HandlerHost {
  node: NodeContext
  retained: Retained
  nesting: Nesting
  chores: Chores
}

/** Getters, so that a handler pays only for what it reads. */
export class HandlerContext implements Context {
  readonly #job: Job
  readonly #host: HandlerHost
  /** How often this run has made each nested call, so that two alike stay two. */
  #made: Map<string, number> | undefined
  #hasAsked = false

  constructor(job: Job, host: HandlerHost) {
    this.#job = job
    this.#host = host
  }

  get id(): string {
    return this.#job.callId
  }

  get traceId(): string {
    return this.#job.traceId
  }

  get traceparent(): string {
    const { request, span } = this.#job
    return `00-${span.traceId}-${span.twin?.handle ?? request.parentSpan ?? standInFor(span.traceId)}`
  }

  get attempt(): number {
    return this.#job.request.attempt
  }

  get caller(): Principal {
    return this.#job.caller
  }

  get signal(): AbortSignal {
    return this.#job.signal
  }

  get call(): Context['call'] {
    return (capability, input, options) => this.#host.nesting.call(capability, input, options, this.#asParent())
  }

  get callAll(): Context['callAll'] {
    return (capability, input, options) => this.#host.nesting.callAll(capability, input, options, this.#asParent())
  }

  get send(): Context['send'] {
    return (capability, input, options) => this.#host.nesting.send(capability, input, options, this.#asParent())
  }

  get progress(): Context['progress'] {
    return (update) => this.#output().progress(update)
  }

  get ask(): Context['ask'] {
    return (question) => {
      if (!this.#hasAsked) cancelIfOrphaned(this.#job, this.#host.chores, this.#host.nesting.isWanted)
      this.#hasAsked = true
      return this.#output().ask(question)
    }
  }

  get parent(): string {
    const job = this.#job
    return this.#host.nesting.tokenFor(this.#asParent(), (action) =>
      job.stage === 'ended' ? action() : job.whenEnded(action)
    )
  }

  #output(): Output {
    const job = this.#job
    if (!job.output) {
      job.output = new Output(job, this.#host.node, this.#host.retained)
      if (job.stage !== 'running') job.output.close()
    }
    return job.output
  }

  #asParent(): Parent {
    const job = this.#job
    const { id, agent } = this.#host.node.self.principal
    return {
      path: [...(job.request.path ?? []), [id, agent, job.request.capability, job.turn]],
      traceId: job.traceId,
      id: job.callId,
      isOfTask: job.span.isOfTask,
      parentSpan: job.span.twin?.handle,
      span: job.span,
      deadline: job.deadline,
      signal: job.signal,
      lineageOf: job.definition?.offer.idempotent ? (nested) => this.#lineageOf(nested) : undefined,
      keyRecord: job.isTask ? job.keyRecord : undefined,
      onFailure: () => (job.hasSpentRetries = true)
    }
  }

  #lineageOf(nested: string): string {
    const job = this.#job
    const count = ((this.#made ??= new Map()).get(nested) ?? 0) + 1
    this.#made.set(nested, count)
    // A partner chooses its own ids, and could otherwise pose as this team's work.
    return digestOf([job.caller.team, job.request.lineage ?? job.keyRecord ?? job.callId, nested, count].join('\n'))
  }
}
