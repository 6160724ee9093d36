import { callId, ONE_WAY, type Request } from '../../protocol/envelopes.ts'
import type { ReachError } from '../../protocol/errors.ts'
import type { Timer } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Place } from '../fifo.ts'
import type { Receipt } from '../retained.ts'
import type { Capability, Definition } from './capabilities.ts'
import type { Exchange } from './session.ts'

/** One request on its way through admission, the queue and a handler. Requests that repeat its key wait on it too. */
export class Job {
  readonly request: Request
  readonly caller: Principal
  /** `starting` and `ending` are the syncs on either side of keyed work. */
  stage: 'admitting' | 'queued' | 'starting' | 'running' | 'ending' | 'ended' = 'admitting'
  waiters: Exchange[]
  deadline: number
  capability: Capability | undefined
  definition: Definition | undefined
  input: unknown
  /** Set once this job owns its key. */
  keyRecord: string | undefined
  receipt: Receipt | undefined
  place: Place<Job> | undefined
  timer: Timer | undefined
  abortReason: ReachError | undefined
  /** A nested call has failed for good, so running the handler again would only multiply its retries. */
  hasSpentRetries = false
  private readonly callerIncarnation: string
  private controller: AbortController | undefined

  constructor(request: Request, exchange: Exchange, deadline: number) {
    this.request = request
    this.caller = exchange.session.caller
    this.callerIncarnation = exchange.session.incarnation
    this.waiters = [exchange]
    this.deadline = deadline
  }

  get callId(): string {
    return callId(this.callerIncarnation, this.request.firstId ?? this.request.id)
  }

  get traceId(): string {
    return this.request.traceId ?? this.callId
  }

  get isOneWay(): boolean {
    return (this.request.flags & ONE_WAY) !== 0
  }

  get isUnstarted(): boolean {
    return this.stage === 'admitting' || this.stage === 'queued'
  }

  /** Made on first use: most handlers never look, and a signal costs more than the rest of a call. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController()
      if (this.abortReason) this.controller.abort(this.abortReason)
    }
    return this.controller.signal
  }

  /** The fields that every event about this job has. */
  about() {
    return { call: this.callId, traceId: this.traceId, capability: this.request.capability, caller: this.caller }
  }

  abort(reason: ReachError): void {
    this.abortReason ??= reason
    this.controller?.abort(reason)
  }
}
