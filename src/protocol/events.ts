import type { Outcome, ReachError } from './errors.ts'
import type { Bar, Refusal } from './ports.ts'
import type { Principal } from './principal.ts'

interface AboutCall {
  /** The same at the caller and at every provider that the call reaches. */
  call: string
  traceId: string
  capability: string
}

/** `ok`, or the error's code and outcome. */
export type Ending = { ok: true } | { ok: false; code: string; outcome: Outcome }

type CallerEvent = AboutCall &
  (
    | { type: 'call.started'; oneWay: boolean; key?: string; task?: string }
    | { type: 'call.sent'; peer: string; attempt: number }
    | { type: 'call.accepted'; peer: string; queued: boolean }
    | { type: 'call.retried'; peer: string; code: string; delayMs: number }
    /** An answer that came after the call had ended. */
    | { type: 'call.late'; peer: string }
    | ({ type: 'call.ended'; peer?: string; attempts: number } & Ending)
  )

type ProviderEvent = AboutCall & { caller: Principal } & (
    | { type: 'job.queued' }
    | { type: 'job.refused'; code: string }
    /** Answered from an earlier run, with no new one. */
    | { type: 'job.duplicate' }
    | { type: 'job.started'; attempt: number; idempotent: boolean; key?: string }
    /** An error that is no `ReachError`, and so likely a bug. `stack` has its frames, without its message. */
    | { type: 'job.threw'; stack: string[] }
    | ({ type: 'job.ended' } & Ending)
  )

type TaskEvent = { task: string; traceId: string; capability: string } & (
  | { type: 'task.stored' | 'task.replayed' | 'task.discarded' }
  /** The outcome is on this node's disk. */
  | ({ type: 'task.ended'; state: 'done' | 'dead' | 'canceled' } & Ending)
)

/** A publisher counts `full` (its queue) and `lost` (the subscriber). A subscriber counts `refused` and `failed`. */
export type DropReason = 'full' | 'lost' | 'refused' | 'failed'

export interface DropEvent {
  type: 'event.dropped'
  event: string
  group?: string
  reason: DropReason
  count: number
  /** What the schema or the handler said of the first of them. */
  message?: string
}

/** `partner` is this team's name for it. */
type PartnerEvent = { partner: string } & (
  | ({ type: 'partner.call'; caller: Principal } & AboutCall)
  /** `capability` and `protocol` are as the partner asked for them, so they may name nothing. */
  | { type: 'partner.refused'; caller: Principal; reason: PartnerRefusal; capability?: string; protocol?: string }
  /** An error whose message the partner was not given. */
  | { type: 'partner.withheld'; peer: string; code: string; message: string }
)

/** `former`: the partner has been removed, or has revoked the caller. `forged`: it passed on an unsound record. */
export type PartnerRefusal = 'not-granted' | 'former' | 'limit' | 'protocol' | 'forged'

type NodeEvent =
  /** `lost`: it went with no goodbye. */
  | { type: 'peer.listed' | 'peer.unlisted'; peer: string; agent: string; lost?: true }
  | { type: 'link.up' | 'link.silent' | 'link.down'; peer: string }
  | { type: 'breaker.opened' | 'breaker.closed'; peer: string; agent: string; capability: string }
  /** A peer sent bytes that could not be read. */
  | { type: 'peer.garbled'; peer: string }
  /** For some seconds it has reached no member of its team, though it knows of some. */
  | { type: 'node.cut-off'; reason: string }
  | { type: 'node.rejoined' }
  /** Something that a person must mend. */
  | { type: 'problem'; error: ReachError }

type TrustEvent =
  /** A record signed by the key of this team, or of a partner, has come into force here. `name` is what it is about. */
  | { type: 'team.changed'; team: string; kind: string; name: string; version: number; removed: boolean }
  /** `principal` is missing unless the peer has proved who it is. */
  | { type: 'peer.refused'; peer: string; reason: Refusal; principal?: Principal }
  /** A node that was in the catalog has been shut out. */
  | { type: 'peer.barred'; peer: string; reason: Bar; principal: Principal }
  /** This node has taken a new invite. Both are named by their ids. */
  | { type: 'invite.renewed'; invite: string; previous: string }
  /** A manifest or a team record. `peer` passed it on, and need not be its author. */
  | { type: 'record.refused'; peer: string; reason: 'forged' | 'retired' | 'full' }

/** Events never hold inputs or results. */
export type ReachEvent = CallerEvent | ProviderEvent | TaskEvent | DropEvent | NodeEvent | TrustEvent | PartnerEvent

type Listener = (event: ReachEvent) => void

export class EventStream {
  private listeners: Array<{ hear: Listener; hearsWork: boolean }> = []
  private readonly onListenerError: (error: unknown) => void

  /** Use as `events.emit?.({ … })`, so that with no listener no event is built. */
  emit: Listener | undefined
  /** The same, for the events that each call, job or task has. */
  emitWork: Listener | undefined
  /** Problems are rare, and must be heard even where nobody listens to events. */
  onProblem: ((error: ReachError) => void) | undefined

  constructor(onListenerError: (error: unknown) => void) {
    this.onListenerError = onListenerError
  }

  /** Without `hearsWork`, a listener costs the calls nothing. */
  subscribe(listener: Listener, { hearsWork = true } = {}): () => void {
    // A wrapper of its own, so that one function can subscribe twice.
    const guarded = (event: ReachEvent) => {
      try {
        listener(event)
      } catch (error) {
        this.onListenerError(error)
      }
    }
    this.setListeners([...this.listeners, { hear: guarded, hearsWork }])
    return () => this.setListeners(this.listeners.filter(({ hear }) => hear !== guarded))
  }

  problem(error: ReachError): void {
    this.onProblem?.(error)
    this.emit?.({ type: 'problem', error })
  }

  private setListeners(listeners: EventStream['listeners']): void {
    this.listeners = listeners
    const toEach = (some: typeof listeners): Listener | undefined =>
      some.length === 0 ? undefined : (event) => some.forEach(({ hear }) => hear(event))
    this.emit = toEach(listeners)
    this.emitWork = toEach(listeners.filter(({ hearsWork }) => hearsWork))
  }
}
