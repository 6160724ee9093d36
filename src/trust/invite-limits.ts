/** What an invite lets its agent provide and call. */
import { z } from 'zod'
import { limits } from '../protocol/limits.ts'
import { eventRoleOf, isBuiltIn } from '../protocol/names.ts'
import type { InviteLimits, Principal } from '../protocol/principal.ts'

/** A name, perhaps a partner's, or the beginning of one and `*`. */
const PATTERN = /^(?:[\p{L}\p{N}][\p{L}\p{M}\p{N}._/-]*\*?|\*)$/u

const patternsSchema = z
  .array(
    z
      .string()
      .refine(
        (pattern) => Buffer.byteLength(pattern) <= 256 && PATTERN.test(pattern),
        'expected a name such as "invoice.verify", or its beginning and a star, as in "invoice.*"'
      )
  )
  .max(limits.invitePatterns)
  .readonly()

export const inviteLimitsSchema = z
  .object({
    provide: patternsSchema.optional(),
    call: patternsSchema.optional(),
    instances: z.int().min(1).max(limits.catalogNodes).optional()
  })
  .readonly() satisfies z.ZodType<InviteLimits>

function allows(patterns: readonly string[] | undefined, name: string): boolean {
  return (
    patterns?.some((pattern) => (pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : pattern === name)) ??
    true
  )
}

/** Whether a name in its manifest counts. To subscribe to an event is to ask for it, and so counts as calling. */
export function mayOffer({ limits: allowed }: Principal, name: string): boolean {
  if (!allowed) return true
  const entry = eventRoleOf(name)
  if (entry) return allows(entry.role === 'publishes' ? allowed.provide : allowed.call, entry.event)
  return isBuiltIn(name) || allows(allowed.provide, name)
}

/** Whether its request for a name is taken. To deliver an event is to publish it, and so counts as providing. */
export function mayRequest({ limits: allowed }: Principal, name: string): boolean {
  if (!allowed) return true
  const entry = eventRoleOf(name)
  if (entry) return allows(allowed.provide, entry.event)
  return isBuiltIn(name) || allows(allowed.call, name)
}
