/** The kinds of team record that say who is a member. They travel first, and go to partners too. */
import { z } from 'zod'
import { digestOf } from '../protocol/codec.ts'
import type { RecordKind } from './team-record.ts'

/** Signed by the newest key. `retired` counts the keys, from the first, whose signatures are now worth nothing. */
export const TEAM_KEY: RecordKind<{ retired: number }> = { kind: 'key', schema: z.object({ retired: z.int().min(0) }) }
export const CURRENT_KEY = 'current'

/** Stands for an agent's name in these records, so that partners are not handed the team's names. */
export const agentTag = (team: string, agent: string) => digestOf(`${team}/${agent}`)

/** The name behind a tag, for the team's own logs. It stays in the team. */
export const AGENT_NAME: RecordKind<string> = { kind: 'agent-name', schema: z.string() }

/** Named for an agent's tag. It revokes the agent's invites whose serial is not above its version. */
export const REVOKED_AGENT: RecordKind<true> = { kind: 'revoked-agent', schema: z.literal(true) }

/** Named for an invite's id. */
export const REVOKED_INVITE: RecordKind<true> = { kind: 'revoked-invite', schema: z.literal(true) }

/** Named for an agent's tag. It holds whatever the invite. */
export const SUSPENDED: RecordKind<true> = { kind: 'suspended', schema: z.literal(true) }

export const MEMBERSHIP_KINDS: readonly string[] = [TEAM_KEY, REVOKED_AGENT, REVOKED_INVITE, SUSPENDED].map(
  ({ kind }) => kind
)
