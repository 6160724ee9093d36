/** What an invite lets its agent provide and call. */
import { z } from 'zod'
import { libraryError, quote } from '../protocol/errors.ts'
import { defaults, limits } from '../protocol/limits.ts'
import { eventRoleOf, fitsPattern, isBuiltIn, unqualified } from '../protocol/names.ts'
import type { InviteLimits, Principal } from '../protocol/principal.ts'
import type { Manifest } from '../protocol/records.ts'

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
    instances: z.int().min(1).max(limits.catalogNodes).optional(),
    relayOnly: z.boolean().optional()
  })
  .readonly() satisfies z.ZodType<InviteLimits>

export function instancesAllowed({ limits: allowed }: Principal): number {
  return allowed?.instances ?? defaults.instancesPerInvite
}

function allows(patterns: readonly string[] | undefined, name: string): boolean {
  return patterns?.some((pattern) => fitsPattern(pattern, name)) ?? true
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
  if (entry) return allows(allowed.provide, unqualified(entry.event))
  return isBuiltIn(name) || allows(allowed.call, name)
}

/** The manifest as far as its author's invite allows it. Every reader sees only this, so nothing can route to the rest. */
export function withinLimits(author: Principal, manifest: Manifest): Manifest {
  if (!author.limits) return manifest
  const isAllowed = (name: string) => mayOffer(author, name)
  const offers = manifest.offers
    .filter(({ name }) => isAllowed(name))
    .map((offer) => (offer.aliases ? { ...offer, aliases: offer.aliases.filter(isAllowed) } : offer))
  return { ...manifest, offers, events: manifest.events?.filter(({ name }) => isAllowed(name)) }
}

/** For an honest node, which would otherwise offer what nobody ever asks of it. */
export function checkMayOffer(self: Principal, name: string): void {
  if (mayOffer(self, name)) return
  const entry = eventRoleOf(name)
  const right = !entry || entry.role === 'publishes' ? 'provide' : 'call'
  const deed = !entry ? 'provide' : right === 'provide' ? 'publish' : 'subscribe to'
  throw libraryError('DENIED', describeLimit(self, right, deed, entry?.event ?? name))
}

export function describeRefusedRequest(caller: Principal, name: string): string {
  const entry = eventRoleOf(name)
  return entry ? describeLimit(caller, 'provide', 'publish', entry.event) : describeLimit(caller, 'call', 'call', name)
}

function describeLimit({ agent, limits: allowed }: Principal, right: 'provide' | 'call', deed: string, name: string) {
  const only = allowed?.[right]?.join(', ')
  return (
    `The invite of "${agent}" does not let it ${deed} ${quote(name)}${only ? `, only ${only}` : ''}. ` +
    `Give it one from \`reach invite\` with \`--${right}\` for that name.`
  )
}
