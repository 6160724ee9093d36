/** The calling side: checks each call, bounds how many are open, and holds the parts that calls share. */
import { BusyMap, BusySet } from '../../protocol/busy-map.ts'
import type { CallOptions, NotifyOptions } from '../../api.ts'
import type { Discovery } from '../../discovery/discovery.ts'
import type { Federation } from '../../federation/federation.ts'
import type { Settings } from '../../options.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { isLibraryError, messageOf } from '../../protocol/errors.ts'
import { refusal, toError, type Failure } from '../../protocol/failure.ts'
import { inMiB, limits } from '../../protocol/limits.ts'
import type { Channel } from '../../protocol/ports.ts'
import { checkCalledName, isOperatorCapability, SCHEMA_CAPABILITY } from '../../protocol/names.ts'
import { fingerprintOf } from '../../protocol/values.ts'
import { RouteTable } from '../../routing/route-table.ts'
import type { Retained } from '../retained.ts'
import { AbortWatch } from './abort-watch.ts'
import { callSettings, notifySettings, type CallSettings, type Parent } from './call-options.ts'
import { Call } from './call.ts'
import { Chooser } from './chooser.ts'
import { Dispatcher } from './dispatcher.ts'
import type { KeyClaim, KeyHost } from './key-claim.ts'
import { KeyedCall } from './keyed-call.ts'
import { Links } from './links.ts'
import { Rebalancer } from './rebalancer.ts'
import { RetryBudget } from './retry-budget.ts'
import { tooDeep, waitsForOwnTurn } from '../chain.ts'
import { Affinities } from './affinities.ts'
import type { Order } from './order.ts'
import { ParentTokens } from './parent-tokens.ts'
import { encodeOrRefuse } from './encode-input.ts'
import { Span } from '../../observe/traces/span.ts'

const SCHEMA_TIMEOUT_MS = 2000
const ignore = () => {}

export class Caller implements KeyHost {
  readonly node: NodeContext
  readonly discovery: Discovery
  readonly federation: Federation
  readonly retained: Retained
  readonly table: RouteTable
  readonly links: Links
  readonly chooser: Chooser
  readonly dispatcher: Dispatcher
  readonly rebalancer: Rebalancer
  readonly budget: RetryBudget
  readonly affinities: Affinities
  readonly parents: ParentTokens
  readonly claims = new BusyMap<string, Set<KeyClaim>>()
  /** Says why new calls are refused, once they are. */
  closedBecause: (parent: Parent | undefined) => Failure | undefined = () => undefined
  /** This node's id, once any of it has been drained. */
  drained: string | undefined
  private readonly open = new BusySet<Call>()
  private readonly aborts = new AbortWatch<Call>((call, reason) => call.fail(aborted(reason)))
  private openBytes = 0
  private lastId = 0

  constructor(
    node: NodeContext,
    discovery: Discovery,
    federation: Federation,
    retained: Retained,
    { scorer, tags }: Pick<Settings, 'scorer' | 'tags'>,
    acceptOwn: (channel: Channel) => void
  ) {
    this.node = node
    this.discovery = discovery
    this.federation = federation
    this.retained = retained
    const self = { id: node.self.principal.id, zone: tags.zone }
    const table = (this.table = new RouteTable(federation.directory, node.clock, self, () =>
      this.dispatcher.wakeSoon()
    ))
    this.links = new Links(node, discovery, federation, acceptOwn)
    this.chooser = new Chooser(node, table, this.links, scorer)
    this.dispatcher = new Dispatcher(node, this.chooser, this.links)
    this.rebalancer = new Rebalancer(node, table, this.chooser, this.links)
    this.affinities = new Affinities(node.clock, retained)
    this.parents = new ParentTokens(node)
    this.budget = new RetryBudget(node.clock)
    this.links.listener = {
      onLinksChanged: (link) => {
        this.rebalancer.forgetWatches(link)
        this.dispatcher.wakeSoon()
      },
      onLegEnded: (leg) => {
        this.rebalancer.onLegEnded(leg)
        this.dispatcher.onFreed(leg.route)
      },
      onVacancy: (link, capability, slots) => this.rebalancer.onVacancy(link, capability, slots)
    }
  }

  get count(): number {
    return this.open.size
  }

  /** Those that are traced, which leaves out the library's own. */
  openCalls(): Call[] {
    return [...this.open].filter(({ span }) => span.number > 0)
  }

  call(capability: string, input: unknown, options: CallOptions | undefined, parent?: Parent): Promise<any> {
    return new Promise((resolve, reject) => {
      checkCalledName(capability)
      const order = this.prepare(capability, input, callSettings(options), false, parent)
      const deadlock =
        order.parent &&
        waitsForOwnTurn(order.parent.path, capability, this.node.self.principal.id, order.settings.affinity)
      if (deadlock) throw this.refuse(capability, deadlock, order.parent!)
      this.begin(order, resolve, reject)
    })
  }

  notify(capability: string, input: unknown, options: NotifyOptions | undefined): void {
    checkCalledName(capability)
    this.begin(this.prepare(capability, input, notifySettings(options), true, undefined), ignore, ignore)
  }

  fetchSchema(peer: string, hash: string): Promise<unknown> {
    const settings = callSettings({ to: peer, timeoutMs: SCHEMA_TIMEOUT_MS, waitForProvider: false })
    return new Promise((resolve, reject) =>
      this.begin(this.prepare(SCHEMA_CAPABILITY, hash, settings, false, undefined), resolve, reject)
    )
  }

  nextId(): number {
    return ++this.lastId
  }

  forget(call: Call): void {
    const { body, parent, settings } = call.order
    if (!this.open.delete(call)) return
    this.openBytes -= body.length
    this.aborts.remove(settings.signal, call)
    this.aborts.remove(parent?.signal, call)
  }

  stop(why: Failure): void {
    this.closedBecause = () => why
    for (const call of this.open) call.fail(why)
    for (const part of [this.links, this.dispatcher, this.rebalancer]) part.stop()
  }

  /** Throws for all that can be refused before anything is sent. */
  prepare(capability: string, input: unknown, given: CallSettings, isOneWay: boolean, nestedIn?: Parent): Order {
    const order = this.draft(capability, input, given, isOneWay, nestedIn)
    const busy = this.refusalIfFull(order.body)
    if (busy) throw this.refuse(capability, unlessRepeated(busy, given), order.parent ?? given)
    return order
  }

  /** As `prepare`, without the limit on open calls, which tasks do not count towards. */
  draft(capability: string, input: unknown, given: CallSettings, isOneWay: boolean, nestedIn?: Parent): Order {
    const parent = nestedIn ?? (given.parent === undefined ? undefined : this.parents.open(given.parent))
    const refused = this.closedBecause(parent) ?? abortOf(given, parent) ?? (parent && tooDeep(parent.path, capability))
    if (refused) throw this.refuse(capability, unlessRepeated(refused, given), parent ?? given)
    const body = encodeOrRefuse(input, 'input')
    if (!(body instanceof Uint8Array))
      throw this.refuse(
        capability,
        { ...body, message: `Cannot call "${capability}": ${body.message}` },
        parent ?? given
      )
    const isToSelf = given.to === undefined && isOperatorCapability(capability)
    const { telemetry } = this.node.tracer
    const joined = telemetry ? { ...given, ...telemetry.adopt(given, parent) } : given
    const settings = isToSelf ? { ...given, to: this.node.self.principal.id } : joined
    const fingerprint = settings.key !== undefined || parent?.lineageOf ? fingerprintOf(input) : undefined
    return { capability, body, settings, isOneWay, parent, fingerprint, task: undefined, ticket: undefined }
  }

  /** Begins a part of work that was taken earlier, so a node that is closing still makes it. Throws if it cannot. */
  carryOn(order: Order, resolve: (result: any) => void, reject: (error: Error) => void, Kind?: typeof Call): Call {
    const { body, parent, settings } = order
    const refused = abortOf(settings, parent) ?? this.refusalIfFull(body)
    if (refused) throw this.refuse(order.capability, unlessRepeated(refused, settings), parent ?? settings)
    return this.begin(order, resolve, reject, Kind)
  }

  private refusalIfFull(body: Uint8Array): Failure | undefined {
    if (this.open.size < limits.openCalls && this.openBytes + body.length <= limits.openCallBytes) return undefined
    const limit = `${limits.openCalls} open calls, or ${inMiB(limits.openCallBytes)} of their inputs`
    return refusal('BUSY', `This node is at its limit of ${limit}. Await some before making more.`)
  }

  refuse(capability: string, failed: Failure, trace: Parent | CallSettings): Error {
    const { clock, incarnation, tracer } = this.node
    const span = new Span('call', capability, incarnation, this.nextId(), clock.now())
    span.joins = trace.traceId
    if ('path' in trace) span.follow(trace)
    tracer.begin(span, trace.parentSpan)
    tracer.endCall(span, failed, undefined)
    return toError(failed, span.traceId)
  }

  private begin(
    order: Order,
    resolve: (result: unknown) => void,
    reject: (error: Error) => void,
    Kind: typeof Call = order.fingerprint === undefined ? Call : KeyedCall
  ): Call {
    const call = new Kind(this, order, resolve, reject)
    this.open.add(call)
    this.openBytes += order.body.length
    this.aborts.add(order.settings.signal, call)
    this.aborts.add(order.parent?.signal, call)
    this.budget.earn()
    call.begin()
    return call
  }
}

/** Without a look at the store, nothing says that an earlier call did not run the work under this key. */
function unlessRepeated(refused: Failure, { key }: CallSettings): Failure {
  return key === undefined ? refused : { ...refused, outcome: 'unknown' }
}

function abortOf({ signal }: CallSettings, parent: Parent | undefined): Failure | undefined {
  const stopped = signal?.aborted ? signal : parent?.signal.aborted ? parent.signal : undefined
  return stopped && aborted(stopped.reason)
}

/** A parent's deadline, or the end of its node's grace, reaches its nested calls as an abort. */
function aborted(reason: unknown): Failure {
  if (isLibraryError(reason) && ['DEADLINE', 'CLOSED'].includes(reason.code))
    return refusal(reason.code, reason.message)
  return refusal('CANCELED', `The call was canceled: ${messageOf(reason)}`)
}
