/** Cards, partners and grants, for a home that holds the team's key. */
import { z } from 'zod'
import { issueCard, parseCard, type Card } from '../federation/card.ts'
import * as changes from '../federation/partner-admin.ts'
import { parseAddress } from '../net/addresses.ts'
import { ipOf, mayDial, parseRange } from '../net/ranges.ts'
import type { PartnerInfo } from '../observe/partner-actions.ts'
import type { Confirmation } from '../observe/record-actions.ts'
import { addressList } from '../options.ts'
import { checkOptions } from '../protocol/check-options.ts'
import { libraryError } from '../protocol/errors.ts'
import { limits } from '../protocol/limits.ts'
import { checkShortName } from '../protocol/names.ts'
import { administer, type AdministerOptions } from './administer.ts'
import { Home } from './home.ts'
import { unprovidedAmong, type Unprovided } from './unprovided.ts'

export interface CardOptions extends Pick<AdministerOptions, 'home' | 'team'> {
  /** Where partners can dial members that stay up. Defaults to the team's seeds. */
  addresses?: string | readonly string[]
}

export interface CardInfo {
  team: { id: string; name: string }
  addresses: string[]
}

export interface PartnerOptions extends AdministerOptions {
  /** The private and loopback ranges in which the partner may be dialled, such as `10.1.0.0/16`. Defaults to none. */
  allow?: readonly string[]
}

export interface Grants {
  capabilities?: readonly string[]
  events?: readonly string[]
}

/** `granted` is all that the partner has after the change. */
export type GrantChange = Confirmation & Unprovided & { granted: Required<Grants> }

const cardOptions = z.strictObject({
  home: z.string().min(1).optional(),
  team: z.string().optional(),
  addresses: addressList
})
const rangesOption = z.array(z.string()).max(limits.partner.ranges).optional()
const grantsSchema = z.strictObject({
  capabilities: z.array(z.string()).default([]),
  events: z.array(z.string()).default([])
})

/** The card is public: it lets a team be added as a partner, and opens nothing. */
export async function createCard(options: CardOptions = {}): Promise<string> {
  const { home, team: named, addresses } = checkOptions('createCard', cardOptions, options)
  const { key, name, bootstrap } = await new Home(home).team(named)
  const given = addresses.map((address) => parseAddress('announce', address))
  return issueCard(key, { teamName: name, addresses: [...new Set(given.length > 0 ? given : bootstrap)] })
}

function openCard(text: unknown): Card {
  if (typeof text !== 'string') throw libraryError('INVALID_OPTION', "Give the card's text.")
  const card = parseCard(text)
  return { ...card, addresses: card.addresses.map((address) => parseAddress('announce', address)) }
}

export function inspectCard(card: string): CardInfo {
  const { team: id, teamName: name, addresses } = openCard(card)
  return { team: { id, name }, addresses }
}

/** A name is judged only when it is dialled, by what it resolves to then. */
function throwIfAllBarred({ addresses, teamName }: Card, ranges: readonly string[]): void {
  const barred = addresses.flatMap((address) => ipOf(address) ?? []).filter((ip) => !mayDial(ip, ranges))
  if (barred.length === 0 || barred.length < addresses.length) return
  throw libraryError(
    'INVALID_OPTION',
    `The card of "${teamName}" has only private or loopback addresses: ${[...new Set(barred)].join(', ')}. ` +
      `If its nodes are on a network that you share, accept that range, as with \`--allow ${parseRange(barred[0]!)}\`.`
  )
}

/** Grants nothing. For a partner that is there already, it takes the new card and keeps the grants. */
export async function addPartner(name: string, card: string, options: PartnerOptions = {}): Promise<Confirmation> {
  const { allow, ...where } = options
  const given = checkOptions('addPartner', z.object({ allow: rangesOption }), { allow }).allow?.map(parseRange)
  const opened = openCard(card)
  checkShortName('team', name)
  return administer(where, (admin) => {
    const ranges = given ?? changes.rangesOf(admin, opened.team)
    const records = changes.addPartner(admin, name, opened, ranges)
    throwIfAllBarred(opened, ranges)
    return admin.publish(records)
  })
}

export function removePartner(name: string, options: AdministerOptions = {}): Promise<Confirmation> {
  return administer(options, (admin) => admin.publish(changes.removePartner(admin, name)))
}

async function changeGrants(
  change: typeof changes.grant,
  partner: string,
  grants: Grants,
  options: AdministerOptions
): Promise<GrantChange> {
  const names = checkOptions(change.name, grantsSchema, grants)
  changes.checkNames(names)
  return administer(options, async (admin) => ({
    ...(await admin.publish(change(admin, partner, names))),
    ...(await unprovidedAmong(admin.node, change === changes.grant ? names.capabilities : [])),
    granted: changes.grantedTo(admin, partner)
  }))
}

export function grant(partner: string, grants: Grants, options: AdministerOptions = {}): Promise<GrantChange> {
  return changeGrants(changes.grant, partner, grants, options)
}

export function withdraw(partner: string, grants: Grants, options: AdministerOptions = {}): Promise<GrantChange> {
  return changeGrants(changes.withdraw, partner, grants, options)
}

export function listPartners(options: AdministerOptions = {}): Promise<PartnerInfo[]> {
  return administer(options, ({ node }) => node.call('reach.partners.list'))
}
