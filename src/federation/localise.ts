/** A partner's manifest, in this team's names and cut down to what the two teams' keys have granted. */
import { digestOf } from '../protocol/codec.ts'
import { eventEntryName, eventRoleOf, partnerIn, qualify } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'
import type { Manifest, Offer } from '../protocol/records.ts'
import { mayOffer } from '../trust/invite-limits.ts'
import type { Partner } from './partners.ts'

export interface Localised {
  body: Manifest
  /** Its subscriptions to this team's events: the name to call each by, under the name that it has here. */
  subscriptions: Map<string, string>
}

export function localise(manifest: Manifest, author: Principal, partner: Partner): Localised {
  const { id, name: local, granted, received } = partner
  const offers = manifest.offers
    .filter(({ name }) => received?.capabilities.has(name) && mayOffer(author, name))
    // An alias or a tag such as `zone` would mean something else here.
    .map((offer): Offer => ({ ...offer, name: qualify(local, offer.name), aliases: undefined, tags: undefined }))
  const events: Offer[] = []
  const subscriptions = new Map<string, string>()
  for (const entry of manifest.events ?? []) {
    const { role, event, label } = eventRoleOf(entry.name)!
    const grant = role === 'publishes' ? received : granted
    if (partnerIn(event) !== undefined || !grant?.events.has(event) || !mayOffer(author, entry.name)) continue
    // A label of its own choosing could put it in one of this team's groups, to take a share of their events.
    const name = eventEntryName(
      role === 'publishes'
        ? { role, event: qualify(local, event), label }
        : { role, event, label: digestOf(`${id} subscribes as ${label}`) }
    )
    events.push({ ...entry, name, aliases: undefined, tags: undefined })
    if (role !== 'publishes') subscriptions.set(name, entry.name)
  }
  return { body: { ...manifest, tags: {}, offers, events }, subscriptions }
}
