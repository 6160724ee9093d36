import { RecordRelay, type RelayedMessage } from '../federation/record-relay.ts'
import type { NodeContext } from '../protocol/context.ts'
import { frameMessage, MessageReader } from '../protocol/framing.ts'
import { limits } from '../protocol/limits.ts'
import type { Channel } from '../protocol/ports.ts'
import { RecordExchange, type RecordMessage } from '../trust/record-exchange.ts'
import { catalogMessageSchema, type CatalogMessage } from './catalog-messages.ts'
import type { Counterpart, Reconciler } from './reconciler.ts'

/** In ticks of a second. Ticks are counted, not time, so that a pause of this node is not blamed on the other. */
const RECONCILE_EVERY_TICKS = 4
/** While changes come in a crowd, catalogs always differ, and mostly by what is on its way already. */
const IN_A_CROWD_EVERY_TICKS = 4 * RECONCILE_EVERY_TICKS
const SILENT_AFTER_TICKS = 12
/** The end that was chosen gives the other the time of a dial to come back, so that they do not both redial. */
const CHOOSER_SILENT_AFTER_TICKS = SILENT_AFTER_TICKS + 8

/** A member that this node reconciles catalogs with. Their regular comparison is also how each watches the other. */
export class Neighbour implements Counterpart {
  readonly id: string
  /** This node chose the other, so it leads the rounds and may drop it. */
  readonly chosen: boolean
  isLevel = false
  ticks = 0

  private readonly channel: Channel
  private readonly reconciler: Reconciler
  private readonly ended: (onPurpose: boolean) => void
  private readonly teamRecords: RecordExchange
  private readonly partnerRecords: RecordRelay
  private quietTicks = 0
  private backlogBytes = 0
  private isOpen = true

  constructor(node: NodeContext, channel: Channel, chosen: boolean, reconciler: Reconciler, ended: Neighbour['ended']) {
    this.id = channel.peer.id
    this.chosen = chosen
    this.channel = channel
    this.reconciler = reconciler
    this.ended = ended
    const { own } = node.roster
    const send = (message: RecordMessage) => this.send(message)
    this.teamRecords = new RecordExchange(node.events, { peer: this.id, offers: own, takes: own, send })
    this.partnerRecords = new RecordRelay(node, this.id, (message) => this.send(message))
    const reader = new MessageReader()
    channel.listen({
      data: (chunk) => {
        this.quietTicks = 0
        let messages: unknown[] = []
        try {
          messages = reader.read(chunk)
        } catch {
          node.events.emit?.({ type: 'peer.garbled', peer: this.id })
          this.end('close', true)
        }
        for (const raw of messages) {
          if (!this.teamRecords.receive(raw) && !this.partnerRecords.receive(raw))
            this.receive(catalogMessageSchema.safeParse(raw).data)
        }
      },
      drain: () => (this.backlogBytes = 0),
      closed: () => this.end('close', false)
    })
    // First, so that revocations arrive ahead of manifests.
    this.teamRecords.begin()
    this.partnerRecords.begin()
    if (chosen) reconciler.begin(this)
  }

  send(message: CatalogMessage | RecordMessage | RelayedMessage): void {
    // A neighbour that asks and does not read is dropped at the next tick.
    if (!this.isOpen || this.backlogBytes > limits.catalogBytes) return
    const bytes = frameMessage(message)
    if (!this.channel.send(bytes)) this.backlogBytes += bytes.length
  }

  levelled(): void {
    this.isLevel = true
  }

  tick(): void {
    this.teamRecords.tick()
    this.partnerRecords.tick()
    const isSilent = ++this.quietTicks > (this.chosen ? SILENT_AFTER_TICKS : CHOOSER_SILENT_AFTER_TICKS)
    if (isSilent || this.backlogBytes > limits.catalogBytes) this.end('sever', false)
    else if (++this.ticks % RECONCILE_EVERY_TICKS === 0 && this.chosen) this.beginRound()
  }

  drop(): void {
    this.send({ kind: 'bye' })
    this.end('close', true)
  }

  private beginRound(): void {
    if (this.ticks % IN_A_CROWD_EVERY_TICKS === 0 || !this.reconciler.news.isCrowded) this.reconciler.begin(this)
    // Asking for nothing still draws an answer, so each end sees that the other lives.
    else this.send({ kind: 'want', ids: [], last: true })
  }

  private receive(message: CatalogMessage | undefined): void {
    if (!message || !this.isOpen) return
    if (message.kind === 'bye') this.end('close', true)
    else this.reconciler.receive(this, message)
  }

  private end(how: 'close' | 'sever', onPurpose: boolean): void {
    if (!this.isOpen) return
    this.isOpen = false
    this.teamRecords.stop()
    this.partnerRecords.stop()
    this.channel[how]()
    this.ended(onPurpose)
  }
}
