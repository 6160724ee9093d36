/**
 * Keeps one peer in step with a team's records, over a channel that carries other messages too. News is sent at once.
 * On connecting, and now and then, each end sends a hash of all that it has; an end that holds other records lists
 * them, and is sent the rest. A team with no records sends nothing.
 */
import { z } from 'zod'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import { asBuffer, digestOf } from '../protocol/codec.ts'
import type { EventStream } from '../protocol/events.ts'
import { limits } from '../protocol/limits.ts'
import type { TeamRecord } from './team-record.ts'
import type { Reception, TeamRecords } from './team-records.ts'

const COMPARE_EVERY_TICKS = 60
/** Of a digest. So cut, those of twice the records that a team may have fit in one message. */
const MARK_BYTES = 8
const MOST_MARKS = 2 * limits.teamRecords

const messageSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('team-summary'), hash: z.string() }),
  z.object({ kind: z.literal('team-held'), marks: bytesSchema }),
  z.object({ kind: z.literal('team-records'), records: z.array(bytesSchema) })
])

export type RecordMessage = z.infer<typeof messageSchema>

export type SharedRecords = Pick<TeamRecords, 'current' | 'onNews' | 'take'>

export interface ExchangeOptions {
  peer: string
  /** What the peer is told of, and where what it tells goes. Between teammates they are the same. */
  offers: Pick<TeamRecords, 'current' | 'onNews'>
  takes: Pick<TeamRecords, 'current' | 'take'>
  send(message: RecordMessage): void
}

/** Says whose a message is, on a channel that several share, before any of them parses it. */
export const kindOf = (raw: unknown) => (raw as { kind?: unknown } | null | undefined)?.kind

const markOf = ({ digest }: TeamRecord) => digest.slice(0, 2 * MARK_BYTES)
const summaryOf = (records: TeamRecord[]) => digestOf(records.map(markOf).toSorted().join(''))

/** In their order, and each batch small enough for one message. */
export function inBatches(records: TeamRecord[]): Uint8Array[][] {
  const batches: Uint8Array[][] = []
  let room = 0
  for (const { bytes } of records) {
    if (bytes.length > room) {
      batches.push([])
      room = limits.teamRecordBytes
    }
    batches.at(-1)!.push(bytes)
    room -= bytes.length
  }
  return batches
}

export class RecordExchange {
  private readonly events: EventStream
  private readonly options: ExchangeOptions
  private readonly reported = new Set<Reception>()
  private unwatch: (() => void) | undefined
  private isStopped = false
  private ticks = 0

  constructor(events: EventStream, options: ExchangeOptions) {
    this.events = events
    this.options = options
  }

  begin(): void {
    this.unwatch = this.options.offers.onNews((record, source) => {
      if (source !== this) this.send([record])
    })
    this.compare()
  }

  /** Call once a second. */
  tick(): void {
    if (++this.ticks % COMPARE_EVERY_TICKS === 0) this.compare()
  }

  /** Returns false for a message that is not the exchange's. */
  receive(raw: unknown): boolean {
    const kind = kindOf(raw)
    if (typeof kind !== 'string' || !kind.startsWith('team-')) return false
    const message = this.isStopped ? undefined : messageSchema.safeParse(raw).data
    if (message?.kind === 'team-summary') this.listHeld(message.hash)
    else if (message?.kind === 'team-held') this.sendAllBut(asBuffer(message.marks))
    else if (message) this.take(message.records)
    return true
  }

  stop(): void {
    this.isStopped = true
    this.unwatch?.()
  }

  private compare(): void {
    const offered = this.options.offers.current()
    if (offered.length > 0) this.options.send({ kind: 'team-summary', hash: summaryOf(offered) })
  }

  private listHeld(theirHash: string): void {
    const held = this.options.takes.current()
    if (summaryOf(held) === theirHash) return
    this.options.send({ kind: 'team-held', marks: Buffer.from(held.slice(0, MOST_MARKS).map(markOf).join(''), 'hex') })
  }

  private sendAllBut(marks: Buffer): void {
    const theirs = new Set<string>()
    for (let at = 0; at < marks.length; at += MARK_BYTES) theirs.add(marks.toString('hex', at, at + MARK_BYTES))
    this.send(this.options.offers.current().filter((record) => !theirs.has(markOf(record))))
  }

  private send(records: TeamRecord[]): void {
    for (const batch of inBatches(records)) this.options.send({ kind: 'team-records', records: batch })
  }

  private take(records: Uint8Array[]): void {
    for (const bytes of records) {
      const reason = this.options.takes.take(bytes, this)
      if (reason === 'news' || reason === 'known') continue
      if (!this.reported.has(reason)) this.events.emit?.({ type: 'record.refused', peer: this.options.peer, reason })
      this.reported.add(reason)
      // No honest peer passes on a forgery, and each costs the check of a signature.
      if (reason === 'forged') return this.stop()
    }
  }
}
