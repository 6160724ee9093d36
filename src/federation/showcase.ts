/** Shows a partner's nodes what this team's have signed for them. It collects that only while one of them listens. */
import type { Catalog } from '../discovery/catalog.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { SECOND } from '../protocol/limits.ts'
import type { Manifest } from '../protocol/records.ts'
import type { Conversation, PartnerMessage } from './conversation.ts'
import type { Partner } from './partners.ts'
import { isEmpty, isWithinGrant, shareOf } from './share.ts'

const ASK_AGAIN_MS = 2 * SECOND

export interface Exhibit {
  bytes: Uint8Array
  body: Manifest
}

export interface ShowcaseHost {
  node: NodeContext
  catalog: Catalog
  partner: Partner
  /** Never rejects. */
  manifestOf(teammate: string): Promise<Exhibit | undefined>
}

export class Showcase {
  private readonly host: ShowcaseHost
  private readonly chores: Chores
  private readonly guests = new Set<Conversation>()
  private readonly awaitingLevel = new Set<Conversation>()
  /** `from` is the team's manifest at the time when it was asked for. */
  private readonly exhibits = new Map<string, Exhibit & { from: Manifest | undefined }>()
  /** Those that the guests take to be running. */
  private readonly shown = new Set<string>()
  private readonly asking = new Set<string>()
  /** Those that gave nothing, which nobody waits for. */
  private readonly failing = new Set<string>()

  constructor(host: ShowcaseHost) {
    this.host = host
    this.chores = new Chores(host.node.clock)
  }

  welcome(guest: Conversation): void {
    if (this.guests.size === 0) this.reviewAll()
    this.guests.add(guest)
    this.awaitingLevel.add(guest)
    for (const [id, { bytes }] of this.exhibits) guest.send({ kind: 'manifest', id, record: bytes })
    this.tellLevel()
  }

  leave(guest: Conversation): void {
    this.guests.delete(guest)
    this.awaitingLevel.delete(guest)
  }

  onTeammate(id: string): void {
    if (this.guests.size > 0) this.review(id)
  }

  onGrant(): void {
    for (const [id, exhibit] of this.exhibits) {
      exhibit.from = undefined
      // Those who have it already cut it down themselves, and keep its node until the next one comes.
      if (!isWithinGrant(exhibit.body, this.host.partner)) this.exhibits.delete(id)
    }
    if (this.guests.size > 0) this.reviewAll()
  }

  stop(): void {
    this.chores.stop()
  }

  private reviewAll(): void {
    const listed = this.host.catalog.listed().map(({ id }) => id)
    for (const id of new Set([...this.shown, ...listed])) this.review(id)
  }

  /** The teammate's manifest, if it runs and has something for the partner. */
  private concerning(id: string): Manifest | undefined {
    const entry = this.host.catalog.get(id)
    return entry?.listed && !isEmpty(shareOf(entry.manifest.body, this.host.partner)) ? entry.manifest.body : undefined
  }

  private review(id: string): void {
    const from = this.concerning(id)
    if (from) return this.exhibits.get(id)?.from === from || this.asking.has(id) ? undefined : void this.ask(id, from)
    this.exhibits.delete(id)
    this.failing.delete(id)
    if (this.shown.delete(id)) this.tell({ kind: 'gone', id })
  }

  private async ask(id: string, from: Manifest): Promise<void> {
    const { partner } = this.host
    this.asking.add(id)
    const exhibit = await this.host.manifestOf(id)
    if (this.chores.stopped) return
    if (exhibit && isWithinGrant(exhibit.body, this.host.partner)) {
      const held = this.exhibits.get(id)
      this.exhibits.set(id, { ...exhibit, from: partner === this.host.partner ? from : undefined })
      this.failing.delete(id)
      this.shown.add(id)
      if (!held || Buffer.compare(held.bytes, exhibit.bytes) !== 0)
        this.tell({ kind: 'manifest', id, record: exhibit.bytes })
    } else if (this.concerning(id) === from) {
      this.failing.add(id)
      this.chores.after(ASK_AGAIN_MS, () => this.onTeammate(id))
    }
    this.asking.delete(id)
    if (!this.failing.has(id) || this.concerning(id) !== from) this.onTeammate(id)
    this.tellLevel()
  }

  private tell(message: PartnerMessage): void {
    for (const guest of this.guests) guest.send(message)
  }

  private tellLevel(): void {
    if ([...this.asking].some((id) => !this.failing.has(id))) return
    for (const guest of this.awaitingLevel) guest.send({ kind: 'level' })
    this.awaitingLevel.clear()
  }
}
