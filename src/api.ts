/** The types of the public interface. */
import type { InputOf, ResultFor, Schema } from './delivery/providing/schema-types.ts'
import type { Backoff } from './protocol/chance.ts'
import type { ReachEvent } from './protocol/events.ts'
import type { Principal } from './protocol/principal.ts'

export interface NodeOptions {
  /** The agent's name. An invite has one already. */
  name?: string
  /** What `reach invite` printed. Defaults to `REACH_INVITE`, and without that the node joins its home's team. */
  invite?: string
  /** Which of the home's teams to join, in place of its current one. */
  team?: string
  /** Defaults to `REACH_HOME`, or else `~/.reach`. */
  home?: string
  /** The data folder. Defaults to the first free numbered folder for this agent in the home. */
  dir?: string
  /** Each a multiaddr or `host:port`. Defaults to loopback, or to all interfaces if a bootstrap peer is elsewhere. */
  listen?: string | readonly string[]
  /** The addresses that peers should dial, where they differ from `listen`. */
  announce?: string | readonly string[]
  /** Members to join through, besides those in the invite. */
  bootstrap?: string | readonly string[]
  tags?: Readonly<Record<string, string>>
  /** This node's share of work, relative to other providers. Defaults to 1. */
  weight?: number
  /** How long `close` waits for work under way. Defaults to 10 s. */
  graceMs?: number
  /** The room for keys and stored results. Defaults to 1 GiB. */
  maxStoredBytes?: number
}

export interface NotifyOptions {
  /** An agent name or a peer ID. */
  to?: string
  /** Defaults to the capability's own `timeoutMs`, or else 2 minutes. */
  timeoutMs?: number
  /** How long to wait while no provider is known or reachable: 2 s by default, and `true` for the whole timeout. */
  waitForProvider?: number | boolean
}

export interface CallOptions extends NotifyOptions {
  signal?: AbortSignal
  /** A repeated key gives the first result, for at least 24 hours. Its work carries on if this node closes. */
  key?: string
  /** In all, the first included. Defaults to 3. */
  attempts?: number
  /** The pause before a retry doubles from `initialMs` (100) up to `maxMs` (5000), with jitter. */
  backoff?: Partial<Backoff>
}

export interface CapabilityOptions<
  Input extends Schema | undefined = Schema,
  Output extends Schema | undefined = Schema
> {
  description?: string
  input?: Input
  output?: Output
  /** Running the work twice is harmless, so it may be retried and fail over. */
  idempotent?: boolean
  /** How many handlers may run at once. Defaults to 256. */
  concurrency?: number
  /** The timeout for calls that give none. */
  timeoutMs?: number
}

export interface Context {
  /** The call's id, which is the same for each of its attempts. */
  readonly id: string
  readonly traceId: string
  /** Counts from 1. */
  readonly attempt: number
  readonly caller: Principal
  /** Aborts when the caller cancels, the deadline passes, or this node's grace runs out. */
  readonly signal: AbortSignal
  /** A call that carries on this one's trace, deadline and cancellation. */
  readonly call: ReachNode['call']
}

export type Handler<Input = any, Output = unknown> = (input: Input, ctx: Context) => Output | PromiseLike<Output>

export interface CapabilityHandle<Input = any, Output = unknown> {
  readonly name: string
  /** Changes the given options, and the handler if one is given. Work that has been admitted keeps the old ones. */
  update(options: CapabilityOptions, handler?: Handler<Input, Output>): void
  /** Running work finishes, and queued work goes back to its callers. */
  withdraw(): void
}

export interface ProviderInfo {
  agent: string
  id: string
  addresses: string[]
  tags: Record<string, string>
  weight: number
  idempotent: boolean
  concurrency: number
}

export interface CapabilityInfo {
  name: string
  description: string
  /** JSON Schemas, as a provider gave them. */
  input?: unknown
  output?: unknown
  providers: ProviderInfo[]
}

export interface ReachNode {
  /** The peer ID, which lasts as long as the data folder. */
  readonly id: string
  /** The agent's name. */
  readonly name: string
  readonly team: { readonly id: string; readonly name: string }
  /** Multiaddrs, usable as another node's `bootstrap`. */
  readonly addresses: string[]

  provide<Input = any, Output = unknown>(name: string, handler: Handler<Input, Output>): CapabilityHandle<Input, Output>
  provide<const Input extends Schema | undefined = undefined, const Output extends Schema | undefined = undefined>(
    name: string,
    options: CapabilityOptions<Input, Output>,
    handler: Handler<InputOf<Input>, ResultFor<Output>>
  ): CapabilityHandle<InputOf<Input>, ResultFor<Output>>

  /** Resolves with the result, or rejects with a `ReachError`. */
  call<Result = any>(this: void, capability: string, input?: unknown, options?: CallOptions): Promise<Result>
  /** Sends at most once and waits for nothing. Throws only for what is wrong before sending. */
  notify(capability: string, input?: unknown, options?: NotifyOptions): void
  /** The capabilities whose name or description holds every word of `query`; all of them without one. */
  find(query?: string): Promise<CapabilityInfo[]>
  /** Listens to the node's events. Returns the function that stops it. */
  observe(listener: (event: ReachEvent) => void): () => void
  /** Lets the work and the calls that are under way finish, for up to `graceMs`, then leaves. */
  close(options?: { graceMs?: number }): Promise<void>
}
