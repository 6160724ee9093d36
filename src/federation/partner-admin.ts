/** The changes that a team's key can make to its partners. Each gives the records to publish. */
import { libraryError, quote, type ReachError } from '../protocol/errors.ts'
import { limits } from '../protocol/limits.ts'
import { checkCapabilityName, checkEventName, checkShortName, isBuiltIn } from '../protocol/names.ts'
import { nearest } from '../protocol/nearest.ts'
import type { Administrator } from '../trust/administrator.ts'
import type { TeamRecord } from '../trust/team-record.ts'
import type { Card } from './card.ts'
import { activePartners, GRANT, nameTag, PARTNER, type Terms } from './records.ts'

export interface Names {
  capabilities: readonly string[]
  events: readonly string[]
}

const NOTHING = { capabilities: [], events: [] }
const mistake = (message: string): ReachError => libraryError('INVALID_OPTION', message)

/** By its name, or by its id, which tells two of one name apart. */
function find(admin: Administrator, wanted: string): [id: string, terms: Terms] {
  const active = activePartners(admin.records)
  const [found, ...others] = active.filter(([id, { name }]) => name === wanted || id === wanted)
  if (found && others.length === 0) return found
  if (found) {
    const ids = [found, ...others].map(([id]) => id).join(', ')
    throw mistake(`Several teams were added as "${wanted}", so none counts. Remove all but one, by id: ${ids}.`)
  }
  const names = nearest(wanted, new Set(active.map(([, { name }]) => name)), 3).map(quote)
  const advice = names.length > 0 ? `The nearest names are ${names.join(', ')}.` : 'Add it with `reach federate add`.'
  throw mistake(`This team has no partner ${quote(wanted)}. ${advice}`)
}

function signGrant(admin: Administrator, id: string, name: string, names: Names): TeamRecord {
  const [capabilities, events] = [names.capabilities.toSorted(), names.events.toSorted()]
  return admin.sign(GRANT, id, { capabilities, events, nameTag: nameTag(id, name) })
}

export function checkNames({ capabilities, events }: Names): void {
  if (capabilities.length + events.length === 0) throw mistake('Name at least one capability or event.')
  for (const name of events) checkEventName(name)
  for (const name of capabilities) {
    if (typeof name === 'string' && name.includes('/'))
      throw mistake(`${quote(name)} is another team's, and only that team can grant it.`)
    checkCapabilityName(name)
    if (isBuiltIn(name)) throw mistake(`${quote(name)} is an operator action, and those cannot be granted.`)
  }
}

export function rangesOf(admin: Administrator, team: string): string[] {
  return activePartners(admin.records).find(([id]) => id === team)?.[1].ranges ?? []
}

/** Adding a partner again takes its new card, and keeps its grants. */
export function addPartner(admin: Administrator, name: string, card: Card, ranges: string[]): TeamRecord[] {
  checkShortName('team', name)
  const { team: id, teamName, lineage, addresses } = card
  if (id === admin.records.team) throw mistake("That is this team's own card. Add the one that the other team printed.")
  const active = activePartners(admin.records)
  const known = active.find(([other]) => other === id)?.[1]
  if (known && known.name !== name)
    throw mistake(`That team is the partner "${known.name}" already. To rename it, remove it first.`)
  if (!known && active.some(([, terms]) => terms.name === name))
    throw mistake(`Another team is the partner "${name}". Choose another name, or remove that one first.`)
  if (!known && active.length >= limits.partners)
    throw libraryError('TOO_LARGE', `A team has at most ${limits.partners} partners. Remove one first.`)
  const terms = { name, teamName, lineage, addresses, ranges, isRemoved: false }
  return [...(known ? [] : [signGrant(admin, id, name, NOTHING)]), admin.sign(PARTNER, id, terms)]
}

export function grantedTo(admin: Administrator, partner: string): Names {
  const { capabilities, events } = admin.records.get(GRANT, find(admin, partner)[0]) ?? NOTHING
  return { capabilities, events }
}

export function grant(admin: Administrator, partner: string, names: Names): TeamRecord[] {
  checkNames(names)
  const [id, { name }] = find(admin, partner)
  const held = grantedTo(admin, partner)
  const joined = (kind: keyof Names) => {
    const all = [...new Set([...held[kind], ...names[kind]])]
    if (all.length <= limits.partner.grants) return all
    throw libraryError('TOO_LARGE', `A partner can be granted at most ${limits.partner.grants} ${kind}.`)
  }
  return [signGrant(admin, id, name, { capabilities: joined('capabilities'), events: joined('events') })]
}

/** A mistyped name is refused, or the grant that was meant would stay in force unnoticed. */
export function withdraw(admin: Administrator, partner: string, names: Names): TeamRecord[] {
  checkNames(names)
  const [id, { name }] = find(admin, partner)
  const held = grantedTo(admin, partner)
  const rest = (kind: keyof Names) => {
    const unknown = names[kind].find((each) => !held[kind].includes(each))
    if (unknown === undefined) return held[kind].filter((each) => !names[kind].includes(each))
    const near = nearest(unknown, held[kind], 3).map(quote).join(', ') || 'none'
    throw mistake(
      `${quote(unknown)} is not among the ${kind} granted to "${name}", so nothing was withdrawn. Nearest: ${near}.`
    )
  }
  return [signGrant(admin, id, name, { capabilities: rest('capabilities'), events: rest('events') })]
}

/** The emptied grant goes first, so that the partner hears of it before it is shut out. */
export function removePartner(admin: Administrator, partner: string): TeamRecord[] {
  const [id, terms] = find(admin, partner)
  return [signGrant(admin, id, terms.name, NOTHING), admin.sign(PARTNER, id, { ...terms, isRemoved: true })]
}
