import type { CallOptions, Context } from '../../api.ts'
import { digestOf } from '../../protocol/codec.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Parent } from '../calling/call-options.ts'
import type { Job } from './job.ts'

export type NestedCall = (
  capability: string,
  input: unknown,
  options: CallOptions | undefined,
  parent: Parent
) => Promise<any>

/** Getters, so that a handler pays only for what it reads. */
export class HandlerContext implements Context {
  readonly #job: Job
  readonly #nestedCall: NestedCall
  /** How often this run has made each nested call, so that two alike stay two. */
  #made: Map<string, number> | undefined

  constructor(job: Job, nestedCall: NestedCall) {
    this.#job = job
    this.#nestedCall = nestedCall
  }

  get id(): string {
    return this.#job.callId
  }

  get traceId(): string {
    return this.#job.traceId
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
    return (capability, input, options) => this.#nestedCall(capability, input, options, this.#asParent())
  }

  #asParent(): Parent {
    const job = this.#job
    return {
      traceId: job.traceId,
      deadline: job.deadline,
      signal: job.signal,
      lineageOf: job.definition?.offer.idempotent ? (nested) => this.#lineageOf(nested) : undefined,
      onFailure: () => (job.hasSpentRetries = true)
    }
  }

  #lineageOf(nested: string): string {
    const job = this.#job
    const count = ((this.#made ??= new Map()).get(nested) ?? 0) + 1
    this.#made.set(nested, count)
    return digestOf([job.request.lineage ?? job.keyRecord ?? job.callId, nested, count].join('\n'))
  }
}
