/** Keeps one conversation open with some node of a partner, and so knows what the partner shows. */
import { backoffMs, sample } from '../protocol/chance.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import type { Channel, DialFailure, PeerHint, Target, Timer } from '../protocol/ports.ts'
import type { Contacts } from './contacts.ts'
import type { Conversation, ConversationListener, PartnerMessage } from './conversation.ts'
import { firstToAnswer } from './first-answer.ts'
import type { PartnerNodes } from './partner-nodes.ts'
import type { Partner } from './partners.ts'

const REDIAL = { initialMs: 250, maxMs: 10 * SECOND }
/** While work waits, the partner is dialled this often. */
const HURRIED_MS = SECOND
const LEVEL_WITHIN_MS = 10 * SECOND
const ASK_TEAM_EVERY_MS = 5 * SECOND
/** Of the card's addresses, and as many of those that were learnt. */
const DIALLED_PER_ROUND = 4

export interface LookoutHost {
  node: NodeContext
  partner: Partner
  nodes: PartnerNodes
  contacts: Contacts
  /** Resolves once this node has joined its own team. */
  joined: Promise<void>
  converse(channel: Channel, listener: ConversationListener): Conversation
  /** Where some teammates last saw the partner. */
  askTeam(): Promise<PeerHint[]>
  /** The state has become `level` or `failed`. */
  onOutcome(): void
}

export class Lookout {
  /** `failed` lasts through the redials, until one of them is level. */
  state: 'idle' | 'meeting' | 'level' | 'failed' = 'idle'
  failure: DialFailure | undefined
  private readonly host: LookoutHost
  private readonly chores: Chores
  /** Set while it waits to dial again. */
  private pause: { timer: Timer; since: number } | undefined
  private failures = 0
  private askedTeamAt = -Infinity
  /** A node that answered and then would not show anything must not be the first choice for ever. */
  private prefersCard = true

  constructor(host: LookoutHost) {
    this.host = host
    this.chores = new Chores(host.node.clock)
  }

  /** Whether there is nothing to wait for. */
  get hasMet(): boolean {
    return this.state === 'level' || this.state === 'failed'
  }

  /** Begins, or cuts a pause short. */
  want(): void {
    if (this.chores.stopped) return
    const isDue = this.pause && this.host.node.clock.now() - this.pause.since >= HURRIED_MS
    if (this.state !== 'idle' && !isDue) return
    // A refusal comes quickly, so work can wait to hear whether it still stands.
    if (this.state === 'idle' || this.failure === 'other-team') this.state = 'meeting'
    void this.meet()
  }

  /** There is news of the partner, so the last failure no longer counts. */
  retryNow(): void {
    if (!this.pause || this.chores.stopped) return
    this.state = 'meeting'
    void this.meet()
  }

  stop(): void {
    this.chores.stop()
  }

  private async meet(): Promise<void> {
    const { contacts, node } = this.host
    this.pause?.timer.cancel()
    this.pause = undefined
    await Promise.all([contacts.loaded, this.host.joined])
    let met = await this.dial(this.targets())
    if (typeof met === 'string' && !this.chores.stopped && node.clock.now() - this.askedTeamAt >= ASK_TEAM_EVERY_MS) {
      this.askedTeamAt = node.clock.now()
      const news = (await this.host.askTeam()).filter((hint) => contacts.remember(hint))
      if (news.length > 0) met = await this.dial(news.toReversed().slice(0, 2 * DIALLED_PER_ROUND))
    }
    if (typeof met === 'string') return this.fail(met)
    if (this.chores.stopped) return met.close()
    this.listen(met)
  }

  private targets(): Target[] {
    const { contacts, node, partner } = this.host
    const card = sample(node.random, partner.addresses, DIALLED_PER_ROUND).map((address) => ({ addresses: [address] }))
    const known = contacts.all()
    const learnt = [...known.splice(-1), ...sample(node.random, known, DIALLED_PER_ROUND - 1)]
    return this.prefersCard ? [...card, ...learnt] : [...learnt, ...card]
  }

  private dial(targets: Target[]): Promise<Channel | DialFailure> {
    const { id: team, ranges } = this.host.partner
    const guarded = targets.map((target) => ({ ...target, partner: { team, ranges } }))
    return firstToAnswer(this.host.node, guarded, () => !this.chores.stopped)
  }

  private listen(channel: Channel): void {
    const { nodes } = this.host
    /** Until the conversation is level. Then they replace, at one stroke, what an earlier one showed. */
    let shown: Set<string> | undefined = new Set()
    const message = (told: PartnerMessage) => {
      if (told.kind === 'level' && shown) {
        timer.cancel()
        this.settle(shown, undefined)
        shown = undefined
      }
      if (told.kind !== 'manifest' && told.kind !== 'gone') return
      const verdict = told.kind === 'manifest' && nodes.learn(told.id, told.record)
      if (verdict === 'forged') return conversation.expel(verdict)
      if (verdict === 'limit') return
      if (!shown) nodes.vouch(told.id, verdict === 'taken')
      else if (verdict === 'taken' && shown.size < limits.partner.nodes) shown.add(told.id)
      else shown.delete(told.id)
    }
    const ended = () => {
      timer.cancel()
      if (shown) this.prefersCard = !this.prefersCard
      if (shown) return this.fail('absent')
      this.state = 'meeting'
      this.dialLater()
    }
    const timer = this.chores.after(LEVEL_WITHIN_MS, () => conversation.end())
    const conversation = this.host.converse(channel, { message, ended })
  }

  private fail(reason: DialFailure): void {
    if (this.chores.stopped) return
    this.dialLater()
    this.settle([], reason)
  }

  private settle(running: Iterable<string>, failure: DialFailure | undefined): void {
    this.state = failure ? 'failed' : 'level'
    this.failure = failure
    if (!failure) this.failures = 0
    this.host.nodes.vouchFor(running)
    this.host.onOutcome()
  }

  private dialLater(): void {
    const { clock, random } = this.host.node
    const timer = this.chores.after(backoffMs(random, REDIAL, ++this.failures), () => void this.meet())
    this.pause = { timer, since: clock.now() }
  }
}
