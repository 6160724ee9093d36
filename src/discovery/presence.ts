/** This node's own manifest: publishing it, renewing it, and defending it. */
import { Chores } from '../protocol/chores.ts'
import { pack, unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { libraryError, type ReachError } from '../protocol/errors.ts'
import type { Timer } from '../protocol/ports.ts'
import { MAX_SEQUENCE, type Manifest, type Offer } from '../protocol/records.ts'
import { signRecord } from '../trust/signed-records.ts'
import { LEASE_MS, type Catalog, type Entry } from './catalog.ts'
import { createChain } from './pulse.ts'

/** Changes in quick succession share one manifest. */
const MIN_GAP_MS = 50
/** No honest count gets here. Following one that did would leave this key no numbers, where a lease merely ends. */
const LAST_SEQUENCE_FOLLOWED = MAX_SEQUENCE / 2

export interface PresenceOptions {
  tags: Record<string, string>
  /** What may change while the node runs. */
  standing(): Pick<Manifest, 'weight' | 'unavailable'>
  offers(): Offer[]
  events(): Offer[]
  published(own: Entry, change: 'manifest' | 'renewal' | 'beat'): void
  /** An older node is alive with the same key, so this one must go. */
  displaced(error: ReachError): void
}

export class Presence {
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly options: PresenceOptions
  private readonly chores: Chores
  private readonly startedAt: number
  private readonly sequenceKey: string
  private sequence = 0
  private chain: string[] = []
  private left = false
  private supersedes: Manifest['supersedes']
  private twin: string | undefined
  private publishedAt = -Infinity
  private isDue = false
  private renewal: Timer | undefined

  constructor(node: NodeContext, catalog: Catalog, options: PresenceOptions) {
    this.node = node
    this.catalog = catalog
    this.options = options
    this.chores = new Chores(node.clock)
    this.startedAt = node.clock.now()
    this.sequenceKey = `${node.self.principal.team}/sequence`
    catalog.onManifestOfSelf = (body) => this.meet(body)
    catalog.onSuspicionOfSelf = () => this.refute()
  }

  async load(): Promise<void> {
    const saved = await this.node.store.get(this.sequenceKey)
    this.sequence = saved ? Number(unpack(saved)) : 0
  }

  changed(): void {
    if (this.isDue) return
    this.isDue = true
    const waitMs = this.publishedAt + MIN_GAP_MS - this.node.clock.now()
    if (waitMs > 0) this.chores.after(waitMs, () => this.flush())
    else this.node.clock.soon(() => this.flush())
  }

  /** Publishes now what was going to be published in a moment. */
  flush(): void {
    if (this.isDue) this.publish()
  }

  publish({ isRenewal = false } = {}): void {
    if (this.chores.stopped) return
    const { clock, incarnation, network, random, self, store } = this.node
    const { tags } = this.options
    const events = this.left ? [] : this.options.events()
    this.chain = createChain(random)
    const record = signRecord(self, {
      kind: 'manifest',
      sequence: ++this.sequence,
      incarnation,
      anchor: this.chain[0],
      addresses: network.addresses(),
      tags,
      ...this.options.standing(),
      offers: this.left ? [] : this.options.offers(),
      ...(events.length > 0 && { events }),
      left: this.left,
      ...(this.supersedes && { supersedes: this.supersedes })
    })
    this.isDue = false
    this.publishedAt = clock.now()
    // If this write is lost, the next run meets the later record and steps past it.
    store.write([[this.sequenceKey, pack(this.sequence)]], { sync: false }).catch(() => {})
    this.catalog.put(record, LEASE_MS)
    this.options.published(this.catalog.get(self.principal.id)!, isRenewal ? 'renewal' : 'manifest')
    this.renewal?.cancel()
    this.renewal = this.chores.after((LEASE_MS / 3) * (1 - random.fraction() / 4), () =>
      this.publish({ isRenewal: true })
    )
  }

  leave(): void {
    this.left = true
    this.publish()
    this.stop()
  }

  stop(): void {
    this.chores.stop()
  }

  private refute(): void {
    if (this.chores.stopped) return
    const own = this.catalog.get(this.node.self.principal.id)!
    const { sequence, incarnation } = own.manifest.body
    const proof = this.chain[own.beat + 1]
    if (proof === undefined) return this.changed()
    this.catalog.advance(own, [sequence, incarnation, own.beat + 1, proof, false])
    this.options.published(own, 'beat')
  }

  private meet(body: Manifest): void {
    if (this.chores.stopped || body.sequence > LAST_SEQUENCE_FOLLOWED) return
    this.sequence = Math.max(this.sequence, body.sequence)
    if (body.incarnation !== this.node.incarnation) {
      // Each twin tells its age once, so both compare the same two numbers, and exactly one of them stops.
      if (this.supersedes?.incarnation !== body.incarnation) {
        this.supersedes = { incarnation: body.incarnation, uptimeMs: this.node.clock.now() - this.startedAt }
      }
      // Only a live node can have answered a manifest of this incarnation.
      if (body.supersedes?.incarnation === this.node.incarnation && this.twin !== body.incarnation) {
        this.twin = body.incarnation
        const olderByMs = body.supersedes.uptimeMs - this.supersedes.uptimeMs
        const mustYield = olderByMs === 0 ? body.incarnation > this.node.incarnation : olderByMs > 0
        this.reportTwin(body, mustYield)
        if (mustYield) return
      }
    }
    this.changed()
  }

  private reportTwin(twin: Manifest, mustYield: boolean): void {
    const error = libraryError(
      'DUPLICATE_IDENTITY',
      `Another live node, at ${twin.addresses[0]}, has this node's key, so a data folder was copied. ` +
        `The younger of the two, ${mustYield ? 'this' : 'that'} one, stops. Give each instance a folder of its own.`
    )
    this.node.events.problem(error)
    if (!mustYield) return
    this.stop()
    this.options.displaced(error)
  }
}
