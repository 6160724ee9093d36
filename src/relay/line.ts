/** One end of a reservation. The hidden node pings, and the relay answers with where it is and who is there. */
import { z } from 'zod'
import { RecordRelay } from '../federation/record-relay.ts'
import { PARTNER } from '../federation/records.ts'
import type { NodeContext } from '../protocol/context.ts'
import { frameMessage } from '../protocol/framing.ts'
import { limits } from '../protocol/limits.ts'
import { PEER_ID } from '../protocol/names.ts'
import type { Channel } from '../protocol/ports.ts'
import { WatchedChannel, type Ending } from '../protocol/watched-channel.ts'
import { MEMBERSHIP_KINDS } from '../trust/membership-records.ts'
import { RecordExchange, type SharedRecords } from '../trust/record-exchange.ts'
import type { TeamRecord } from '../trust/team-record.ts'

const UNREAD_BYTES = limits.allTeamRecordBytes

const messageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('ping') }),
  z.object({ kind: z.literal('full'), limit: z.int().min(0) }),
  z.object({
    kind: z.literal('reserved'),
    addresses: z.array(z.string().max(300)).max(limits.addressesPerNode),
    guests: z.array(z.string().regex(PEER_ID)).max(limits.relay.introductions)
  })
])

export type LineMessage = z.infer<typeof messageSchema>

export interface LineListener {
  message(message: LineMessage): void
  tick(isPingDue: boolean): void
  ended(): void
}

/** What a gate needs. Grants, policy and agents' names would tell of the catalog. */
function forTheGate(records: SharedRecords): SharedRecords {
  const isNeeded = ({ kind }: TeamRecord) => kind === PARTNER.kind || MEMBERSHIP_KINDS.includes(kind)
  return {
    current: () => records.current().filter(isNeeded),
    onNews: (listener) => records.onNews((record, source) => isNeeded(record) && listener(record, source)),
    take: (bytes, source) => records.take(bytes, source)
  }
}

export class Line {
  private readonly channel: Channel
  private readonly listener: LineListener
  private readonly watched: WatchedChannel
  private readonly exchanges: Array<RecordExchange | RecordRelay> = []
  private unreadBytes = 0

  constructor(node: NodeContext, channel: Channel, listener: LineListener) {
    const { peer } = channel
    const self = node.self.principal
    this.channel = channel
    this.listener = listener
    this.watched = new WatchedChannel(node.clock, channel, {
      message: (raw) => this.receive(raw),
      tick: (isPingDue) => {
        for (const exchange of this.exchanges) exchange.tick()
        listener.tick(isPingDue)
      },
      drain: () => (this.unreadBytes = 0),
      ended: () => {
        for (const exchange of this.exchanges) exchange.stop()
        listener.ended()
      }
    })
    // A relay-only node has no neighbours to tell it whom to shut out.
    if (peer.team === self.team && (peer.limits?.relayOnly || self.limits?.relayOnly)) {
      const own = forTheGate(node.roster.own)
      const send = (message: object) => this.write(message)
      this.exchanges.push(
        new RecordExchange(node.events, { peer: peer.id, offers: own, takes: own, send }),
        new RecordRelay(node, peer.id, send, forTheGate)
      )
    }
    for (const exchange of this.exchanges) exchange.begin()
  }

  send(message: LineMessage): void {
    this.write(message)
  }

  end(how?: Ending): void {
    this.watched.end(how)
  }

  private write(message: object): void {
    if (this.watched.hasEnded) return
    const bytes = frameMessage(message)
    if (!this.channel.send(bytes)) this.unreadBytes += bytes.length
    // An end that asks and does not read.
    if (this.unreadBytes > UNREAD_BYTES) this.end('sever')
  }

  private receive(raw: unknown): void {
    if (this.exchanges.some((exchange) => exchange.receive(raw))) return
    const message = messageSchema.safeParse(raw).data
    if (message) this.listener.message(message)
  }
}
