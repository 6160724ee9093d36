/** `reach.trace`, `reach.traces` and `reach.trace.part`. */
import { z } from 'zod'
import type { Context } from '../../api.ts'
import type { Caller } from '../../delivery/calling/caller.ts'
import { ReachError } from '../../protocol/errors.ts'
import { MINUTE, SECOND } from '../../protocol/limits.ts'
import { isOperatorOf } from '../../protocol/principal.ts'
import type { ActionHost } from '../host.ts'
import type { Archive, Listing } from './archive.ts'
import { Gathering, type Search } from './gather.ts'
import { traceIdSchema } from './records.ts'
import { partSchema, summarySchema, traceSchema } from './schemas.ts'

const byId = z.strictObject({ id: traceIdSchema })

export const traceSearchSchema = byId.extend({
  everywhere: z.boolean().default(false).describe('Ask every node, even if the trace seems whole without.'),
  waitMs: z
    .number()
    .min(1)
    .max(MINUTE)
    .default(10 * SECOND)
    .describe('How long to spend on asking.')
})

export const traceListingSchema = z.strictObject({
  only: z.enum(['failed', 'tasks']).optional(),
  capability: z.string().optional(),
  limit: z.int().min(1).max(1000).default(50)
})

export function provideTraceActions(
  { node, capabilities, loaded }: ActionHost,
  caller: Caller,
  archive: Archive
): void {
  capabilities.provideBuiltIn(
    'reach.trace.part',
    { description: "One node's records of a trace", input: byId, output: partSchema },
    ({ id }: { id: string }) => loaded.then(() => archive.partOf(id)),
    'agent'
  )
  capabilities.provideBuiltIn(
    'reach.traces',
    {
      description: "One node's latest calls, tasks and jobs",
      input: traceListingSchema.prefault({}),
      output: z.array(summarySchema)
    },
    (listing: Listing) => archive.list(listing),
    'agent'
  )
  capabilities.provideBuiltIn(
    'reach.trace',
    {
      description: 'Gathers a trace from the nodes involved, by its id or by that of a task',
      input: traceSearchSchema,
      output: traceSchema
    },
    async (search: Search, ctx: Context) => {
      const { principal } = node.self
      // It asks as itself, so it must not lend its role to an instance of its agent that lacks it.
      if (isOperatorOf(principal, principal) && !isOperatorOf(ctx.caller, principal))
        throw new ReachError('DENIED', "An operator's node gathers traces only for operators.", { outcome: 'not-run' })
      await loaded
      return new Gathering(caller, search, ctx.signal).run(archive)
    },
    'agent'
  )
}
