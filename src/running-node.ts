/** A node's public face, and the order in which it shuts down. */
import { z } from 'zod'
import type { CapabilityOptions, EventHandler, Handler, ReachNode, SubscribeOptions } from './api.ts'
import type { AuditLog } from './audit/audit-log.ts'
import type { Caller } from './delivery/calling/caller.ts'
import { callAll } from './delivery/fan-out/call-all.ts'
import type { Publisher } from './delivery/fan-out/publisher.ts'
import type { Subscriptions } from './delivery/fan-out/subscriptions.ts'
import type { Job } from './delivery/providing/job.ts'
import type { Jobs } from './delivery/providing/jobs.ts'
import type { Provider } from './delivery/providing/provider.ts'
import type { Discovery } from './discovery/discovery.ts'
import { graceSchema } from './options.ts'
import { checkOptions } from './protocol/check-options.ts'
import { until } from './protocol/chores.ts'
import type { NodeContext } from './protocol/context.ts'
import { libraryError, NO_TRACE, type ReachError } from './protocol/errors.ts'
import { refusal, toError, type Failure } from './protocol/failure.ts'
import type { Identity } from './trust/credentials.ts'
import { checkNotExpired, parseInvite, type Invite } from './trust/invites.ts'
import { limits } from './protocol/limits.ts'
import type { Finder } from './routing/find.ts'
import type { Intents } from './routing/search/intents.ts'
import type { Outbox } from './delivery/tasks/outbox.ts'
import type { TaskInterface } from './delivery/tasks/task-interface.ts'

const closeSchema = z.strictObject({ graceMs: graceSchema.optional() })
const observeSchema = z.strictObject({ work: z.boolean().default(true) })
const findSchema = z.strictObject({ limit: z.int().positive().optional() })
const CLOSED = refusal('CLOSED', 'This node has been closed. Let calls end before it stops, or use another node.')

interface NodeParts {
  node: NodeContext
  discovery: Discovery
  caller: Caller
  jobs: Jobs
  provider: Provider
  audit: AuditLog
  outbox: Outbox
  tasks: TaskInterface
  finder: Finder
  intents: Intents
  call: ReachNode['call']
  send: ReachNode['send']
  explain: ReachNode['explain']
  publisher: Publisher
  subscriptions: Subscriptions
  graceMs: number
  metrics: ReachNode['metrics']
  /** Aborted when the node begins to close, to end the waits that would otherwise use up its grace. */
  closing: AbortController
  /** This node's key, certified by another invite. */
  identityFor(invite: Invite): Identity
  afterClose: (() => Promise<void>) | undefined
}

function optionsThenHandler<Options extends object, Action>(
  method: string,
  second: Options | Action,
  third: Action | undefined
): [Options, Action] {
  if (typeof second !== 'function') return [(second ?? {}) as Options, third as Action]
  if (third === undefined) return [{} as Options, second as Action]
  throw libraryError('INVALID_OPTION', `The options come before the handler: ${method}(name, options, handler).`)
}

export class RunningNode {
  private readonly parts: NodeParts
  private closedBecause: Failure | undefined
  private closing: Promise<void> | undefined
  private stopping: Promise<void> | undefined
  private graceEnds = Infinity
  /** This node's calls with a higher id were made after `close`. */
  private lastEarlyCall = 0

  constructor(parts: NodeParts) {
    this.parts = parts
    // Handlers that are still draining may need to call out, and not always through their context.
    parts.caller.closedBecause = (parent) =>
      this.closedBecause && !parent && !parts.jobs.some((job) => this.isEarly(job)) ? this.closedBecause : undefined
  }

  /** Plain functions, so that they can be passed around, and nothing else for a log to print. */
  toPublic(): ReachNode {
    const { node, caller, jobs, tasks, publisher, subscriptions } = this.parts
    const { id, agent, team } = node.self.principal
    const { call, finder, intents, send } = this.parts
    return {
      id,
      name: agent,
      team: { id: team, name: node.self.teamName },
      get addresses() {
        return node.network.addresses()
      },
      provide: (name: string, second: CapabilityOptions<any, any> | Handler, third?: Handler) => {
        this.throwIfClosed()
        return jobs.capabilities.provide(
          name,
          ...optionsThenHandler<CapabilityOptions, Handler>('provide', second, third)
        )
      },
      ...jobs.capabilities.controls,
      call: (capability, input, options) => call(capability, input, options),
      callAll: (capability, input, options) => callAll(caller, capability, input, options),
      send: (capability, input, options) => send(capability, input, options),
      task: (taskId) => tasks.handle(taskId),
      tasks: (options) => tasks.list(options),
      deadLetters: tasks.deadLetters,
      notify: (capability, input, options) => caller.notify(capability, input, options),
      publish: (event, value) => publisher.publish(event, value),
      subscribe: (event: string, second: SubscribeOptions<any> | EventHandler, third?: EventHandler) => {
        this.throwIfClosed()
        return subscriptions.add(
          event,
          ...optionsThenHandler<SubscribeOptions, EventHandler>('subscribe', second, third)
        )
      },
      declareEvent: (event, options = {}) => {
        this.throwIfClosed()
        return publisher.declare(event, options)
      },
      find: async (query = '', options = {}) => {
        await this.prepareSearch('find', query)
        return finder.find(query, checkOptions('find', findSchema, options).limit)
      },
      resolveIntent: (intent, options) => intents.resolve(intent, options),
      findEvents: async (query = '') => {
        await this.prepareSearch('findEvents', query)
        return finder.findEvents(query)
      },
      explain: async (target, options) => {
        this.throwIfClosed()
        return this.parts.explain(target, options)
      },
      renewInvite: async (invite) => {
        if (typeof invite !== 'string') throw libraryError('INVALID_OPTION', "`renewInvite` takes an invite's text.")
        this.renew(parseInvite(invite))
      },
      metrics: () => this.parts.metrics(),
      observe: (listener, options = {}) => {
        if (typeof listener !== 'function') throw libraryError('INVALID_OPTION', '`observe` takes a function.')
        return node.events.subscribe(listener, { hearsWork: checkOptions('observe', observeSchema, options).work })
      },
      close: async (options = {}) => {
        const { graceMs = this.parts.graceMs } = checkOptions('close', closeSchema, options)
        // A second `close` can shorten the wait.
        this.graceEnds = Math.min(this.graceEnds, node.clock.now() + graceMs)
        await (this.closing ??= this.drain())
        return { waitingTasks: jobs.retained.unfinishedTasks }
      }
    }
  }

  throwIfClosed(): void {
    if (this.closedBecause) throw toError(this.closedBecause, NO_TRACE)
  }

  /** Stops at once and says no goodbye, which would be taken for the other holder of this node's key. */
  abandon({ code, message }: ReachError): void {
    this.closedBecause = refusal(code, message)
    this.parts.node.clock.soon(() => void this.shutDown().catch(() => {}))
  }

  renew(invite: Invite): void {
    const { node, discovery, caller } = this.parts
    this.throwIfClosed()
    checkNotExpired(invite, node.clock.date())
    if (invite.terms.id === node.self.principal.invite) return
    node.membership.renew(this.parts.identityFor(invite))
    discovery.presence.publish()
    // A credential is shown only on connecting. Links carry their work over to the new connections.
    node.network.hangUp()
    caller.links.peek(node.self.principal.id)?.reconnect()
  }

  shutDown(): Promise<void> {
    return (this.stopping ??= this.stopParts())
  }

  private prepareSearch(method: string, query: unknown): Promise<void> {
    this.throwIfClosed()
    if (typeof query !== 'string')
      throw libraryError('INVALID_OPTION', `\`${method}\` takes words, as in ${method}('invoice').`)
    if (query.length > limits.queryLength)
      throw libraryError('TOO_LARGE', `\`${method}\` takes up to ${limits.queryLength} characters.`)
    this.parts.discovery.presence.flush()
    return this.parts.caller.federation.meetAll()
  }

  /** Later calls to itself do not hold the door open, or a loop of them would use up the whole grace. */
  private isEarly({ caller, request }: Job): boolean {
    return caller.id !== this.parts.node.self.principal.id || (request.firstId ?? request.id) <= this.lastEarlyCall
  }

  private async drain(): Promise<void> {
    const { node, discovery, caller, jobs, outbox, publisher } = this.parts
    this.closedBecause ??= CLOSED
    publisher.flush()
    this.parts.closing.abort()
    this.lastEarlyCall = caller.nextId()
    // Its own calls are routed by the last manifest before it leaves.
    discovery.presence.flush()
    discovery.presence.leave()
    jobs.beginDrain()
    outbox.beginDrain()
    await until(
      node.clock,
      Infinity,
      () =>
        (caller.count + jobs.count === 0 && outbox.isQuiet && publisher.isQuiet) || node.clock.now() >= this.graceEnds
    )
    await this.shutDown()
  }

  private async stopParts(): Promise<void> {
    const { node, discovery, caller, jobs, provider, outbox, publisher, subscriptions, afterClose } = this.parts
    jobs.capabilities.stop()
    publisher.stop()
    subscriptions.stop()
    this.parts.closing.abort()
    await jobs.abandonAll()
    await outbox.stop((this.closedBecause ??= CLOSED))
    caller.stop(this.closedBecause)
    await provider.stop()
    await caller.federation.stop()
    await discovery.stop()
    await this.parts.audit.stop()
    await node.tracer.stop()
    await jobs.retained.stop()
    try {
      await node.network.stop()
    } finally {
      await afterClose?.()
      await node.store.close()
    }
  }
}
