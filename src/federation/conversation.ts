/**
 * One channel of the partner protocol. Both ends tell their addresses and their team's records. The end that was dialled
 * also shows the manifests that its team's nodes have signed for the dialler's team.
 */
import { z } from 'zod'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { PartnerRefusal } from '../protocol/events.ts'
import { frameMessage } from '../protocol/framing.ts'
import { limits } from '../protocol/limits.ts'
import type { Channel, PeerHint } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import type { TokenBucket } from '../protocol/token-bucket.ts'
import { WatchedChannel, type Ending } from '../protocol/watched-channel.ts'
import { kindOf, RecordExchange, type ExchangeOptions, type RecordMessage } from '../trust/record-exchange.ts'
import { addressesSchema } from './records.ts'

/** These cost a pass over all records, or a write. */
const COSTLY = new Set<unknown>(['here', 'team-summary', 'team-held'])

const peerId = z.string().max(64)
const messageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('here'), addresses: addressesSchema }),
  z.object({ kind: z.literal('manifest'), id: peerId, record: bytesSchema }),
  z.object({ kind: z.literal('gone'), id: peerId }),
  /** Every node that is running has been shown. */
  z.object({ kind: z.literal('level') }),
  z.object({ kind: z.literal('ping') })
])

export type PartnerMessage = z.infer<typeof messageSchema>

/** What all the conversations with one partner share. */
export interface ConversationHost extends Pick<ExchangeOptions, 'offers' | 'takes'> {
  node: NodeContext
  conversations: Set<Conversation>
  costlyMessages: TokenBucket
  unreadBytes: number
  met(hint: PeerHint): void
  refuse(caller: Principal, reason: PartnerRefusal): void
}

export interface ConversationListener {
  message?(message: PartnerMessage): void
  ended(): void
}

export class Conversation {
  readonly peer: Principal
  private readonly host: ConversationHost
  private readonly channel: Channel
  private readonly listener: ConversationListener
  private readonly watched: WatchedChannel
  private readonly records: RecordExchange
  private unreadBytes = 0
  private toldAddresses: string | undefined

  constructor(host: ConversationHost, channel: Channel, listener: ConversationListener) {
    const { node, offers, takes } = host
    this.peer = channel.peer
    this.host = host
    this.channel = channel
    this.listener = listener
    const send = (message: RecordMessage) => this.send(message)
    this.records = new RecordExchange(node.events, { peer: this.peer.id, offers, takes, send })
    host.conversations.add(this)
    this.watched = new WatchedChannel(node.clock, channel, {
      message: (raw) => this.receive(raw),
      tick: (isPingDue) => this.tick(isPingDue),
      drain: () => this.drained(),
      garbled: () => node.events.emit?.({ type: 'peer.garbled', peer: this.peer.id }),
      ended: () => this.ended()
    })
    this.records.begin()
  }

  /** Only if they are news, since the partner limits how often it hears them. */
  tellAddresses(): void {
    const addresses = this.host.node.network.addresses()
    if (this.toldAddresses !== addresses.join()) this.send({ kind: 'here', addresses })
    this.toldAddresses = addresses.join()
  }

  send(message: PartnerMessage | RecordMessage): void {
    if (this.watched.hasEnded) return
    if (this.unreadBytes > 0 && this.host.unreadBytes > limits.partner.heldBytes) return this.expel('limit')
    const bytes = frameMessage(message)
    if (this.channel.send(bytes)) return
    this.unreadBytes += bytes.length
    this.host.unreadBytes += bytes.length
  }

  expel(reason: PartnerRefusal): void {
    if (!this.watched.hasEnded) this.host.refuse(this.peer, reason)
    this.end()
  }

  end(how?: Ending): void {
    this.watched.end(how)
  }

  private ended(): void {
    this.records.stop()
    this.drained()
    this.host.conversations.delete(this)
    this.listener.ended()
  }

  private drained(): void {
    this.host.unreadBytes -= this.unreadBytes
    this.unreadBytes = 0
  }

  private tick(isPingDue: boolean): void {
    if (isPingDue) this.send({ kind: 'ping' })
    this.records.tick()
  }

  private receive(raw: unknown): void {
    const isCostly = COSTLY.has(kindOf(raw))
    if (isCostly && !this.host.costlyMessages.take(this.host.node.clock.now())) return this.expel('limit')
    const message = this.records.receive(raw) ? undefined : messageSchema.safeParse(raw).data
    if (message?.kind === 'here') this.host.met({ id: this.peer.id, addresses: message.addresses })
    else if (message) this.listener.message?.(message)
  }
}
