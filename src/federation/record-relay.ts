/** Spreads partners' records between two teammates, so that a node honours a revocation that another was told of. */
import { z } from 'zod'
import type { NodeContext } from '../protocol/context.ts'
import { kindOf, RecordExchange, type RecordMessage, type SharedRecords } from '../trust/record-exchange.ts'
import { activePartners, PARTNER } from './records.ts'

const KIND = 'partner-records'
const relayedSchema = z.object({ team: z.string(), message: z.unknown().optional() })

/** With no `message`, it says that its sender has just learnt of the partner, and has ignored what came earlier. */
export interface RelayedMessage {
  kind: typeof KIND
  team: string
  message?: RecordMessage
}

export class RecordRelay {
  private readonly node: NodeContext
  private readonly peer: string
  private readonly send: (message: RelayedMessage) => void
  private readonly narrow: (records: SharedRecords) => SharedRecords
  private readonly exchanges = new Map<string, RecordExchange>()
  private unwatch: (() => void) | undefined

  constructor(
    node: NodeContext,
    peer: string,
    send: RecordRelay['send'],
    narrow: RecordRelay['narrow'] = (all) => all
  ) {
    this.narrow = narrow
    this.node = node
    this.peer = peer
    this.send = send
  }

  begin(): void {
    const { own } = this.node.roster
    for (const [team] of activePartners(own)) this.beginFor(team)
    this.unwatch = own.watch(PARTNER, (team, terms) => {
      if (!terms || terms.isRemoved || this.exchanges.has(team)) return
      this.send({ kind: KIND, team })
      this.beginFor(team)
    })
  }

  tick(): void {
    for (const exchange of this.exchanges.values()) exchange.tick()
  }

  /** Returns false for a message that is not the relay's. */
  receive(raw: unknown): boolean {
    if (kindOf(raw) !== KIND) return false
    const { team = '', message } = relayedSchema.safeParse(raw).data ?? {}
    if (message !== undefined) this.exchanges.get(team)?.receive(message)
    else if (this.exchanges.has(team)) this.beginFor(team)
    return true
  }

  stop(): void {
    this.unwatch?.()
    for (const exchange of this.exchanges.values()) exchange.stop()
  }

  private beginFor(team: string): void {
    const { node, peer } = this
    const records = this.narrow(node.roster.of(team))
    const send = (message: RecordMessage) => this.send({ kind: KIND, team, message })
    const exchange = new RecordExchange(node.events, { peer, offers: records, takes: records, send })
    this.exchanges.get(team)?.stop()
    this.exchanges.set(team, exchange)
    exchange.begin()
  }
}
