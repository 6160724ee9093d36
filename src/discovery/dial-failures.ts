/** Why a dial failed, in words that follow the address and say what to do. */
import { limits } from '../protocol/limits.ts'
import type { CircuitLimit, DialFailure } from '../protocol/ports.ts'

const behindFullRelay = (most: number, whose: string) =>
  `is behind a relay that is at its limit of ${most} circuits ${whose}. Add a relay, or open a direct path`

export const FULL_RELAY_EXPLANATIONS: Record<CircuitLimit, string> = {
  'team-full': behindFullRelay(limits.relay.circuits, 'for its own team'),
  'partner-full': behindFullRelay(limits.partner.circuits, 'for one partner'),
  'node-full': behindFullRelay(limits.relay.circuitsPerNode, 'to or from one node'),
  'share-full': behindFullRelay(limits.relay.circuitsPerNode / 2, 'from other teams to one node')
}

export const DIAL_EXPLANATIONS: Record<DialFailure, string> = {
  ...FULL_RELAY_EXPLANATIONS,
  absent: 'has no node listening',
  silent: 'does not answer',
  self: 'is this node',
  barred: 'may not be dialled',
  certificate:
    'has a TLS certificate that is expired, not for that name, or of an unknown issuer. NODE_EXTRA_CA_CERTS adds one',
  vacant: 'is a relay that no other member has reached yet',
  'other-team': "belongs to another team. Join with an invite from that team, or give an address of this team's",
  expired:
    "finds this node's invite expired, or has an expired one itself. Check both dates, and renew with `reach invite`",
  invalid: 'and this node cannot verify each other. Join with a new invite from `reach invite`',
  version: 'runs a version of agent-reach with another wire protocol. Upgrade the older one',
  twin: "has this node's own key, so a data folder was copied. Give each instance a folder of its own",
  revoked: "says that this node's invite is revoked. Join with a new one from `reach invite`",
  suspended: 'says that this agent is suspended. `reach unsuspend <agent>` ends that',
  retired: "says that the team key that signed this node's invite is retired. Join with a new one from `reach invite`",
  surplus:
    "says that this node's invite has all the instances that it may. Stop one, or use `reach invite --instances`",
  shunned: 'has been shut out of the team'
}

/** The failures that a person must mend, since redialling will not. */
export const REFUSAL_CODES: Partial<Record<DialFailure, string>> = {
  'other-team': 'WRONG_TEAM',
  expired: 'INVALID_INVITE',
  invalid: 'INVALID_INVITE',
  version: 'INCOMPATIBLE',
  twin: 'DUPLICATE_IDENTITY',
  revoked: 'REVOKED',
  suspended: 'SUSPENDED',
  retired: 'REVOKED',
  surplus: 'TOO_MANY_INSTANCES'
}
