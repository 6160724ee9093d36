/** Which names in an invite's limits a partner needs in order to enforce them: its own, and those granted to it. */
import { fitsPattern, partnerIn } from '../protocol/names.ts'
import type { Opens } from '../trust/sealed-names.ts'
import type { TeamRecords } from '../trust/team-records.ts'
import { GRANT, PARTNER } from './records.ts'

interface Audience {
  name: string | undefined
  granted: { capabilities: Iterable<string>; events: Iterable<string> } | undefined
}

export function opensFor({ name, granted }: Audience): Opens {
  const names = [...(granted?.capabilities ?? []), ...(granted?.events ?? [])]
  return (right, pattern) =>
    right === 'provide'
      ? names.some((each) => fitsPattern(pattern, each))
      : pattern === '*' || (name !== undefined && partnerIn(pattern) === name)
}

export function opensForTeam(own: TeamRecords, team: string): Opens {
  return opensFor({ name: own.get(PARTNER, team)?.name, granted: own.get(GRANT, team) })
}
