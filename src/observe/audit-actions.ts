/** `reach.audit`: the latest entries of one node's audit log. */
import { z } from 'zod'
import type { AuditLog } from '../audit/audit-log.ts'
import { auditEntrySchema, auditKindSchema, type AuditEntry } from '../audit/entries.ts'
import { limits } from '../protocol/limits.ts'
import { partnerIn } from '../protocol/names.ts'
import type { ActionHost } from './host.ts'

const querySchema = z
  .strictObject({
    kind: auditKindSchema.optional(),
    /** An agent, or a partner for all of its agents. */
    agent: z.string().optional(),
    /** By the date of the node that is asked. */
    withinMs: z.number().positive().optional(),
    limit: z.int().min(1).max(limits.audit.entries).default(100)
  })
  .prefault({})

export function provideAudit({ node, capabilities }: ActionHost, audit: AuditLog): void {
  const options = {
    description: "The latest refusals, partners' calls, changes and approvals at one node",
    input: querySchema,
    output: z.object({ entries: z.array(auditEntrySchema) })
  }
  capabilities.provideBuiltIn('reach.audit', options, async (query: z.output<typeof querySchema>) => {
    const since = node.clock.date() - (query.withinMs ?? Infinity)
    const isWanted = ({ at, kind, agent = '' }: AuditEntry) =>
      at >= since &&
      kind === (query.kind ?? kind) &&
      [undefined, agent, partnerIn(agent) ?? agent].includes(query.agent)
    return { entries: (await audit.read()).filter(isWanted).slice(-query.limit) }
  })
}
