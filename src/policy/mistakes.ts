/** What is wrong with a policy whose every value is sound by itself. */
import { quote } from '../protocol/errors.ts'
import { fitsPattern, partnerIn } from '../protocol/names.ts'
import { nearest } from '../protocol/nearest.ts'
import { capabilitiesOf, isCurfew, isForAll } from './rulebook.ts'
import type { Policy, Rule } from './schema.ts'

export interface Mistake {
  path: Array<string | number>
  message: string
}

/** The team itself and its partners. A partner may have been given the team's own name. */
export type TeamNames = ReadonlyArray<[name: string, id: string]>

const SELECTORS = ['agents', 'roles', 'teams'] as const
const TERMS = ['rateLimit', 'only', 'strip', 'approval'] as const

const isPlainAllow = (rule: Rule) => rule.allow && !rule.during && !TERMS.some((term) => rule[term])

const holds = (wide: string, narrow: string) => fitsPattern(wide, narrow) && partnerIn(wide) === partnerIn(narrow)
const holdAll = (wide: string[] = [], narrow: string[] = []) =>
  narrow.every((name) => wide.some((pattern) => holds(pattern, name)))

function hides(earlier: Rule, later: Rule): boolean {
  if (isCurfew(earlier) || !holdAll(capabilitiesOf(earlier), capabilitiesOf(later))) return false
  return isForAll(earlier) || (!isForAll(later) && SELECTORS.every((key) => holdAll(earlier[key], later[key])))
}

const overlap = (first: Rule, second: Rule) =>
  capabilitiesOf(first).some((a) => capabilitiesOf(second).some((b) => holds(a, b) || holds(b, a)))

/** Each team that the rule names, and where. */
export function teamsIn(rule: Rule): Array<{ name: string; path: [key: (typeof SELECTORS)[number], index: number] }> {
  return SELECTORS.flatMap((key) =>
    (rule[key] ?? []).flatMap((pattern, index) => {
      const name = key === 'teams' ? pattern : partnerIn(pattern)
      return name === undefined ? [] : [{ name, path: [key, index] as [typeof key, number] }]
    })
  )
}

function faultOfTeam(name: string, teams: TeamNames): string | undefined {
  const named = teams.filter(([known]) => known === name).length
  if (named === 1) return undefined
  if (named > 1) return `names more than one team. Add the partner ${quote(name)} under another name`
  const [likely] = nearest(name, new Set(teams.map(([known]) => known)), 1, 2)
  const advice = likely ? `Did you mean "${likely}"?` : 'Add it first, with `reach federate add`'
  return `names ${quote(name)}, which is neither this team nor a partner. ${advice}`
}

export function findMistakes({ rules, default: fallback }: Policy, teams: TeamNames): Mistake[] {
  return rules.flatMap((rule, index) => {
    const at = (message: string, ...path: Mistake['path']) => ({ path: ['rules', index, ...path], message })
    if (!rule.allow === !rule.deny) return [at('needs either `allow` or `deny`, with the capabilities that it is for')]
    const mistakes = [
      ...TERMS.filter((term) => rule.deny && term in rule).map((term) => at('applies only with `allow`', term)),
      ...teamsIn(rule).flatMap(({ name, path }) => {
        const fault = faultOfTeam(name, teams)
        return fault ? [at(fault, ...path)] : []
      })
    ]
    const hider = rules.findIndex((other, place) => place < index && hides(other, rule))
    if (hider >= 0)
      return [
        ...mistakes,
        at(`never decides, since rule ${hider + 1} comes first for all its calls. Move it up, or join the two`)
      ]
    // Its author most likely takes it to shut the others out.
    const isIdle =
      fallback === 'allow' &&
      isPlainAllow(rule) &&
      !isForAll(rule) &&
      !rules.some((other, place) => place > index && !isPlainAllow(other) && overlap(rule, other))
    const advice = `To shut them out, put \`- deny: ${quote(rule.allow?.[0])}\` after it, or set \`default: deny\``
    return isIdle ? [...mistakes, at(`changes nothing, since all other callers are allowed too. ${advice}`)] : mistakes
  })
}
