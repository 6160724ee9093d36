/** `reach policy apply`, `show` and `check`. */
import type { PolicyDecision, ReachNode, ShownPolicy } from 'agent-reach'
import { applyPolicy, preparePolicy, type AdministerOptions, type PartnerInfo } from 'agent-reach/admin'
import { stringify } from 'yaml'
import { report } from '../cli/confirmation.ts'
import { ANSWER_MS } from '../cli/each-node.ts'
import { counted } from '../common/words.ts'
import { ExitCode, UsageError } from '../failure.ts'
import { throwIfCutOff, visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { note, print } from '../terminal.ts'
import { withPolicyFile } from './file.ts'

interface CheckFlags extends JoinOptions {
  agent?: string
  role?: string[]
  at?: number
  file?: string
  json?: true
}

export async function apply(file: string, { json, ...options }: AdministerOptions & { json?: true }): Promise<void> {
  const applied = await withPolicyFile(file, (policy, source) => applyPolicy(policy, { ...options, source }))
  const { rules, version } = applied
  report(json, `Applied version ${version} of the policy, with ${counted(rules, 'rule')}.`, applied)
}

/** As a file has it. */
function asWritten<Rule extends { rateLimit?: { perMs: number } | undefined }>({ rateLimit, ...rule }: Rule) {
  const { perMs, ...rate } = rateLimit ?? {}
  return { ...rule, ...(rateLimit && { rateLimit: { ...rate, per: `${perMs}ms` } }) }
}

export function show(flags: JoinOptions & { json?: true }): Promise<void> {
  return visit(flags, async (node) => {
    await throwIfCutOff(node)
    const policy = await node.call<ShownPolicy>('reach.policy.show', undefined, { to: node.id })
    if (flags.json) return print(jsonLines(policy))
    if (!policy) return note('The team has no policy, so members may call each other. `reach policy apply` sets one.')
    note(`Version ${policy.version}:`)
    const text = policy.source ?? stringify({ default: policy.default, rules: policy.rules.map(asWritten) })
    // A tab would be printed as an escape.
    print(text.replaceAll('\t', ' ').trimEnd().split('\n'))
  })
}

async function draftFrom(node: ReachNode, file: string) {
  const partners = await node.call<PartnerInfo[]>('reach.partners.list', undefined, { to: node.id })
  const teams = [{ name: node.team.name, team: node.team }, ...partners].map(({ name, team }): [string, string] => [
    name,
    team.id
  ])
  return withPolicyFile(file, async (policy) => preparePolicy(policy, teams))
}

/** A partner's roles are written with its name, which may be left out on the command line. */
async function rolesOf(node: ReachNode, agent: string, given: string[] | undefined): Promise<string[]> {
  const prefix = agent.slice(0, agent.indexOf('/') + 1)
  if (given) return given.map((role) => (role.includes('/') ? role : prefix + role))
  const { members } = await node.call<{ members: Array<{ agent: string; roles: string[] }> }>(
    'reach.members',
    undefined,
    { to: node.id }
  )
  const instances = members.filter((member) => member.agent === agent)
  const roles = instances[0]?.roles ?? []
  if (instances.length === 0) {
    note(`"${agent}" is not among the team's running agents, so it is taken to have no role but --role.`)
    if (!prefix) note(`If it is a partner, name one of its agents, as in --agent ${agent}/shop.`)
  } else if (instances.some((other) => String(other.roles) !== String(roles)))
    note(`The instances of "${agent}" differ in their roles. This is for: ${roles.join(', ') || 'none'}.`)
  return roles
}

const GROUNDS = {
  default: "the policy's default, since no rule names this call",
  'no-policy': 'default, since the team has no policy',
  callers: "the capability's own `callers` option",
  grant: 'the lack of a grant to that partner'
}

function describe({ isAllowed, decidedBy, rule, needsApproval }: PolicyDecision): string[] {
  const verdict = isAllowed ? (needsApproval ? 'Allowed once an operator approves,' : 'Allowed') : 'Denied'
  if (decidedBy !== 'rule') return [`${verdict} by ${GROUNDS[decidedBy]}.`]
  const { number, ...terms } = rule!
  const when = isAllowed || !terms.during ? '' : terms.allow ? ', outside its times' : ', during its times'
  const inOneLine = (value: unknown) => stringify(value, { collectionStyle: 'flow', lineWidth: 0 }).trimEnd()
  const lines = Object.entries(asWritten(terms)).map(([key, value]) => `${key}: ${inOneLine(value)}`)
  return [`${verdict} by rule ${number}${when}:`, ...lines.map((line) => `  ${line}`)]
}

export function check(capability: string, flags: CheckFlags): Promise<void> {
  const { agent, at, file } = flags
  if (!agent) throw new UsageError('Name the caller: reach policy check <capability> --agent <name>.')
  return visit(flags, async (node) => {
    await throwIfCutOff(node)
    const draft = file === undefined ? undefined : await draftFrom(node, file)
    const question = { capability, agent, roles: await rolesOf(node, agent, flags.role), at, draft }
    // Only a provider knows the capability's aliases and options.
    const { candidates } = await node.explain(capability)
    const to = candidates[0]?.id ?? node.id
    const decision = await node.call<PolicyDecision>('reach.policy.check', question, { to, timeoutMs: ANSWER_MS })
    print(flags.json ? jsonLines(decision) : describe(decision))
    if (!decision.isProvided)
      note(`No provider of "${capability}" is ready, so its aliases and its own options were not checked.`)
    if (!decision.isAllowed) process.exitCode = ExitCode.failed
  })
}
