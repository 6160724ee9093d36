/** Which rule of a policy decides a call: the first that names its capability and its caller. */
import { quote } from '../protocol/errors.ts'
import { fitsPattern, isBuiltIn, partnerIn, unqualified } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'
import type { Callers, Rule, SignedPolicy } from './schema.ts'
import { isDuring } from './windows.ts'

export type Who = Pick<Principal, 'team' | 'agent' | 'roles'>

/** A capability under all of its names, so that no alias gets round a rule. */
export interface Subject {
  readonly name: string
  readonly aliases?: readonly string[] | undefined
}

export interface NumberedRule extends Rule {
  /** Counts from 1. The default has none. */
  number?: number
  /** Such as `rule 3 ("nights")`. */
  label: string
}

/** What holds for one caller and one capability. */
export interface Standing {
  /** The earlier rules that deny at some times only. */
  curfews: NumberedRule[]
  rule: NumberedRule
}

/** `isCallersTeam` is given the name of a team, or nothing for this one. */
export function isAmong({ agents, roles, teams }: Callers, who: Who, isCallersTeam: (name?: string) => boolean) {
  const fits = (name: string) => (pattern: string) =>
    fitsPattern(unqualified(pattern), unqualified(name)) && isCallersTeam(partnerIn(pattern))
  return Boolean(
    agents?.some(fits(who.agent)) || who.roles.some((role) => roles?.some(fits(role))) || teams?.some(isCallersTeam)
  )
}

export const capabilitiesOf = ({ allow, deny }: Rule) => allow ?? deny ?? []
export const isForAll = ({ agents, roles, teams }: Rule) => !(agents ?? roles ?? teams)
export const isCurfew = ({ deny, during }: Rule) => Boolean(deny && during)

const EXEMPT: Standing = { curfews: [], rule: { allow: ['*'], label: 'no rule' } }

export class Rulebook {
  readonly rules: NumberedRule[]
  private readonly fallback: NumberedRule
  private readonly ownTeam: string
  private readonly teams: Map<string, string>
  /** A caller's principal lasts as long as its connection, and a capability's offer until it is updated. */
  private readonly standings = new WeakMap<Who, WeakMap<Subject, Standing>>()

  constructor(policy: SignedPolicy, ownTeam: string, fallbackLabel = 'its default') {
    this.ownTeam = ownTeam
    this.rules = policy.rules.map((rule, index) => ({
      ...rule,
      number: index + 1,
      label: `rule ${index + 1}${rule.name === undefined ? '' : ` (${quote(rule.name)})`}`
    }))
    this.fallback = { [policy.default]: ['*'], label: fallbackLabel }
    this.teams = new Map(policy.teams)
  }

  standingOf(who: Who, subject: Subject): Standing {
    let ofCaller = this.standings.get(who)
    if (!ofCaller) this.standings.set(who, (ofCaller = new WeakMap()))
    let standing = ofCaller.get(subject)
    if (!standing) ofCaller.set(subject, (standing = this.search(who, subject)))
    return standing
  }

  private search(who: Who, { name, aliases = [] }: Subject): Standing {
    if (isBuiltIn(name)) return EXEMPT
    const names = [name, ...aliases]
    const partner = partnerIn(who.agent)
    const isCallersTeam = (team?: string) => {
      if (team === undefined) return !partner
      const id = this.teams.get(team)
      // A team that has taken over a partner's name would otherwise escape the rules that are written for that name.
      return id === who.team || (team === partner && id !== this.ownTeam)
    }
    const curfews: NumberedRule[] = []
    for (const rule of this.rules) {
      if (!capabilitiesOf(rule).some((pattern) => names.some((each) => fitsPattern(pattern, each)))) continue
      if (!isForAll(rule) && !isAmong(rule, who, isCallersTeam)) continue
      if (!isCurfew(rule)) return { curfews, rule }
      curfews.push(rule)
    }
    return { curfews, rule: this.fallback }
  }
}

/** The rule that denies the call at this date, if one does. */
export function denierAt({ curfews, rule }: Standing, date: number): NumberedRule | undefined {
  const curfew = curfews.find(({ during }) => isDuring(during!, date))
  return curfew ?? (rule.deny || (rule.during && !isDuring(rule.during, date)) ? rule : undefined)
}
