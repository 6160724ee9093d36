/** Mistakes that split a team's providers without anyone noticing: one name spelled two ways, or with two schemas. */
import type { Catalog, Entry } from '../discovery/catalog.ts'
import { namesOf, offerOf } from '../protocol/offers.ts'
import type { Offer, SchemaReference } from '../protocol/records.ts'
import { fingerprintOf } from '../protocol/values.ts'

const SHOWN = 3

export interface Offered {
  entry: Entry
  offer: Offer
}

/** The same for `queryOrder`, `query_order` and `Query-Order`. */
export function spellingKey(name: string): string {
  return name.normalize('NFKC').toLowerCase().replaceAll(/[._-]/g, '')
}

/** The other spellings on offer. A provider that takes both, through an alias, has no other spelling. */
export function spellingsOf(name: string, catalog: Catalog): string[] {
  const key = spellingKey(name)
  const names = catalog
    .listed()
    .flatMap(({ manifest }) => manifest.body.offers.map(namesOf))
    .flatMap((ofOne) => (ofOne.includes(name) ? [] : ofOne.filter((other) => spellingKey(other) === key)))
  return [...new Set(names)].toSorted()
}

/** The providers of a name, in one group for each pair of schemas. */
export function schemaGroups(name: string, catalog: Catalog): Offered[][] {
  return groupBySchemas(
    catalog.listed().flatMap((entry) => {
      const offer = offerOf(entry.manifest.body, name)
      return offer ? [{ entry, offer }] : []
    })
  )
}

export function groupBySchemas(offered: readonly Offered[]): Offered[][] {
  if (offered.length === 1) return [[...offered]]
  const groups = new Map<string, Offered[]>()
  for (const each of offered) {
    const key = `${identityOf(each.offer.input)} ${identityOf(each.offer.output)}`
    if (!groups.get(key)?.push(each)) groups.set(key, [each])
  }
  return [...groups.values()]
}

/** What to tell a person about a name, one sentence each. */
export function warningsFor(name: string, spellings: readonly string[], groups: readonly Offered[][]): string[] {
  const warnings: string[] = []
  if (spellings.length > 0) {
    const others = some(spellings.map((other) => `"${other}"`))
    warnings.push(`"${name}" is also spelled ${others}, and a call reaches only its own spelling. Add an alias.`)
  }
  if (groups.length > 1) {
    const sides = (['input', 'output'] as const).filter(
      (side) => new Set(groups.map(([first]) => identityOf(first!.offer[side]))).size > 1
    )
    const label = ({ entry, offer }: Offered) =>
      `"${entry.manifest.author.agent}"${offer.version ? ` ${offer.version}` : ''}`
    const who = groups.map((group) => some([...new Set(group.map(label))]))
    warnings.push(
      `The providers of "${name}" differ in their ${sides.join(' and ')} schemas: ${some(who, ' against ')}.`
    )
  }
  return warnings
}

function some(items: readonly string[], separator = ', '): string {
  return items.slice(0, SHOWN).join(separator) + (items.length > SHOWN ? ` and ${items.length - SHOWN} more` : '')
}

/** The order of keys makes no difference to a schema that is small enough to be in the manifest. */
function identityOf(reference: SchemaReference | undefined): string {
  if (!reference || 'hash' in reference) return reference?.hash ?? ''
  try {
    const schema = JSON.parse(reference.json)
    delete schema.$schema
    return fingerprintOf(schema)
  } catch {
    return reference.json
  }
}
