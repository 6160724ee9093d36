/** One end of a reservation. The hidden node pings, and the relay answers with where it is and who is there. */
import { z } from 'zod'
import { RecordRelay } from '../federation/record-relay.ts'
import { PARTNER } from '../federation/records.ts'
import { Chores } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { frameMessage, MessageReader } from '../protocol/framing.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import { PEER_ID } from '../protocol/names.ts'
import type { Channel } from '../protocol/ports.ts'
import { MEMBERSHIP_KINDS } from '../trust/membership-records.ts'
import { RecordExchange, type SharedRecords } from '../trust/record-exchange.ts'
import type { TeamRecord } from '../trust/team-record.ts'

/** In ticks of a second. Ticks are counted, not time, so that a pause of this node is not blamed on the other. */
const SILENT_AFTER_TICKS = 10
const UNREAD_BYTES = limits.allTeamRecordBytes

const messageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('ping') }),
  z.object({
    kind: z.literal('reserved'),
    addresses: z.array(z.string().max(300)).max(limits.addressesPerNode),
    guests: z.array(z.string().regex(PEER_ID)).max(limits.relay.introductions)
  })
])

export type LineMessage = z.infer<typeof messageSchema>

export interface LineListener {
  message(message: LineMessage): void
  tick?(ticks: number): void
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
  private readonly chores: Chores
  private readonly reader = new MessageReader()
  private readonly exchanges: Array<RecordExchange | RecordRelay> = []
  private ticks = 0
  private quietTicks = 0
  private unreadBytes = 0

  constructor(node: NodeContext, channel: Channel, listener: LineListener) {
    const { peer } = channel
    const self = node.self.principal
    this.channel = channel
    this.listener = listener
    this.chores = new Chores(node.clock)
    channel.listen({
      data: (chunk) => this.receive(chunk),
      drain: () => (this.unreadBytes = 0),
      closed: () => this.end()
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
    this.chores.every(SECOND, () => this.tick())
  }

  send(message: LineMessage): void {
    this.write(message)
  }

  end(how: 'close' | 'sever' = 'close'): void {
    if (this.chores.stopped) return
    this.chores.stop()
    for (const exchange of this.exchanges) exchange.stop()
    this.channel[how]()
    this.listener.ended()
  }

  private write(message: object): void {
    if (this.chores.stopped) return
    const bytes = frameMessage(message)
    if (!this.channel.send(bytes)) this.unreadBytes += bytes.length
    // An end that asks and does not read.
    if (this.unreadBytes > UNREAD_BYTES) this.end('sever')
  }

  private tick(): void {
    if (++this.quietTicks > SILENT_AFTER_TICKS) return this.end('sever')
    for (const exchange of this.exchanges) exchange.tick()
    this.listener.tick?.(++this.ticks)
  }

  private receive(chunk: Uint8Array): void {
    this.quietTicks = 0
    let messages: unknown[]
    try {
      messages = this.reader.read(chunk)
    } catch {
      return this.end()
    }
    for (const raw of messages) {
      if (this.chores.stopped || this.exchanges.some((exchange) => exchange.receive(raw))) continue
      const message = messageSchema.safeParse(raw).data
      if (message) this.listener.message(message)
    }
  }
}
