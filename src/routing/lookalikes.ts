/** Mistakes that split a team's providers without anyone noticing: one name spelled two ways, or with two schemas. */
import { listUpTo } from '../protocol/errors.ts'
import { groupBy } from '../protocol/collections.ts'
import { namesOf } from '../protocol/offers.ts'
import type { Offer, SchemaReference } from '../protocol/records.ts'
import { fingerprintOf } from '../protocol/values.ts'
import type { Directory, Known } from './directory.ts'

const SHOWN = 3
const identities = new WeakMap<SchemaReference, string>()

export interface Offered {
  entry: Known
  offer: Offer
}

/** The same for `queryOrder`, `query_order` and `Query-Order`. */
export function spellingKey(name: string): string {
  return name.normalize('NFKC').toLowerCase().replaceAll(/[._-]/g, '')
}

/** The other spellings on offer. A provider that takes both, through an alias, has no other spelling. */
export function spellingsOf(name: string, catalog: Directory): string[] {
  return spellingsAmong(
    name,
    catalog.listed().flatMap(({ manifest }) => manifest.body.offers)
  )
}

function spellingsAmong(name: string, offers: readonly Offer[]): string[] {
  const key = spellingKey(name)
  const names = offers
    .map(namesOf)
    .flatMap((ofOne) => (ofOne.includes(name) ? [] : ofOne.filter((other) => spellingKey(other) === key)))
  return [...new Set(names)].toSorted()
}

/** What to tell a person about a name that is on offer, one sentence each. */
export function warningsAbout(name: string, catalog: Directory): string[] {
  const offered = catalog.listed().flatMap((entry) => entry.manifest.body.offers.map((offer) => ({ entry, offer })))
  return warningsAmong(name, offered)
}

function groupBySchemas(offered: readonly Offered[]): Offered[][] {
  if (offered.length === 1) return [[...offered]]
  return [...groupBy(offered, ({ offer }) => `${identityOf(offer.input)} ${identityOf(offer.output)}`).values()]
}

/** `offered` must hold every offer whose name or alias is spelled like it. */
export function warningsAmong(name: string, offered: readonly Offered[]): string[] {
  const providers = offered.filter(({ offer }) => namesOf(offer).includes(name))
  const spellings = spellingsAmong(
    name,
    offered.map(({ offer }) => offer)
  )
  const groups = groupBySchemas(providers)
  const warnings: string[] = []
  if (providers.length > 0 && spellings.length > 0) {
    const others = listUpTo(
      SHOWN,
      spellings.map((other) => `"${other}"`)
    )
    warnings.push(`"${name}" is also spelled ${others}, and a call reaches only its own spelling. Add an alias.`)
  }
  if (groups.length > 1) {
    const sides = (['input', 'output'] as const).filter(
      (side) => new Set(groups.map(([first]) => identityOf(first!.offer[side]))).size > 1
    )
    const label = ({ entry, offer }: Offered) =>
      `"${entry.manifest.author.agent}"${offer.version ? ` ${offer.version}` : ''}`
    const who = groups.map((group) => listUpTo(SHOWN, [...new Set(group.map(label))]))
    warnings.push(
      `The providers of "${name}" differ in their ${sides.join(' and ')} schemas: ${listUpTo(SHOWN, who, ' against ')}.`
    )
  }
  return warnings
}

/** The order of keys makes no difference to a schema that is small enough to be in the manifest. */
function identityOf(reference: SchemaReference | undefined): string {
  if (!reference || 'hash' in reference) return reference?.hash ?? ''
  if (!identities.has(reference)) identities.set(reference, fingerprintOfSchema(reference.json))
  return identities.get(reference)!
}

function fingerprintOfSchema(json: string): string {
  try {
    const schema = JSON.parse(json)
    delete schema.$schema
    return fingerprintOf(schema)
  } catch {
    return json
  }
}
