/** The nodes that one partner shows to this team, each by the latest manifest that it has signed for this team. */
import { ContactCounts } from '../discovery/contact-counts.ts'
import { firstVersion, isNewer } from '../discovery/versions.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits, MINUTE } from '../protocol/limits.ts'
import type { Manifest } from '../protocol/records.ts'
import { TokenBucket } from '../protocol/token-bucket.ts'
import type { Known } from '../routing/directory.ts'
import type { SignedRecord } from '../trust/signed-records.ts'
import { localise } from './localise.ts'
import type { Partners } from './partners.ts'
import { isEmpty } from './share.ts'

export interface PartnerNodesHost {
  node: NodeContext
  partners: Partners
  /** Nothing, unless the record was signed for this team. */
  openForUs(bytes: Uint8Array): SignedRecord | undefined
  onNode(entry: Known, before: Manifest | undefined): void
}

interface Member extends Known {
  signed: SignedRecord
  subscriptions: Map<string, string>
}

export class PartnerNodes {
  private readonly host: PartnerNodesHost
  private readonly team: string
  /** Those that are not listed stay while there is room: for their addresses, and to tell a replay. */
  private readonly members = new Map<string, Member>()
  private readonly links = new ContactCounts((id) => {
    const member = this.members.get(id)
    if (member) this.relist(member)
  })
  private readonly checks: TokenBucket
  /** Those that the partner says are running. Nothing is listed until it has first spoken, or failed to. */
  private vouched: Set<string> | undefined
  private bytes = 0

  constructor(host: PartnerNodesHost, team: string) {
    this.host = host
    this.team = team
    this.checks = new TokenBucket({ calls: 4 * limits.partner.nodes, perMs: MINUTE }, host.node.clock.now())
  }

  get(id: string): Known | undefined {
    return this.members.get(id)
  }

  listed(): Known[] {
    return [...this.members.values()].filter(({ listed }) => listed)
  }

  /** The names that its subscriptions have here, and those that it is called by. */
  subscriptionsOf(id: string): ReadonlyMap<string, string> | undefined {
    return this.members.get(id)?.subscriptions
  }

  /** `id` is whose it is said to be. One that is older than what is held changes nothing. */
  learn(id: string, bytes: Uint8Array): 'taken' | 'forged' | 'limit' {
    const known = this.members.get(id)
    if (known && Buffer.compare(known.signed.bytes, bytes) === 0) return 'taken'
    if (!this.checks.take(this.host.node.clock.now())) return 'limit'
    const signed = this.host.openForUs(bytes)
    if (signed?.author.id !== id || signed.author.team !== this.team) return 'forged'
    if (known && !isNewer(firstVersion(signed.body), firstVersion(known.signed.body))) return 'taken'
    if (!this.makeRoom(bytes.length, known)) return 'limit'
    this.bytes += bytes.length - (known?.signed.bytes.length ?? 0)
    const member = known ?? { id, listed: false, manifest: signed, signed, subscriptions: new Map() }
    member.signed = signed
    this.members.set(id, member)
    this.refresh(member)
    return 'taken'
  }

  vouchFor(ids: Iterable<string>): void {
    this.vouched = new Set(ids)
    for (const member of this.members.values()) this.relist(member)
  }

  vouch(id: string, isRunning: boolean): void {
    const member = this.members.get(id)
    if (member && isRunning) this.vouched?.add(id)
    else this.vouched?.delete(id)
    if (member) this.relist(member)
  }

  unlistAll(): void {
    this.vouched = undefined
    for (const member of this.members.values()) this.relist(member)
  }

  /** A live link outranks what another node says. Returns the undoing. */
  holdContact(id: string): () => void {
    return this.links.hold(id)
  }

  /** Call when either team's records have changed. */
  review(): void {
    for (const member of this.members.values()) this.refresh(member)
  }

  private refresh(member: Member): void {
    const { partners } = this.host
    const { signed } = member
    const before = member.listed ? member.manifest.body : undefined
    const author = partners.introduce(signed.author)
    const partner = author && partners.of(author)
    if (partner) {
      const { body, subscriptions } = localise(signed.body, partners.withLimitsHere(author, partner), partner)
      Object.assign(member, { manifest: { ...signed, author, body }, subscriptions })
    } else {
      member.manifest = { ...member.manifest, body: { ...signed.body, offers: [], events: [] } }
      member.subscriptions = new Map()
    }
    member.listed = this.shouldList(member)
    if (before ?? member.listed) this.host.onNode(member, before)
  }

  private relist(member: Member): void {
    if (member.listed === this.shouldList(member)) return
    member.listed = !member.listed
    this.host.onNode(member, member.listed ? undefined : member.manifest.body)
  }

  private shouldList({ id, manifest: { author, body } }: Member): boolean {
    const isRunning = this.vouched !== undefined && (this.vouched.has(id) || this.links.has(id))
    return isRunning && !body.left && !isEmpty(body) && author.expiresAt > this.host.node.clock.date()
  }

  private makeRoom(bytes: number, known: Member | undefined): boolean {
    const { manifestBytes, nodes } = limits.partner
    const growth = bytes - (known?.signed.bytes.length ?? 0)
    const fits = () => (known !== undefined || this.members.size < nodes) && this.bytes + growth <= manifestBytes
    for (const member of this.members.values()) {
      if (fits()) break
      if (member.listed || member === known) continue
      this.members.delete(member.id)
      this.vouched?.delete(member.id)
      this.bytes -= member.signed.bytes.length
    }
    return fits()
  }
}
