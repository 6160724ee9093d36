/** A team's policy, as it is written and as it is signed. */
import { z } from 'zod'
import { limits } from '../protocol/limits.ts'
import { isBuiltIn, isQualified, SHORT_NAME } from '../protocol/names.ts'
import { rateSchema } from '../protocol/token-bucket.ts'
import type { RecordKind } from '../trust/team-record.ts'
import { DAYS, HOURS, isTimeZone } from './windows.ts'

function oneOrMore<Item extends z.ZodType>(item: Item) {
  const list = z.array(item).min(1, 'expected at least one').max(limits.policy.namesPerList)
  return z.preprocess((given: z.input<Item> | ReadonlyArray<z.input<Item>>) => [given].flat(), list)
}

const CAPABILITIES = /^(?:[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,127}\*?|\*)$/u
const FIELD = /^(?:[^.*[\]]+|\*)(?:\.(?:[^.*[\]]+|\*))*$/

const capabilities = oneOrMore(
  z
    .string()
    .regex(CAPABILITIES, 'expected one of this team\'s capabilities, or its beginning and a star, as in "invoice.*"')
    .refine((name) => !isBuiltIn(name), 'is an operator action. The operator role decides those, and no policy')
)

function memberNames(example: string) {
  const isSound = (pattern: string) => {
    const name = pattern.replace(/\*$/, (_star, at: number) => (at === 0 || pattern[at - 1] === '/' ? 'x' : ''))
    return SHORT_NAME.test(name) || isQualified(SHORT_NAME, name)
  }
  const advice = `expected a name such as "${example}" or "partner/${example}", which may end in a star`
  return oneOrMore(z.string().refine(isSound, advice))
}

const callersShape = {
  agents: memberNames('billing').optional(),
  roles: memberNames('finance').optional(),
  teams: oneOrMore(z.string().regex(SHORT_NAME, "expected this team's name, or a partner's")).optional()
}

/** For a capability that names its callers in code. */
export const callersSchema = z
  .strictObject(callersShape)
  .refine(({ agents, roles, teams }) => agents ?? roles ?? teams, 'expected `agents`, `roles` or `teams`')

const windowSchema = z.strictObject({
  days: oneOrMore(z.string().regex(DAYS, 'expected a day or a span of days, as in sat or mon-fri')).optional(),
  hours: z
    .string()
    .regex(HOURS, 'expected a span such as 09:00-17:30')
    .refine((span) => !/^0?(\S+?) *- *0?\1$/.test(span), 'expected a span that ends at another time than it begins')
    .optional(),
  timeZone: z.string().refine(isTimeZone, 'expected the name of a time zone, such as Europe/Berlin or UTC')
})

const fields = oneOrMore(
  z
    .string()
    .max(256)
    .regex(FIELD, 'expected a field, or a path such as customer.email. A list needs no step of its own')
)

/** Strict, so that a node which does not know a key refuses calls, and does not ignore a restriction. */
export const ruleSchema = z.strictObject({
  name: z.string().min(1).max(100).optional(),
  allow: capabilities.optional(),
  deny: capabilities.optional(),
  ...callersShape,
  during: oneOrMore(windowSchema).optional(),
  rateLimit: rateSchema.extend({ shared: z.boolean().optional() }).optional(),
  only: fields.optional(),
  strip: fields.optional(),
  approval: z.boolean().optional()
})

export const policySchema = z.strictObject({
  default: z.enum(['allow', 'deny'], 'expected allow or deny').default('allow'),
  rules: z.array(ruleSchema).max(limits.policy.rules, `expected at most ${limits.policy.rules} rules`)
})

export const signedPolicySchema = policySchema.extend({
  /** The id of each team that it names, so that a partner's rules follow it to a new name. */
  teams: z.array(z.tuple([z.string(), z.string()])),
  /** The file that it was read from, with its comments. */
  source: z.string().optional()
})

export type Callers = z.output<typeof callersSchema>
export type Rule = z.output<typeof ruleSchema>
export type Policy = z.output<typeof policySchema>
export type PolicyInput = z.input<typeof policySchema>
export type SignedPolicy = z.output<typeof signedPolicySchema>

/** It stays in the team. */
export const POLICY: RecordKind<SignedPolicy> = { kind: 'policy', schema: signedPolicySchema }
export const CURRENT_POLICY = 'current'
