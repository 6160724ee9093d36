/**
 * Which providers match a call, by what they declare. The verdicts are kept until the catalog changes, so a filter
 * must depend on nothing else. Health is in calling/obstacles.ts.
 */
import isGreater from 'semver/functions/gt.js'
import { quote } from '../protocol/errors.ts'
import { unqualified } from '../protocol/names.ts'
import type { Route } from './route.ts'
import { isInquiry, type Want } from './want.ts'

export interface Filter {
  /** As `NO_PROVIDER` and `explain` name it. */
  readonly constraint: string
  passes(route: Route, want: Want): boolean
  /** Why it did not pass, to follow the provider's name. */
  reason(route: Route, want: Want): string
}

const versionOf = ({ offer }: Route) => (offer.version ? `is version ${offer.version}` : 'declares no version')

function missingTag({ tags }: Route, { criteria }: Want): [string, string] | undefined {
  const wanted = criteria?.options.tags
  return wanted && Object.entries(wanted).find(([name, value]) => tags[name] !== value)
}

/** In the order that they are applied. */
export const FILTERS: readonly Filter[] = [
  {
    constraint: 'to',
    passes: ({ agent, peer }, { to, holder }) =>
      to === undefined || holder !== undefined || to === agent || to === peer || to === unqualified(agent),
    reason: (_, { to }) => `is not ${quote(to)}`
  },
  {
    constraint: 'version',
    passes: ({ offer: { version } }, want) =>
      !want.criteria?.range || isInquiry(want) || (version !== undefined && want.criteria.range.test(version)),
    reason: (route, { criteria }) => `${versionOf(route)}, and the call needs ${quote(criteria?.options.version)}`
  },
  {
    constraint: 'tags',
    passes: (route, want) => isInquiry(want) || !missingTag(route, want),
    reason(route, want) {
      const [name, value] = missingTag(route, want)!
      const has = Object.hasOwn(route.tags, name) ? `has the tag ${quote(`${name}=${route.tags[name]}`)}` : undefined
      return `${has ?? `has no tag ${quote(name)}`}, and the call needs ${quote(`${name}=${value}`)}`
    }
  },
  {
    constraint: 'input',
    passes({ offer: { name, version } }, want) {
      const { outgrown } = want
      if (outgrown?.name !== name || isInquiry(want)) return true
      return version !== undefined && (outgrown.version === undefined || isGreater(version, outgrown.version))
    },
    reason: (route) => `${versionOf(route)}, no newer than a provider that refused the input`
  },
  {
    constraint: 'idempotent',
    passes: ({ offer }, { idempotentOnly, holder }) => !idempotentOnly || holder !== undefined || offer.idempotent,
    reason: () => 'does not declare the work idempotent, and it may have run already'
  },
  {
    constraint: 'loop',
    passes: ({ peer }, { except }) => !except?.includes(peer),
    reason: () => "has no slot but those that the call's own ancestors hold"
  }
]

export function filterAgainst(route: Route, want: Want): Filter | undefined {
  return FILTERS.find((filter) => !filter.passes(route, want))
}
