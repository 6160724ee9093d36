/** What the audit log holds, and which of a node's events go in it. */
import { z } from 'zod'
import type { Job } from '../delivery/providing/job.ts'
import { GRANT, PARTNER } from '../federation/records.ts'
import type { ReachEvent } from '../protocol/events.ts'
import { partnerIn } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'
import { TEAM_KEY } from '../trust/membership-records.ts'
import type { Roster } from '../trust/roster.ts'
import type { TeamRecords } from '../trust/team-records.ts'

export const auditKindSchema = z.enum(['refusal', 'partner', 'admin', 'approval'])

export const auditEntrySchema = z.object({
  /** Milliseconds since 1970, by the date of the node that wrote it. */
  at: z.number(),
  kind: auditKindSchema,
  type: z.string(),
  /** Who did it, as proven. */
  agent: z.string().optional(),
  peer: z.string().optional(),
  capability: z.string().optional(),
  traceId: z.string().optional(),
  detail: z.string(),
  /** Above 1, it stands for so many in the minute from `at`, and its fields are those of the first. */
  count: z.int()
})

export type AuditEntry = z.infer<typeof auditEntrySchema>
export type AuditKind = AuditEntry['kind']

export interface About extends Partial<Pick<AuditEntry, 'peer' | 'capability' | 'traceId' | 'detail'>> {
  caller?: Principal | undefined
  /** Who could cause any number of these, if not the caller. */
  source?: string
}

/** The operator actions that change something. A signed record is logged when it comes into force. */
export const CHANGES: ReadonlySet<string> = new Set(
  ['drain', 'resume', 'weight', 'breakers.reset', 'task.cancel', 'dead.replay', 'dead.discard'].map(
    (action) => `reach.${action}`
  )
)

/** What only the team's key, an operator or the node itself can cause. It has room of its own, and is never folded. */
export const OWN_TEAM = '/team'
const STRANGERS = '/strangers'

/** A partner can give itself any number of agents, and a stranger any number of peer IDs. */
export function sourceOf(caller: Pick<Principal, 'agent' | 'team'> | undefined): string {
  if (!caller) return STRANGERS
  return partnerIn(caller.agent) === undefined ? caller.agent : `${caller.team}/`
}

export function aboutJob({ caller, request, traceId }: Job): About {
  return { caller, capability: request.capability, traceId }
}

/** What a record says that its kind and name do not. It is the same at every node, so that `reach audit` can merge them. */
function gistOf(records: TeamRecords, kind: string, name: string): string | undefined {
  if (kind === GRANT.kind) {
    const { capabilities = [], events = [] } = records.get(GRANT, name) ?? {}
    return [...capabilities, ...events.map((event) => `${event} (event)`)].join(', ') || 'nothing'
  }
  const terms = kind === PARTNER.kind && records.get(PARTNER, name)
  if (terms) return `${terms.isRemoved ? 'removed' : 'added'} "${terms.name}"`
  return kind === TEAM_KEY.kind ? `key ${records.lineage.length}, with ${records.retired} retired` : undefined
}

export function entryFor(event: ReachEvent, roster: Roster): [AuditKind, About] | undefined {
  const { team } = roster.own
  switch (event.type) {
    case 'team.changed': {
      const { kind, name, removed, version } = event
      const records = roster.of(event.team)
      const gist = !removed && records.latest(kind, name)?.version === version && gistOf(records, kind, name)
      const detail = `${kind} ${name}: ${removed ? 'taken back in ' : ''}version ${version}${gist ? ` (${gist})` : ''}`
      return event.team === team
        ? ['admin', { detail, source: OWN_TEAM }]
        : ['partner', { detail: `${detail}, of the team ${event.team}`, source: `${event.team}/` }]
    }
    case 'invite.renewed':
      return ['admin', { detail: `${event.invite}, in place of ${event.previous}`, source: OWN_TEAM }]
    case 'peer.barred':
      return ['refusal', { caller: event.principal, detail: event.reason }]
    case 'peer.refused': {
      const { principal, peer, reason } = event
      // Anyone can make a team, and give its agents any names.
      const isKnown = principal && (principal.team === team || partnerIn(principal.agent) !== undefined)
      return ['refusal', { caller: isKnown ? principal : undefined, peer, detail: reason }]
    }
    case 'record.refused':
      return ['refusal', { peer: event.peer, detail: event.reason, source: '/records' }]
    case 'partner.refused': {
      const { caller, capability, protocol, reason } = event
      return ['refusal', { caller, capability, detail: protocol ? `${reason} ${protocol}` : reason }]
    }
    default:
      return undefined
  }
}
