/** The providing side's links: greets each, and keeps one session per caller. */
import type { Catalog } from '../../discovery/catalog.ts'
import { Chores, until } from '../../protocol/chores.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { REQUEST, type Hello } from '../../protocol/envelopes.ts'
import { limits, MINUTE, SECOND } from '../../protocol/limits.ts'
import type { Channel } from '../../protocol/ports.ts'
import type { Principal } from '../../protocol/principal.ts'
import type { Wire } from '../wire.ts'
import type { Jobs } from './jobs.ts'
import { Session } from './session.ts'

const HELLO_TIMEOUT_MS = 30 * SECOND
const REVIEW_ANSWERS_MS = 50
/** A caller's pings wait behind its own upload, so it is told unasked that its bytes are arriving. */
const REASSURE_EVERY_MS = 500
/** How long a closing node waits for callers to take their last answers, and then to hang up. */
const HANDOVER_MS = SECOND

export class Provider {
  private readonly node: NodeContext
  private readonly jobs: Jobs
  private readonly catalog: Catalog
  private readonly chores: Chores
  private readonly sessions = new Map<string, Session>()
  private readonly withNewAnswers = new Set<Session>()
  private readonly partners = new Map<string, NonNullable<Session['ofPartner']>>()
  private sessionsMade = 0

  constructor(node: NodeContext, jobs: Jobs, catalog: Catalog) {
    this.node = node
    this.jobs = jobs
    this.catalog = catalog
    this.chores = new Chores(node.clock)
    this.chores.every(MINUTE, () => this.dropSessions(node.clock.now()))
    catalog.onChange(({ id }) => {
      if (id === node.self.principal.id) for (const { wire } of this.sessions.values()) this.sendManifest(wire)
    })
  }

  accept(channel: Channel): void {
    if (this.chores.stopped) return channel.close()
    const { clock } = this.node
    let session: Session | undefined
    let hasFenced = false
    let reassuredAt = clock.now()
    const helloTimer = this.chores.after(HELLO_TIMEOUT_MS, () => wire.close())
    const wire: Wire = this.jobs.federation.wire('providing', channel, {
      frame: (frame) => {
        if (frame.kind === 'bye') return session && this.drop(session)
        if (this.chores.stopped) return session ? undefined : wire.close()
        if (session && frame.kind === REQUEST && !hasFenced) {
          hasFenced = true
          this.fenceEarlierRuns(session)
        }
        if (session) return session.receive(frame)
        helloTimer.cancel()
        session = frame.kind === 'hello' ? this.greet(channel, wire, frame) : undefined
        if (!session) wire.close()
      },
      heard: () => {
        if (!session || clock.now() - reassuredAt < REASSURE_EVERY_MS) return
        reassuredAt = clock.now()
        wire.send({ kind: 'pong' })
      },
      closed: () => {
        helloTimer.cancel()
        if (session?.wire === wire) session.disconnect()
      }
    })
  }

  shutOut(isBarred: (caller: Principal) => unknown): void {
    for (const session of this.sessions.values()) if (isBarred(session.caller)) this.drop(session)
  }

  async stop(): Promise<void> {
    const linked = () => [...this.sessions.values()].filter(({ wire }) => wire)
    await until(this.node.clock, HANDOVER_MS, () => linked().every(({ isSettled }) => isSettled))
    this.chores.stop()
    for (const session of this.sessions.values()) session.saveUnconfirmed(true)
    // `bye` says that what has no answer never started.
    const told = linked().filter(({ hasAnsweredAll }) => hasAnsweredAll)
    for (const { wire } of told) wire?.send({ kind: 'bye' })
    // The caller hangs up first: a socket that is closed with requests unread is reset, and the `bye` lost with it.
    await until(this.node.clock, HANDOVER_MS, () => told.every(({ wire }) => !wire))
    for (const session of linked()) {
      session.wire?.close()
      session.wire = undefined
    }
  }

  private greet({ peer }: Channel, wire: Wire, hello: Hello): Session | undefined {
    // It may have been shut out since its channel opened.
    if (peer.id !== this.node.self.principal.id && this.node.roster.barOn(peer)) return undefined
    const key = `${peer.id}/${hello.incarnation}`
    let session = this.sessions.get(key)
    if (session && hello.link <= session.link) return undefined
    if (!session) {
      const isPartner = peer.team !== this.node.self.principal.team
      if (isPartner && !this.makeRoomFor(peer.team)) return undefined
      if (this.sessions.size >= limits.sessions) this.dropSessions(Infinity, ({ isSettled }) => isSettled)
      if (this.sessions.size >= limits.sessions) return undefined
      const token = `${this.node.incarnation}.${++this.sessionsMade}`
      session = new Session(this.jobs, peer, hello.incarnation, token, this.reviewSoon)
      if (isPartner)
        this.partners.set(peer.team, (session.ofPartner = this.partners.get(peer.team) ?? { exchanges: 0 }))
      this.sessions.set(key, session)
    }
    // It may have taken a new invite.
    session.caller = peer
    // First, so that the caller routes by what is true now, even if gossip has told it nothing.
    this.sendManifest(wire)
    session.resume(wire, hello)
    return session
  }

  /** A partner can make any number of nodes. All partners together leave the team half of the sessions. */
  private makeRoomFor(partner: string): boolean {
    const hasRoom = () => {
      const teams = [...this.sessions.values()].flatMap(({ caller, ofPartner }) => (ofPartner ? caller.team : []))
      const theirs = teams.filter((other) => other === partner)
      return theirs.length < limits.partner.sessions && teams.length < limits.sessions / 2
    }
    if (!hasRoom()) this.dropSessions(Infinity, ({ isSettled, ofPartner }) => isSettled && ofPartner !== undefined)
    return hasRoom()
  }

  /**
   * A data folder has one process at a time, so the caller's other incarnations are dead, and nothing stalled on their
   * links may run. This waits for a request, since a hello may itself be a stalled one.
   */
  private fenceEarlierRuns(current: Session): void {
    for (const session of this.sessions.values()) {
      if (session.caller.id === current.caller.id && session !== current) this.drop(session)
    }
  }

  private sendManifest(wire: Wire | undefined): void {
    const own = this.catalog.get(this.node.self.principal.id)
    if (own)
      wire?.send({ kind: 'manifest', record: own.manifest.bytes, leaseMs: own.expiresAt - this.node.clock.now() })
  }

  private readonly reviewSoon = (session: Session): void => {
    if (this.withNewAnswers.size === 0) this.chores.after(REVIEW_ANSWERS_MS, () => this.reviewAnswers())
    this.withNewAnswers.add(session)
  }

  private reviewAnswers(): void {
    const sessions = [...this.withNewAnswers]
    this.withNewAnswers.clear()
    for (const session of sessions) if (session.saveUnconfirmed()) this.reviewSoon(session)
  }

  /** Always safe: a caller that comes back finds another token, and is told no more than can be proved. */
  private dropSessions(expiredBy: number, may: (session: Session) => boolean = () => true): void {
    for (const session of this.sessions.values()) {
      if (!session.wire && session.keepUntil <= expiredBy && may(session)) this.drop(session)
    }
  }

  private drop(session: Session): void {
    session.end()
    this.sessions.delete(`${session.caller.id}/${session.incarnation}`)
  }
}
