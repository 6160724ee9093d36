/**
 * Some of the catalog's addresses, on disk. After a restart they are whom to dial first, but no node is listed on the
 * disk's word: it may have died in the meantime with nobody there to see.
 */
import { z } from 'zod'
import { Chores } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { under } from '../protocol/journal.ts'
import { SECOND } from '../protocol/limits.ts'
import type { Change, PeerHint } from '../protocol/ports.ts'
import type { Catalog, Entry } from './catalog.ts'

const SAVE_AFTER_MS = SECOND
/** One that answers is enough, so the disk's work need not grow with the team. */
const PEERS_SAVED = 128
const savedSchema = z.object({ addresses: z.array(z.string()), leaseEnds: z.number() })

/** An unreadable entry is no reason not to start, since peers can tell it again. */
function readSaved(value: Uint8Array): z.infer<typeof savedSchema> | undefined {
  try {
    return savedSchema.parse(unpack(value))
  } catch {
    return undefined
  }
}

export class CatalogArchive {
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly chores: Chores
  private readonly prefix: string
  private readonly saved = new Map<string, Entry['manifest']>()
  private readonly changed = new Set<string>()

  constructor(node: NodeContext, catalog: Catalog) {
    this.node = node
    this.catalog = catalog
    this.chores = new Chores(node.clock)
    this.prefix = `${node.self.principal.team}/catalog/`
    catalog.onChange((entry) => entry.id !== node.self.principal.id && this.consider(entry))
  }

  /** The nodes that had not left, and whose leases have not run out since. */
  async load(): Promise<PeerHint[]> {
    const peers: PeerHint[] = []
    for (const [key, value] of await this.node.store.range(under(this.prefix))) {
      const id = key.slice(this.prefix.length)
      const saved = readSaved(value)
      if (!saved || saved.leaseEnds <= this.node.clock.date()) this.markChanged(id)
      else peers.push({ id, addresses: saved.addresses })
    }
    return peers
  }

  stop(): Promise<void> {
    this.chores.stop()
    return this.save()
  }

  private consider(entry: Entry): void {
    const { id, manifest } = entry
    const saved = this.saved.get(id)
    if (manifest.body.left || this.catalog.get(id) !== entry) this.saved.delete(id)
    else if (saved ? saved !== manifest : this.saved.size < PEERS_SAVED) this.saved.set(id, manifest)
    else return
    this.markChanged(id)
  }

  private markChanged(id: string): void {
    if (this.changed.size === 0) this.chores.after(SAVE_AFTER_MS, () => void this.save())
    this.changed.add(id)
  }

  private async save(): Promise<void> {
    if (this.changed.size === 0) return
    const { clock, store } = this.node
    const changes = [...this.changed].map((id): Change => {
      const entry = this.saved.has(id) && this.catalog.get(id)
      if (!entry) return [this.prefix + id, undefined]
      const leaseEnds = clock.date() + entry.expiresAt - clock.now()
      return [this.prefix + id, pack({ addresses: entry.manifest.body.addresses, leaseEnds })]
    })
    this.changed.clear()
    // Peers can tell all of this again, so a failed write loses nothing.
    await store.write(changes, { sync: false }).catch(() => {})
  }
}
