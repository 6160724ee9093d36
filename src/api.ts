/** The types of the public interface. */
import type { InputOf, ResultFor, Schema } from './delivery/providing/schema-types.ts'
import type { Backoff } from './protocol/chance.ts'
import type { ReachEvent } from './protocol/events.ts'
import type { Principal } from './protocol/principal.ts'
import type { Outcome, ReachError } from './protocol/errors.ts'
import type { ExplainOptions, Explanation, RoutingOptions, Scorer } from './routing/interface.ts'
import type { NodeMetrics } from './observe/metrics/schemas.ts'

/** Passes unless it returns false, throws, or is still going when `signal` aborts. */
export type HealthCheck = (check: { signal: AbortSignal }) => unknown

/** For one capability, or for a whole instance. */
export interface ReadinessOptions {
  /** With `false`, it gets no work until `setReady(true)`. */
  ready?: boolean
  /** It gets work only while this passes, and none before it first has. */
  health?: HealthCheck
  /** The pause between checks. Defaults to 2 s. */
  healthEveryMs?: number
}

/** For one capability, or for a whole instance. Running work always finishes, and queued work goes back to its callers. */
export interface Controls {
  /** Callers are shown the reason. */
  setReady(this: void, ready: boolean, reason?: string): void
  /** Takes no new work until `resume`. Resolves once none is left, or on `resume`. */
  drain(this: void): Promise<void>
  resume(this: void): void
  setWeight(this: void, weight: number): void
}

/** Gives one vector for each text. */
export type Embed = (
  texts: string[],
  request: { signal: AbortSignal }
) => ReadonlyArray<ArrayLike<number>> | PromiseLike<ReadonlyArray<ArrayLike<number>>>

/** An OpenAI-compatible service. */
export interface EmbeddingsEndpoint {
  /** Such as `http://localhost:11434/v1`. */
  url: string
  model: string
  apiKey?: string
}

/** Such as pino's, or `console`. */
export interface Logger {
  debug(fields: object, message: string): void
  info(fields: object, message: string): void
  warn(fields: object, message: string): void
  error(fields: object, message: string): void
  /** If this says that `debug` is on, work that goes well is logged too. */
  isLevelEnabled?(level: string): boolean
}

export interface NodeOptions extends ReadinessOptions {
  /** The agent's name. An invite has one already. */
  name?: string
  /** What `reach invite` printed. Defaults to `REACH_INVITE` or `REACH_INVITE_FILE`, or else the home's team. */
  invite?: string
  /** Which of the home's teams to join, in place of its current one. */
  team?: string
  /** Defaults to `REACH_HOME`, or else `~/.reach`. */
  home?: string
  /** The data folder. Defaults to a free numbered folder for this agent in the home, those with unfinished tasks first. */
  dir?: string
  /** Each a multiaddr, `host:port` or `ws://host:port`. Defaults to loopback, or to all interfaces if a bootstrap peer is elsewhere. */
  listen?: string | readonly string[]
  /** The addresses that peers should dial, where they differ from `listen`. */
  announce?: string | readonly string[]
  /** Members to join through, besides those in the invite. */
  bootstrap?: string | readonly string[]
  /** Carries connections for members and partners that cannot dial each other. A relay-only invite implies it. */
  relay?: boolean
  /** Relays to reserve at, besides the team's own, which are found by themselves. They may be a partner's. */
  via?: string | readonly string[]
  /** Labels that callers can choose by. This node's calls favour providers with its own `zone`. */
  tags?: Readonly<Record<string, string>>
  /** This node's share of work, relative to other providers. Defaults to 1. */
  weight?: number
  /** Scores each provider that could take one of this node's calls. */
  scorer?: Scorer
  /** Lets `find` and intents match by meaning too. Defaults to `REACH_EMBED_URL`, `_MODEL` and `_KEY`. */
  embed?: Embed | EmbeddingsEndpoint
  /** The least cosine similarity at which an intent is taken to mean a capability. Defaults to 0.5. */
  minSimilarity?: number
  /** With `false`, the node neither records nor counts its calls and jobs. */
  tracing?: boolean
  /** Without one, the node logs nothing, and raises a `problem` event as a process warning too. */
  logger?: Logger
  /** Whether to make OpenTelemetry spans. Defaults to whether a tracer provider has been registered by now. */
  openTelemetry?: boolean
  /** How long `close` waits for work under way. Defaults to 10 s. */
  graceMs?: number
  /** The room for keys, tasks, their updates and results, and dead letters. Defaults to 1 GiB. */
  maxStoredBytes?: number
}

export interface NotifyOptions extends RoutingOptions {
  /** An agent name or a peer ID. */
  to?: string
  /** Defaults to the capability's own `timeoutMs`, or else 2 minutes. */
  timeoutMs?: number
  /** How long to wait while no provider is known or reachable: 2 s by default, and `true` for the whole timeout. */
  waitForProvider?: number | boolean
  /** The W3C id of a trace to join, in place of a new one. */
  traceId?: string
  /** With `traceId`: the last two fields of a W3C `traceparent`, as in `00f067aa0ba902b7-01`. */
  parentSpan?: string
}

export interface SendOptions extends RoutingOptions {
  /** An agent name or a peer ID. */
  to?: string
  /** Counted from the end of any delay. For a task it defaults to 24 hours. */
  timeoutMs?: number
  /** A repeated key gives the first result, for at least 24 hours. */
  key?: string
  /** In all, the first included. Defaults to 3. */
  attempts?: number
  /** The pause before a retry doubles from `initialMs` (100) up to `maxMs` (5000), with jitter. */
  backoff?: Partial<Backoff>
  /** Decides which waiting work goes first. None starves. */
  priority?: 'high' | 'normal' | 'low'
  /** The work waits at this node for so long before it is sent. */
  delayMs?: number
  /** This node's work with the same affinity key goes to one instance, and runs one at a time in the order sent. */
  affinity?: string
  /** A token from `ctx.parent`, which carries on that work's trace, deadline and chain. */
  parent?: string
  /** The W3C id of a trace to join, in place of a new one. A parent's trace comes first. */
  traceId?: string
  /** With `traceId`: the last two fields of a W3C `traceparent`, as in `00f067aa0ba902b7-01`. */
  parentSpan?: string
  /** Answers the handler's `ctx.ask`. A task's questions can also be answered with `task.answer`. */
  onAsk?: (question: any) => unknown
}

export interface CallOptions extends NotifyOptions, SendOptions {
  /** Cancels the call, and aborts its handler's `ctx.signal`. */
  signal?: AbortSignal
  /** Hears each value given to `ctx.progress`, in order. If it returns a promise, the handler waits for it. */
  onProgress?: (update: any) => unknown
  /** Idempotent work has started again, so the updates so far belong to a run that will not finish. */
  onRestart?: () => unknown
}

/** Each applies to every agent's call. The callbacks are also told which agent speaks. */
export interface CallAllOptions extends Omit<
  CallOptions,
  'to' | 'affinity' | 'delayMs' | 'onProgress' | 'onAsk' | 'onRestart'
> {
  onProgress?: (update: any, agent: string) => unknown
  onAsk?: (question: any, agent: string) => unknown
  onRestart?: (agent: string) => unknown
}

export type AgentOutcome<Result = any> =
  | { agent: string; ok: true; result: Result }
  | { agent: string; ok: false; error: ReachError }

/** `waiting`: with its sender. `accepted`: on a provider's disk too. `dead`: a dead letter. */
export type TaskState = 'waiting' | 'accepted' | 'running' | 'done' | 'dead' | 'canceled'

export interface TaskStatus {
  id: string
  capability: string
  state: TaskState
  traceId: string
  attempts: number
  /** ISO 8601, by the sender's date. */
  sentAt: string
  /** The instance that has it, or that last had it. */
  provider?: { agent: string; id: string }
  /** Present while the handler awaits an answer. */
  asks?: { id: string; question: unknown }
  error?: { code: string; message: string; outcome: Outcome }
}

export interface DeadLetter extends TaskStatus {
  input: unknown
}

export interface WaitOptions {
  /** Ends the wait, and leaves the task alone. */
  signal?: AbortSignal
}

/** `id` says where the event stands among its task's. A question's is also the one that `answer` takes. */
export type TaskStreamEvent = { id: string } & (
  | { type: 'progress'; update: any }
  | { type: 'restart' }
  | { type: 'ask'; question: any }
)

export interface Task<Result = any> {
  readonly id: string
  /** Resolves once a provider has the task on its disk. Rejects if the task ends `not-run`, or is canceled. */
  accepted(options?: WaitOptions): Promise<void>
  /** Rejects with the reason if the task is dead or canceled. */
  result(options?: WaitOptions): Promise<Result>
  status(): Promise<TaskStatus>
  /** The values given to `ctx.progress`, in order, from the first. Ends when the task does. */
  updates(options?: { onRestart?: () => unknown }): AsyncIterable<any>
  /** Updates, restarts and the questions that are still open, from the first or after a given one. Ends when the task does. */
  events(options?: WaitOptions & { after?: string }): AsyncIterable<TaskStreamEvent>
  /** Answers the open question with this id, or else the oldest. */
  answer(value: unknown, options?: { question?: string }): Promise<void>
  /** Does nothing to a task that has ended. Resolves with the state that it is then in. */
  cancel(): Promise<TaskStatus>
}

export interface ListOptions {
  capability?: string
  /** Defaults to 100. */
  limit?: number
  /** The id of the last task of the page before. Tasks are listed in the order of their ids. */
  after?: string
}

export interface TaskListOptions extends ListOptions {
  state?: TaskState
}

export interface DeadLetters {
  list(options?: ListOptions): Promise<TaskStatus[]>
  inspect(id: string): Promise<DeadLetter>
  /** Sends the task again under the same id. One whose outcome is `unknown` needs `force`, as it may then run twice. */
  replay(id: string, options?: { force?: boolean }): Promise<Task>
  discard(id: string): Promise<void>
}

export interface CapabilityOptions<
  Input extends Schema | undefined = Schema,
  Output extends Schema | undefined = Schema
> extends ReadinessOptions {
  description?: string
  /** A semantic version, such as `1.4.0`. */
  version?: string
  /** Other names that call it. */
  aliases?: readonly string[]
  /** Added to the node's tags, which they override. */
  tags?: Readonly<Record<string, string>>
  /** Of one call, in any unit that the team agrees on. */
  cost?: number
  /** Multiplies the node's weight. Defaults to 1. */
  weight?: number
  /** A JSON Schema, or a Standard Schema such as zod's. It types the handler, and other input is `INVALID_INPUT`. */
  input?: Input
  /** A schema for the handler's result. One that does not fit is `INVALID_OUTPUT`. */
  output?: Output
  /** Running the work twice is harmless, so it may be retried and fail over. */
  idempotent?: boolean
  /** How many handlers may run at once. Defaults to 256. */
  concurrency?: number
  /** At most `calls` handlers start in each `perMs` (1000), and `burst` of them (all, by default) at once. */
  rateLimit?: { calls: number; perMs?: number; burst?: number }
  /** Only these may call it, whatever the team's policy allows. A partner's agent or role is `partner/name`. */
  callers?: Partial<Record<'agents' | 'roles' | 'teams', string | readonly string[]>>
  /** Each run waits until an operator, other than its sender, approves it. */
  approval?: boolean
  /** The timeout for calls that give none. It does not apply to tasks. */
  timeoutMs?: number
}

export interface Context {
  /** The id of the call or the task, which is the same for each of its attempts. */
  readonly id: string
  readonly traceId: string
  /** A W3C header that carries this trace on to other systems. */
  readonly traceparent: string
  /** Counts from 1. */
  readonly attempt: number
  /** Proven by the connection. */
  readonly caller: Principal
  /** Aborts when the caller cancels or is shut out, the deadline passes, or this node's grace runs out. */
  readonly signal: AbortSignal
  /** A call that carries on this one's trace, deadline and cancellation. */
  readonly call: ReachNode['call']
  /** A fan-out that carries on this call's trace, deadline and cancellation. */
  readonly callAll: ReachNode['callAll']
  /** A task that carries on this call's trace, deadline and cancellation. For one that outlasts it, use `node.send`. */
  readonly send: ReachNode['send']
  /** Passes a value to the caller's `onProgress`, or to `task.updates()`. Await it, so that a slow reader slows the work. */
  readonly progress: (update: unknown) => Promise<void>
  /** Asks the caller, and resolves with the answer. Rejects with `NO_ANSWER` if a call has no `onAsk`. */
  readonly ask: <Answer = any>(question: unknown) => Promise<Answer>
  /** For the `parent` option of a call that another process makes on this work's behalf. */
  readonly parent: string
}

export type Handler<Input = any, Output = unknown> = (input: Input, ctx: Context) => Output | PromiseLike<Output>

export interface CapabilityHandle<Input = any, Output = unknown> extends Controls {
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
  /** The node's, times the capability's. */
  weight: number
  idempotent: boolean
  concurrency: number
  version?: string
  cost?: number
  /** Present while it takes no new work. */
  unavailable?: { state: 'not-ready' | 'draining'; reason?: string }
}

export interface CapabilityInfo {
  name: string
  description: string
  /** JSON Schemas, as a provider gave them. */
  input?: unknown
  output?: unknown
  providers: ProviderInfo[]
  aliases?: string[]
  /** With a query: how well it fits, from 0 to 1. */
  score?: number
  /** Other spellings of the name, and providers whose schemas differ. */
  warnings?: string[]
}

/** In place of a capability's name: what it should do, in words. */
export interface Intent {
  intent: string
}

export type ResolveOptions = Pick<CallOptions, 'to' | 'key' | 'timeoutMs' | 'signal' | 'waitForProvider'>

/** In `details.candidates`, when an intent has no clear winner. */
export interface IntentCandidate {
  name: string
  description: string
  score: number
}

export interface EventOptions<Value extends Schema | undefined = Schema> {
  description?: string
  /** `publish` on this node refuses a value that does not fit. */
  schema?: Value
}

export interface EventHandle<Value = any> {
  readonly name: string
  /** As `node.publish`, typed by the schema. */
  publish(this: void, value: Value): void
  withdraw(): void
}

export interface SubscribeOptions<Value extends Schema | undefined = Schema> {
  /** Each event goes to one of the instances that subscribe with this group. */
  group?: string
  /** An event that does not fit is dropped, and counted. */
  schema?: Value
}

export interface EventContext {
  readonly event: string
  /** The publisher. */
  readonly caller: Principal
  /** Aborts when the subscription ends, or this node's grace runs out. */
  readonly signal: AbortSignal
}

/** If it returns a promise, the subscription's next event waits for it. */
export type EventHandler<Value = any> = (value: Value, ctx: EventContext) => unknown

export interface Subscription {
  readonly event: string
  /** The handler is not called again. */
  unsubscribe(this: void): void
}

export interface EventInfo {
  name: string
  description: string
  /** A JSON Schema: a publisher's, or else a subscriber's. */
  schema?: unknown
  /** Those that have declared it. */
  publishers: Array<{ agent: string; id: string }>
  subscribers: Array<{ agent: string; id: string; group?: string }>
}

export interface ReachNode extends Controls {
  /** The peer ID, which lasts as long as the data folder. */
  readonly id: string
  /** The agent's name. */
  readonly name: string
  readonly team: { readonly id: string; readonly name: string }
  /** Multiaddrs, usable as another node's `bootstrap`. */
  readonly addresses: string[]
  /** The data folder, for a node that has one. */
  readonly dir?: string

  /** Offers a capability to the team, until the handle withdraws it or the node closes. */
  provide<Input = any, Output = unknown>(name: string, handler: Handler<Input, Output>): CapabilityHandle<Input, Output>
  /** Offers a capability to the team. The schemas `input` and `output` type the handler. */
  provide<const Input extends Schema | undefined = undefined, const Output extends Schema | undefined = undefined>(
    name: string,
    options: CapabilityOptions<Input, Output>,
    handler: Handler<InputOf<Input>, ResultFor<Output>>
  ): CapabilityHandle<InputOf<Input>, ResultFor<Output>>

  /** Resolves with the result, or rejects with a `ReachError`. */
  call<Result = any>(this: void, capability: string | Intent, input?: unknown, options?: CallOptions): Promise<Result>
  /** Calls one instance of each providing agent, and resolves with their outcomes, sorted by agent. */
  callAll<Result = any>(
    this: void,
    capability: string,
    input?: unknown,
    options?: CallAllOptions
  ): Promise<Array<AgentOutcome<Result>>>
  /** Resolves once the task is on this node's disk. From then on it ends in a result or a dead letter. */
  send<Result = any>(
    this: void,
    capability: string | Intent,
    input?: unknown,
    options?: SendOptions
  ): Promise<Task<Result>>
  /** The handle of a task, after a restart too. Any instance of the sending agent, or an operator, may use it. */
  task<Result = any>(id: string): Task<Result>
  /** This node's tasks. */
  tasks(options?: TaskListOptions): Promise<TaskStatus[]>
  readonly deadLetters: DeadLetters
  /** Sends at most once and waits for nothing. Throws only for what is wrong before sending. */
  notify(capability: string, input?: unknown, options?: NotifyOptions): void
  /** Sends to the subscribers that are online, at most once, and waits for nothing. Throws only for what is wrong before sending. */
  publish(this: void, event: string, value?: unknown): void
  /** Handles the events that are published from now on, one at a time. */
  subscribe<Value = any>(event: string, handler: EventHandler<Value>): Subscription
  /** Handles the events that are published from now on, one at a time. `schema` types the handler. */
  subscribe<const Value extends Schema | undefined = undefined>(
    event: string,
    options: SubscribeOptions<Value>,
    handler: EventHandler<InputOf<Value>>
  ): Subscription
  /** Tells the team that this node publishes the event. `publish` works without it. */
  declareEvent<const Value extends Schema | undefined = undefined>(
    event: string,
    options?: EventOptions<Value>
  ): EventHandle<ResultFor<Value>>
  /** The events that are declared or subscribed to, and whose name or description holds every word of `query`. */
  findEvents(query?: string): Promise<EventInfo[]>
  /** The capabilities that fit `query`, best first and up to `limit` (100). Without one, all of them, by name. */
  find(query?: string, options?: { limit?: number }): Promise<CapabilityInfo[]>
  /** The name that `call({ intent })` would call. Rejects with the candidates if there is no clear winner. */
  resolveIntent(this: void, intent: string, options?: ResolveOptions): Promise<string>
  /** Where a call would go now, and why. It sends nothing. */
  explain(target: string | Intent, options?: ExplainOptions): Promise<Explanation>
  /** Takes a new invite of the same team and agent, while work goes on. If it rejects, the old one stays. */
  renewInvite(invite: string): Promise<void>
  /** Listens to the node's events. Returns the function that stops it. `work: false` leaves out those of each call, which cost time. */
  observe(listener: (event: ReachEvent) => void, options?: { work?: boolean }): () => void
  /** Its counters, latencies, traffic and peers, as they are now. */
  metrics(): Promise<NodeMetrics>
  /** Lets the work and the calls that are under way finish, for up to `graceMs`, then leaves. Unfinished tasks go on when the data folder is next opened. */
  close(options?: { graceMs?: number }): Promise<{ waitingTasks: number }>
}
