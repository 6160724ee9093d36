/** The records that two partners' keys have signed for each other: who is shut out, newer keys, and grants. */
import type { NodeContext } from '../protocol/context.ts'
import { limits, MINUTE } from '../protocol/limits.ts'
import { TokenBucket } from '../protocol/token-bucket.ts'
import { MEMBERSHIP_KINDS } from '../trust/membership-records.ts'
import type { ExchangeOptions } from '../trust/record-exchange.ts'
import { readTeamRecord, type TeamRecord } from '../trust/team-record.ts'
import type { TeamRecords } from '../trust/team-records.ts'
import { GRANT } from './records.ts'

const isMeantFor = (team: string, { kind, name }: TeamRecord) =>
  MEMBERSHIP_KINDS.includes(kind) || (kind === GRANT.kind && name === team)

export function offeredTo(partner: string, own: TeamRecords): ExchangeOptions['offers'] {
  return {
    current: () => own.current().filter((record) => isMeantFor(partner, record)),
    onNews: (listener) => own.onNews((record, source) => isMeantFor(partner, record) && listener(record, source))
  }
}

/** Each is stored by every node of this team, so their size, number and rate are all bounded. */
export function takenFrom(partner: string, { clock, roster, self }: NodeContext): ExchangeOptions['takes'] {
  const { recordBytes, records, recordsPerMinute } = limits.partner
  const theirs = roster.of(partner)
  const checks = new TokenBucket({ calls: recordsPerMinute, perMs: MINUTE, burst: records }, clock.now())
  return {
    current: () => theirs.current(),
    take(bytes, source) {
      const record = readTeamRecord(bytes)
      if (!record || !isMeantFor(self.principal.team, record)) return 'forged'
      const held = theirs.latest(record.kind, record.name)
      if (held?.digest === record.digest) return 'known'
      const growth = bytes.length - (held?.bytes.length ?? 0)
      const fits = (held !== undefined || theirs.count < records) && theirs.bytes + growth <= recordBytes
      return fits && checks.take(clock.now()) ? theirs.take(bytes, source) : 'full'
    }
  }
}
