/** Wires a node together from its ports. The same wiring serves real nodes and simulated ones. */
import type { CallOptions, ReachNode, SendOptions, Task } from './api.ts'
import { AuditLog } from './audit/audit-log.ts'
import { Caller } from './delivery/calling/caller.ts'
import { explain } from './delivery/calling/explanation.ts'
import { callAll } from './delivery/fan-out/call-all.ts'
import { Publisher } from './delivery/fan-out/publisher.ts'
import { Subscriptions } from './delivery/fan-out/subscriptions.ts'
import { Tally } from './delivery/fan-out/tally.ts'
import { Capabilities } from './delivery/providing/capabilities.ts'
import { Jobs } from './delivery/providing/jobs.ts'
import { Provider } from './delivery/providing/provider.ts'
import { Retained } from './delivery/retained.ts'
import { shutOutTheBarred } from './delivery/shut-out.ts'
import { Discovery } from './discovery/discovery.ts'
import { Federation } from './federation/federation.ts'
import { Partners } from './federation/partners.ts'
import { Teammates } from './federation/teammates.ts'
import { provideApprovalActions } from './observe/approval-actions.ts'
import { provideAudit } from './observe/audit-actions.ts'
import { Isolation } from './observe/isolation.ts'
import { logTo } from './observe/logs.ts'
import { provideMetrics } from './observe/metrics/snapshot.ts'
import { provideTraceActions } from './observe/traces/actions.ts'
import { Archive } from './observe/traces/archive.ts'
import { Tracer, type Telemetry } from './observe/traces/tracer.ts'
import { provideMembers } from './observe/members.ts'
import { KEEPER_TAG, provideOutboxActions } from './observe/outbox-actions.ts'
import { providePartnerActions } from './observe/partner-actions.ts'
import { providePeers } from './observe/peers.ts'
import { providePolicyActions } from './observe/policy-actions.ts'
import { provideProviderActions } from './observe/provider-actions.ts'
import { provideRecordActions } from './observe/record-actions.ts'
import { RemoteDesk } from './observe/remote-desk.ts'
import { provideRoutingActions } from './observe/routing-actions.ts'
import { provideStatus } from './observe/status.ts'
import { askIfWanted, provideTaskActions } from './observe/task-actions.ts'
import { provideTrials } from './observe/trials.ts'
import type { Settings } from './options.ts'
import { Approvals } from './policy/approvals.ts'
import { Warden } from './policy/warden.ts'
import { randomHex } from './protocol/chance.ts'
import type { NodeContext } from './protocol/context.ts'
import { libraryError, messageOf, ReachError } from './protocol/errors.ts'
import { EventStream, type ReachEvent } from './protocol/events.ts'
import { Journal } from './protocol/journal.ts'
import type { Clock, Gate, Network, PeerHint, Random, Store } from './protocol/ports.ts'
import { Relaying } from './relay/relaying.ts'
import { Finder } from './routing/find.ts'
import { Intents, isIntent } from './routing/search/intents.ts'
import { Ranking } from './routing/search/ranking.ts'
import { RunningNode } from './running-node.ts'
import { createGate, createIdentity, rememberingCredentials, type openCredential } from './trust/credentials.ts'
import { guardGate } from './trust/guarded-gate.ts'
import { checkMayOffer } from './trust/invite-limits.ts'
import type { Invite } from './trust/invites.ts'
import { Membership } from './trust/membership.ts'
import { loadNodeSeed } from './trust/node-key.ts'
import { Roster } from './trust/roster.ts'
import { openRecord } from './trust/signed-records.ts'
import { Outbox } from './delivery/tasks/outbox.ts'
import { TaskInterface } from './delivery/tasks/task-interface.ts'

export interface Parts {
  clock: Clock
  random: Random
  /** Open already. The node closes it, even if it fails to start. */
  store: Store
  /** The node's key lives in the store, so the network can only be made once that has been read. */
  createNetwork(self: { id: string; team: string; seed: Uint8Array; gate: Gate }): Network
  /** Where the store is, for error messages. */
  storeName?: string
  invite: Invite
  /** Signed by the team's key and kept in the home, perhaps while no node was up to take them. */
  teamRecords?: Uint8Array[]
  /** For a node whose home holds the team's key: a new invite, which it takes when that key has been rotated. */
  reissue?: (() => Promise<Invite>) | undefined
  /** Multiaddrs with no peer ID. */
  seeds: string[]
  /** Relays to reserve at, besides those that the node finds. */
  via?: string[]
  settings: Settings
  /** Lists this node for the others of its home, and returns them. Called at the start, and now and then. */
  meetLocals?: (self: PeerHint, isKnown: (id: string) => boolean) => Promise<PeerHint[]>
  /** Runs once the node has stopped. */
  afterClose?: () => Promise<void>
  /** Hears the events from before the node is returned, too. */
  observe?: (event: ReachEvent) => void
  telemetry?: Telemetry | undefined
  onProblem?: (error: ReachError) => void
  /** Lets a test network hand the node its team's records. */
  onRoster?: (roster: Roster) => void
  /** Lets many nodes in one process share the work of making and checking signatures. */
  verifiers?: {
    openRecord: typeof openRecord
    openCredential: typeof openCredential
    createIdentity: typeof createIdentity
  }
}

const INCARNATION_BYTES = 10

function ownVerifiers(): NonNullable<Parts['verifiers']> {
  const open = rememberingCredentials()
  return { createIdentity, openCredential: open, openRecord: (bytes) => openRecord(bytes, open) }
}

export async function assembleNode(parts: Parts): Promise<ReachNode> {
  const { clock, random, invite, settings, verifiers = ownVerifiers() } = parts
  const store = new Journal(parts.store)
  const damaged = (cause: unknown): never => {
    if (cause instanceof ReachError) throw cause
    const advice = 'It was left as it is. Check its disk, restore it from a backup, or move it away to start afresh.'
    const message = `Cannot use the data folder ${parts.storeName ?? ''}: ${messageOf(cause)}. ${advice}`
    throw libraryError('STORE_DAMAGED', message, { cause })
  }
  const seed = await loadNodeSeed(store, random).catch(async (cause: unknown) => {
    await store.close()
    return damaged(cause)
  })

  // A copy, since a new invite changes it.
  const self = { ...verifiers.createIdentity(invite, seed) }
  const { id, team } = self.principal
  const events = new EventStream((cause) => {
    const error = libraryError('LISTENER_FAILED', `A listener given to \`observe\` threw: ${messageOf(cause)}`, {
      cause
    })
    // Not as an event, at which the listener could throw again.
    parts.onProblem?.(error)
    logProblem?.(error)
  })
  let logProblem: ((error: ReachError) => void) | undefined
  events.onProblem = parts.onProblem
  if (parts.observe) events.subscribe(parts.observe)
  const roster = new Roster(self.principal, store, events)
  const partners = new Partners(roster)
  parts.onRoster?.(roster)
  const membership = new Membership(self, roster, events)
  const proof = createGate(self, clock, verifiers.openCredential, (other) => partners.introduce(other))
  const gate = guardGate(proof, () => ({
    node,
    catalog: discovery.catalog
  }))
  const network = parts.createNetwork({ id, team, seed, gate })
  const incarnation = randomHex(random, INCARNATION_BYTES)
  const tracer = new Tracer({ clock, store, incarnation }, team, settings.tracing, parts.telemetry)
  const node: NodeContext = {
    clock,
    random,
    store,
    network,
    self,
    events,
    roster,
    membership,
    tracer,
    incarnation
  }
  if (settings.logger) logProblem = logTo(settings.logger, node)

  const capabilities = new Capabilities(clock, settings)
  const retained = new Retained(node, settings.maxStoredBytes)
  const discovery: Discovery = new Discovery(node, {
    seeds: parts.seeds,
    tags: settings.tags,
    standing: () => capabilities.standing(),
    meetLocals: parts.meetLocals,
    openRecord: verifiers.openRecord,
    offers: () => capabilities.offers(),
    events: () => capabilities.eventEntries(),
    displaced: (error) => running.abandon(error)
  })
  const federation: Federation = new Federation(node, discovery, partners, {
    isKeeper: KEEPER_TAG in settings.tags,
    openCredential: verifiers.openCredential,
    parts: () => ({ jobs, publisher, tally, teammates, wake: () => caller.dispatcher.wakeSoon() })
  })
  const relaying = new Relaying(node, discovery, partners)
  const caller: Caller = new Caller(node, discovery, federation, retained, settings, (channel) =>
    provider.accept(channel)
  )
  const outbox = new Outbox(caller)
  const tasks = new TaskInterface(outbox)
  const closing = new AbortController()
  tasks.remote = new RemoteDesk(caller, closing.signal)
  const finder = new Finder(
    federation.directory,
    (peer, hash) => caller.fetchSchema(peer, hash),
    () => new Ranking(node, federation.directory, settings, closing.signal)
  )
  const intents = new Intents(caller, finder)
  const call = intents.allow<CallOptions, any>(caller.call.bind(caller))
  const send = intents.allow<SendOptions, Task>(tasks.send.bind(tasks))
  const explainCall: ReachNode['explain'] = async (target, options) => {
    await federation.meetOwnerOf(target)
    if (!isIntent(target)) return explain(caller, target, options)
    return explain(caller, await intents.resolve(target.intent, { to: options?.to, waitForProvider: false }), options)
  }
  const teammates = new Teammates(caller, closing.signal, verifiers.openCredential)
  const audit = new AuditLog(node)
  events.subscribe((event) => audit.hear(event), { hearsWork: false })
  const warden = new Warden(node, audit, new Approvals(node, retained, audit, () => jobs.inbox))
  const jobs: Jobs = new Jobs(node, federation, warden, capabilities, retained, {
    call,
    callAll: (...nested) => callAll(caller, ...nested),
    send,
    cancelChildren: (keyRecord) => outbox.cancelChildren(keyRecord),
    isWanted: (sender, task) => askIfWanted(caller, sender, task),
    tokenFor: (...work) => caller.parents.issue(...work)
  })
  const provider = new Provider(node, jobs, discovery.catalog)
  const tally = new Tally(node)
  const publisher = new Publisher(caller, capabilities, tally)
  const running = new RunningNode({
    node,
    discovery,
    caller,
    jobs,
    provider,
    audit,
    outbox,
    tasks,
    finder,
    intents,
    call,
    send,
    explain: explainCall,
    publisher,
    subscriptions: new Subscriptions(node, capabilities, tally),
    graceMs: settings.graceMs,
    metrics: () => metrics(),
    closing,
    identityFor: (renewed) => verifiers.createIdentity(renewed, seed),
    async afterClose() {
      relaying.stop()
      await parts.afterClose?.()
    }
  })
  capabilities.onChange = (capability, isWithdrawn) => {
    discovery.presence.changed()
    if (capability.unavailable?.state === 'draining') caller.drained = id
    jobs.onCapability(capability, isWithdrawn)
  }
  warden.onChange = () => jobs.reviewWaiting()
  capabilities.checkName = (name) => checkMayOffer(self.principal, name)
  roster.onChange(() => shutOutTheBarred({ node, discovery, links: caller.links, provider, jobs }))
  let onLoaded!: () => void
  const host = { node, capabilities, closing: closing.signal, loaded: new Promise<void>((done) => (onLoaded = done)) }
  provideStatus(node, discovery, jobs, caller, tally)
  const isolation = new Isolation(node, discovery, closing.signal)
  const metrics = provideMetrics(host, { caller, tally, isolation, maxStoredBytes: settings.maxStoredBytes })
  provideTraceActions(host, caller, new Archive(outbox, jobs, tasks.local))
  provideProviderActions(host)
  provideRoutingActions(host, caller, explainCall)
  providePolicyActions(host, warden)
  provideApprovalActions(host, warden.approvals)
  provideAudit(host, audit)
  providePeers(host, discovery)
  provideMembers(host, discovery)
  provideRecordActions(host, discovery, caller)
  provideTrials(host, discovery, parts.seeds)
  providePartnerActions(host, federation)
  provideTaskActions(host, tasks.local)
  provideOutboxActions(host, tasks, settings.tags)

  try {
    await Promise.all([retained.load(), discovery.load(), roster.load()]).catch(damaged)
    for (const record of parts.teamRecords ?? []) roster.own.take(record)
    membership.throwIfRevoked()
    await jobs.load().catch(damaged)
    await network.start({
      ...relaying.listener,
      channel(protocol, channel) {
        if (protocol === 'relay') return relaying.accept(channel)
        if ((channel.peer.team !== team || protocol === 'partner') && !federation.accept(protocol, channel)) return
        if (protocol === 'link') provider.accept(channel)
        else discovery.neighbours.accept(channel)
      },
      refused: (peer, protocol) => federation.refuse(peer, 'protocol', { protocol }),
      gossip: (message) => discovery.reconciler.hearGossip(message)
    })
    // Not before: a health check may end while there is no network to publish on.
    capabilities.onStanding = () => discovery.presence.changed()
    await discovery.join()
    membership.review()
    await relaying.start(parts.via)
    if (!self.principal.limits?.relayOnly) federation.start()
    await outbox.load().catch(damaged)
    onLoaded()
    if (parts.reissue) membership.followKey(parts.reissue, (renewed) => running.renew(renewed))
    running.throwIfClosed()
  } catch (error) {
    await running.shutDown()
    throw error
  }
  return running.toPublic()
}
