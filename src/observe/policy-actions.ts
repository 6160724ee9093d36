/** `reach.policy.*`: the policy in force at one node, and what it would make of a call. */
import { z } from 'zod'
import { denierAt, Rulebook, type Who } from '../policy/rulebook.ts'
import { CURRENT_POLICY, POLICY, ruleSchema, signedPolicySchema } from '../policy/schema.ts'
import { teamNamesOf } from '../policy/signing.ts'
import type { Warden } from '../policy/warden.ts'
import { quote, ReachError } from '../protocol/errors.ts'
import { CAPABILITY_NAME, isBuiltIn, isQualified, partnerIn, SHORT_NAME } from '../protocol/names.ts'
import { GRANT } from '../federation/records.ts'
import type { ActionHost } from './host.ts'

const shownSchema = signedPolicySchema.omit({ teams: true }).extend({ version: z.int() }).nullable()

const questionSchema = z.strictObject({
  capability: z
    .string()
    .regex(CAPABILITY_NAME, "expected one of this team's capabilities")
    .refine((name) => !isBuiltIn(name), 'is an operator action, which no policy decides'),
  /** A partner's is "partner/agent". */
  agent: z
    .string()
    .refine(
      (name) => SHORT_NAME.test(name) || isQualified(SHORT_NAME, name),
      'expected a name such as "billing" or "partner/billing"'
    ),
  roles: z.array(z.string()).max(32).default([]),
  /** Milliseconds since 1970. Defaults to now. */
  at: z.number().min(0).max(8.64e15).optional(),
  /** A policy to try, in place of the one in force. */
  draft: signedPolicySchema.optional()
})

const decisionSchema = z.object({
  isAllowed: z.boolean(),
  /** `callers` is the capability's own option, and `grant` is the lack of one. */
  decidedBy: z.enum(['rule', 'default', 'no-policy', 'callers', 'grant']),
  /** Its number counts from 1. */
  rule: ruleSchema.extend({ number: z.int() }).optional(),
  needsApproval: z.boolean(),
  /** Whether this node provides it, and so knows its aliases and its own options. */
  isProvided: z.boolean()
})

export type ShownPolicy = z.infer<typeof shownSchema>
export type PolicyDecision = z.infer<typeof decisionSchema>

export function providePolicyActions({ node, capabilities }: ActionHost, warden: Warden): void {
  const { own } = node.roster

  function show(): ShownPolicy {
    const policy = own.get(POLICY, CURRENT_POLICY)
    if (!policy && !warden.rulebook) return null
    if (!policy) throw new ReachError('INCOMPATIBLE', 'This node cannot read the policy. Upgrade it.', { final: true })
    const { teams: _teams, ...shown } = policy
    return { ...shown, version: own.latest(POLICY.kind, CURRENT_POLICY)!.version }
  }

  function teamOf(agent: string): string {
    const partner = partnerIn(agent)
    if (partner === undefined) return own.team
    const [, id] = teamNamesOf(own, '').find(([name]) => name === partner) ?? []
    if (id !== undefined) return id
    const message = `This team has no partner ${quote(partner)}. \`reach federate list\` shows them.`
    throw new ReachError('INVALID_INPUT', message, { outcome: 'not-run', final: true })
  }

  function check({ capability, agent, roles, at, draft }: z.output<typeof questionSchema>): PolicyDecision {
    const who: Who = { agent, roles, team: teamOf(agent) }
    const definition = capabilities.get(capability)?.definition
    const denied = { isAllowed: false, needsApproval: false, isProvided: definition !== undefined }
    if (who.team !== own.team && !own.get(GRANT, who.team)?.capabilities.includes(capability))
      return { ...denied, decidedBy: 'grant' }
    if (!warden.isListed(who, definition)) return { ...denied, decidedBy: 'callers' }
    const allowed = { ...denied, isAllowed: true, needsApproval: definition?.approval === true }
    const rulebook = draft ? new Rulebook(draft, own.team) : warden.rulebook
    const standing = rulebook?.standingOf(who, definition?.offer ?? { name: capability })
    if (!standing) return { ...allowed, decidedBy: 'no-policy' }
    const denier = denierAt(standing, at ?? node.clock.date())
    const { label: _label, number, ...rule } = denier ?? standing.rule
    const outcome = denier ? denied : { ...allowed, needsApproval: allowed.needsApproval || rule.approval === true }
    return number ? { ...outcome, decidedBy: 'rule', rule: { ...rule, number } } : { ...outcome, decidedBy: 'default' }
  }

  capabilities.provideBuiltIn('reach.policy.show', { description: 'The policy in force', output: shownSchema }, show)
  capabilities.provideBuiltIn(
    'reach.policy.check',
    { description: 'Which rule would decide a call', input: questionSchema, output: decisionSchema },
    check
  )
}
