/** What is known of an invite once it has been issued: all but its secret and its addresses. */
import { z } from 'zod'
import { inviteLimitsSchema } from './invite-limits.ts'

export const issuedSchema = z.object({
  invite: z.string(),
  agent: z.string(),
  roles: z.array(z.string()).readonly(),
  expiresAt: z.number(),
  serial: z.number(),
  lineage: z.array(z.string()).readonly(),
  limits: inviteLimitsSchema.optional()
})

export type Issued = z.infer<typeof issuedSchema>
