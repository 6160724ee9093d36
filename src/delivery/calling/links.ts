/** All of this node's links, and what they need of discovery: addresses, and a peer that the catalog lacks. */
import { providerKey } from '../../discovery/advertiser.ts'
import type { Discovery } from '../../discovery/discovery.ts'
import type { Federation } from '../../federation/federation.ts'
import { Chores, within } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import type { Frame } from '../../protocol/envelopes.ts'
import { limits } from '../../protocol/limits.ts'
import type { Bar, Channel, PeerHint } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import { loopbackPair } from '../loopback.ts'
import type { Leg } from './leg.ts'
import { SILENT_AFTER_TICKS, TICK_MS, type LinkState } from './line.ts'
import { Link, type LinkHost } from './link.ts'

const SILENCE_MS = SILENT_AFTER_TICKS * TICK_MS
/** The longer a search has gone on, the less often the DHT is asked. */
const LOOKUP_GAP = { leastMs: 500, mostMs: 30_000 }
const HINTS_PER_LOOKUP = 16
const ASK_DHT_EVERY_FAILURES = 10

export interface LinksListener {
  /** A link may now take work that it could not, or the reverse. */
  onLinksChanged(link: Link): void
  onLegEnded(leg: Leg): void
  onVacancy(link: Link, capability: string, slots: number): void
}

export class Links implements LinkHost {
  readonly node: NodeContext
  readonly chores: Chores
  readonly federation: Federation
  listener!: LinksListener
  private readonly discovery: Discovery
  private readonly acceptOwn: (channel: Channel) => void
  private readonly links = new Map<string, Link>()
  private readonly hints = new WeakMap<Link, readonly string[]>()
  private readonly contacts = new Map<Link, () => void>()
  private readonly dialsAwaited = new WeakMap<Link, { ended: Promise<unknown>; end: () => void }>()
  private readonly lookups = new Set<string>()
  private readonly questions = new Map<number, { link: Link; answer(held: boolean): void }>()
  private serial = 0
  private isTicking = false

  constructor(node: NodeContext, discovery: Discovery, federation: Federation, acceptOwn: (channel: Channel) => void) {
    this.node = node
    this.discovery = discovery
    this.federation = federation
    this.acceptOwn = acceptOwn
    this.chores = new Chores(node.clock)
    discovery.catalog.onChange(({ id, suspected, listed }) => {
      const link = this.links.get(id)
      // An idle link would otherwise vouch for a dead peer for as long as it stayed open.
      if (suspected) link?.tell({ kind: 'ping' }, { expectsReply: true })
      else if (listed) link?.retryNow()
    })
    federation.directory.onChange(({ id, listed, manifest }) => {
      if (listed && manifest.author.team !== node.self.principal.team) this.links.get(id)?.retryNow()
    })
  }

  all(): Link[] {
    return [...this.links.values()]
  }

  peek(peer: string): Link | undefined {
    return this.links.get(peer)
  }

  hasSilentLeg(test: (leg: Leg) => boolean): boolean {
    for (const link of this.links.values()) if (link.hasSilentLeg(test)) return true
    return false
  }

  mayReach(peer: string): boolean {
    const state = this.links.get(peer)?.state
    return state !== 'down' && state !== 'silent'
  }

  to(peer: string): Link {
    let link = this.links.get(peer)
    if (!link) {
      this.links.set(peer, (link = new Link(peer, this)))
      if (!this.isTicking) this.tickSoon()
    }
    return link
  }

  /** Whether the peer can be reached, known within the time that silence takes to count. */
  async reach(peer: string): Promise<boolean> {
    const link = this.to(peer)
    link.want()
    if (link.state === 'connecting') await this.endOfDial(link)
    return link.state === 'up'
  }

  /** False too if the peer is out of reach. */
  async holdsKey(peer: string, key: string): Promise<boolean> {
    while (await this.reach(peer)) {
      const link = this.to(peer)
      const id = ++this.serial
      const answered = new Promise<boolean>((answer) => this.questions.set(id, { link, answer }))
      link.tell({ kind: 'ask-key', id, key }, { expectsReply: true })
      // A peer that is alive and slow is asked again.
      const held = await within(this.chores, SILENCE_MS + 2 * TICK_MS, answered)
      this.questions.delete(id)
      if (held !== undefined) return held
    }
    return false
  }

  /** The DHT's answers are only hints. A link to each brings its signed manifest, and that is what counts. */
  lookUpProviders(capability: string, searchedMs: number): void {
    if (this.lookups.has(capability)) return
    this.lookups.add(capability)
    const gapMs = Math.min(LOOKUP_GAP.mostMs, Math.max(LOOKUP_GAP.leastMs, searchedMs / 4))
    let hints = 0
    const follow = (hint: PeerHint) => {
      if (hint.id === this.node.self.principal.id || ++hints > HINTS_PER_LOOKUP || this.chores.stopped) return
      const link = this.to(hint.id)
      this.hints.set(link, hint.addresses)
      link.want()
    }
    void this.node.network
      .findProviders(providerKey(this.node, capability), follow)
      .then(() => this.chores.after(gapMs, () => this.lookups.delete(capability)))
  }

  shutOut(barOn: (peer: Principal) => Bar | undefined): void {
    for (const link of this.links.values()) {
      const bar = link.principal && barOn(link.principal)
      if (bar) link.shutOut(bar)
    }
  }

  /** Why a provider that was given a task will never answer for it, if that is so. */
  finalBarOn({ id, agent, badge }: { id: string; agent: string; badge?: string | undefined }): Bar | undefined {
    // One that is in the catalog has a sound invite, if not the one that it had then.
    const bar =
      badge === undefined || this.discovery.catalog.get(id) ? undefined : this.node.roster.barOnBadge(badge, agent)
    return bar === 'suspended' ? undefined : bar
  }

  stop(): void {
    this.chores.stop()
    for (const link of this.links.values()) link.close()
  }

  async open(link: Link, fresh: boolean): Promise<Channel> {
    const { clock, network, self } = this.node
    if (link.peer !== self.principal.id) {
      const target = this.federation.targetOf(link.peer) ?? { id: link.peer, addresses: this.addressesOf(link) }
      return network.open(target, 'link', { fresh })
    }
    const [near, far] = loopbackPair(clock, self.principal)
    this.acceptOwn(far)
    return near
  }

  nextLinkNumber(): number {
    return ++this.serial
  }

  onState(link: Link, before: LinkState): void {
    const { peer, state } = link
    this.dialsAwaited.get(link)?.end()
    this.contacts.get(link)?.()
    this.contacts.delete(link)
    if (state === 'up') this.contacts.set(link, this.federation.directory.holdContact(peer))
    if (state === 'up' || state === 'silent') this.node.events.emit?.({ type: `link.${state}`, peer })
    else if (before === 'up' || before === 'silent') this.node.events.emit?.({ type: 'link.down', peer })
    this.listener.onLinksChanged(link)
  }

  onDialFailed(link: Link): void {
    // A partner watches its own nodes, and is in no DHT of this team's.
    if (this.federation.targetOf(link.peer)) return
    const { catalog, neighbours } = this.discovery
    const entry = catalog.get(link.peer)
    if (entry?.listed && !neighbours.isUnreached(entry)) void neighbours.checkOn(entry)
    if (link.failedDials % ASK_DHT_EVERY_FAILURES !== 1 || entry?.manifest.body.left) return
    void this.node.network.findPeer(link.peer).then((addresses) => {
      const tried = this.addressesOf(link)
      if (addresses.every((address) => tried.some((known) => known.startsWith(address)))) return
      this.hints.set(link, addresses)
      link.retryNow()
    })
  }

  onLegEnded(leg: Leg): void {
    this.listener.onLegEnded(leg)
  }

  onFrame(link: Link, frame: Frame): void {
    if (frame.kind === 'manifest') {
      this.discovery.reconciler.learn({ id: link.peer, manifest: frame.record, leaseMs: frame.leaseMs })
    } else if (frame.kind === 'vacant') {
      this.listener.onVacancy(link, frame.capability, frame.slots)
    } else if (frame.kind === 'has-key') {
      const question = this.questions.get(frame.id)
      if (question?.link === link) question.answer(frame.held)
    }
  }

  private endOfDial(link: Link): Promise<unknown> {
    let awaited = this.dialsAwaited.get(link)
    if (!awaited) {
      let end!: () => void
      const changed = new Promise<void>((resolve) => (end = resolve))
      awaited = { end, ended: within(this.chores, SILENCE_MS, changed).then(() => this.dialsAwaited.delete(link)) }
      this.dialsAwaited.set(link, awaited)
    }
    return awaited.ended
  }

  private addressesOf(link: Link): string[] {
    const listed = this.discovery.catalog.get(link.peer)?.manifest.body.addresses ?? []
    const hinted = (this.hints.get(link) ?? []).filter((hint) => !listed.some((address) => address.startsWith(hint)))
    return [...listed, ...hinted.slice(-limits.addressesPerNode)]
  }

  private tickSoon(): void {
    this.chores.after(TICK_MS, () => {
      for (const link of this.links.values()) {
        link.tick()
        if (!link.isUnused) continue
        link.close()
        this.links.delete(link.peer)
      }
      this.isTicking = false
      if (this.links.size > 0) this.tickSoon()
    })
    this.isTicking = true
  }
}
