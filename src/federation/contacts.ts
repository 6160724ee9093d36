/** Where a partner's nodes were last seen, kept on disk, for when the addresses on its card no longer answer. */
import { z } from 'zod'
import { Chores } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { setWithin } from '../protocol/collections.ts'
import type { NodeContext } from '../protocol/context.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import { PEER_ID } from '../protocol/names.ts'
import type { PeerHint } from '../protocol/ports.ts'
import { addressesSchema } from './records.ts'

const SAVE_AFTER_MS = SECOND

/** Oldest first. */
export const contactsSchema = z
  .array(z.object({ id: z.string().regex(PEER_ID), addresses: addressesSchema.readonly() }))
  .max(limits.partner.contacts)

export class Contacts {
  /** Resolves once what is on disk has been read. */
  readonly loaded: Promise<void>
  private readonly node: NodeContext
  private readonly key: string
  private readonly chores: Chores
  private known = new Map<string, readonly string[]>()
  private isSaveDue = false

  constructor(node: NodeContext, team: string) {
    this.node = node
    this.key = `${node.self.principal.team}/contacts/${team}`
    this.chores = new Chores(node.clock)
    // The card and teammates can tell them again, so an unreadable entry is no reason to stop.
    this.loaded = this.load().catch(() => {})
  }

  all(): PeerHint[] {
    return Array.from(this.known, ([id, addresses]) => ({ id, addresses })).slice(-limits.partner.contacts)
  }

  /** Returns whether it was news. */
  remember({ id, addresses }: PeerHint): boolean {
    if (addresses.length === 0 || this.known.get(id)?.join() === addresses.join()) return false
    this.known.delete(id)
    setWithin(limits.partner.contacts, this.known, id, addresses)
    if (!this.isSaveDue) this.chores.after(SAVE_AFTER_MS, () => void this.save())
    this.isSaveDue = true
    return true
  }

  async stop(): Promise<void> {
    this.chores.stop()
    await this.loaded
    if (this.isSaveDue) await this.save()
  }

  private async load(): Promise<void> {
    const stored = await this.node.store.get(this.key)
    const saved = stored ? contactsSchema.parse(unpack(stored)) : []
    this.known = new Map([...saved.map(({ id, addresses }) => [id, addresses] as const), ...this.known])
  }

  private async save(): Promise<void> {
    this.isSaveDue = false
    await this.node.store.write([[this.key, pack(this.all())]], { sync: false }).catch(() => {})
  }
}
