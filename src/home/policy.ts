/** Setting a team's policy, from a home that holds its key. */
import type { PolicyInput } from '../policy/schema.ts'
import { publishPolicy, type AppliedPolicy } from '../policy/signing.ts'
import { administer, type AdministerOptions } from './administer.ts'
import { unprovidedAmong, type Unprovided } from './unprovided.ts'

export { policySchema, ruleSchema, type PolicyInput } from '../policy/schema.ts'
export { preparePolicy, type AppliedPolicy } from '../policy/signing.ts'
export type { Mistake as PolicyMistake } from '../policy/mistakes.ts'

export interface PolicyOptions extends AdministerOptions {
  /** The text that it was read from, for `reach policy show`. */
  source?: string
}

/** Replaces the team's policy. One with a mistake is refused, and the old one stays in force. */
export function applyPolicy(
  policy: PolicyInput,
  { source, ...options }: PolicyOptions = {}
): Promise<AppliedPolicy & Unprovided> {
  return administer(options, async (admin) => {
    const applied = await publishPolicy(admin, policy, source)
    const named = policy.rules.flatMap(({ allow, deny }) => allow ?? deny ?? [])
    return { ...applied, ...(await unprovidedAmong(admin.node, named)) }
  })
}
