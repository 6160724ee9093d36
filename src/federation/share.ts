/** What a partner is shown of a manifest. Each field is copied by name, so one that is added later stays at home. */
import { digestOf } from '../protocol/codec.ts'
import { eventEntryName, eventRoleOf, partnerIn, unqualified } from '../protocol/names.ts'
import { namesOf } from '../protocol/offers.ts'
import type { Manifest, Offer, Unavailable } from '../protocol/records.ts'
import type { Partner } from './partners.ts'

export interface Share {
  offers: Offer[]
  events: Offer[]
  /** This node's subscriptions to the partner's events, by the names under which the partner calls them. */
  subscriptions: Map<string, string>
}

export const isEmpty = ({ offers, events = [] }: Pick<Manifest, 'offers' | 'events'>) =>
  offers.length + events.length === 0

/** The reason is free text, which may name anything. */
const stateOf = (unavailable: Unavailable | undefined) => unavailable && { state: unavailable.state }

function shown(offer: Offer, name: string): Offer {
  const { description, idempotent, concurrency, timeoutMs, input, output, version, cost, weight } = offer
  const unavailable = stateOf(offer.unavailable)
  return { name, description, idempotent, concurrency, timeoutMs, input, output, version, cost, weight, unavailable }
}

export function shareOf(manifest: Manifest, { id, name: partner, granted }: Partner): Share {
  const share: Share = { offers: [], events: [], subscriptions: new Map() }
  for (const offer of manifest.offers) {
    for (const name of namesOf(offer)) if (granted.capabilities.has(name)) share.offers.push(shown(offer, name))
  }
  for (const entry of manifest.events ?? []) {
    const { role, event, label } = eventRoleOf(entry.name)!
    if (role === 'publishes' && granted.events.has(event)) share.events.push(shown(entry, entry.name))
    if (role === 'publishes' || partnerIn(event) !== partner) continue
    // A group's name and a subscriber's schema are this team's own business.
    const name = eventEntryName({ role, event: unqualified(event), label: digestOf(`${id} ${label}`) })
    share.events.push({ name, description: '', idempotent: false, concurrency: entry.concurrency })
    share.subscriptions.set(name, entry.name)
  }
  return share
}

export function manifestFor(own: Manifest, { offers, events }: Share): Manifest {
  const { kind, sequence, incarnation, addresses, weight, left } = own
  const unavailable = stateOf(own.unavailable)
  return { kind, sequence, incarnation, addresses, tags: {}, weight, unavailable, offers, events, left }
}

/** False for a manifest that was signed under a grant which has since been withdrawn. */
export function isWithinGrant({ offers, events = [] }: Manifest, { granted }: Partner): boolean {
  const roles = events.map(({ name }) => eventRoleOf(name)!)
  return (
    offers.every(({ name }) => granted.capabilities.has(name)) &&
    roles.every(({ role, event }) => role !== 'publishes' || granted.events.has(event))
  )
}

export function showsSchema({ offers, events }: Share, hash: unknown): boolean {
  return [...offers, ...events].some(({ input, output }) =>
    [input, output].some((schema) => schema && 'hash' in schema && schema.hash === hash)
  )
}
