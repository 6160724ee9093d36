/** The listed providers of each capability that this node calls, kept in step with the catalog. */
import type { Catalog, Entry } from '../discovery/catalog.ts'
import { defaults } from '../protocol/limits.ts'
import { eventRoleOf, isBuiltIn, isEventEntry } from '../protocol/names.ts'
import { namesOf, offerOf } from '../protocol/offers.ts'
import type { Manifest, Offer } from '../protocol/records.ts'
import { Route } from './route.ts'

const CAPABILITIES_KEPT = 10_000

/** For a built-in, which no manifest lists, and for the holder of a key that no longer offers the capability. */
export function impliedOffer(name: string): Offer {
  return { name, description: '', idempotent: false, concurrency: defaults.concurrency }
}

const isEverywhere = (name: string) => isBuiltIn(name) && !isEventEntry(name)
const namesIn = (manifest: Manifest | undefined) =>
  [...(manifest?.offers ?? []), ...(manifest?.events ?? [])].flatMap(namesOf)

export class RouteTable {
  private readonly catalog: Catalog
  private readonly byCapability = new Map<string, Route[]>()
  private readonly builtIns = new Set<string>()
  /** Routes that were unlisted with work in flight, which still takes up their slots if they come back. */
  private readonly unlisted = new Set<Route>()
  /** This node as it last was before leaving: while it drains, it still serves its own calls. */
  private own: Entry | undefined

  /** Worked out when next needed, once a manifest with events has changed. */
  private subscriptions: Map<string, Set<string>> | undefined

  constructor(catalog: Catalog, selfId: string, changed: () => void) {
    this.catalog = catalog
    catalog.onChange((entry, before) => {
      if (entry.id === selfId) {
        if (entry.manifest.body.left) return
        this.own = { ...entry }
      }
      for (const route of this.unlisted) if (route.inFlight === 0) this.unlisted.delete(route)
      if (before?.events ?? entry.manifest.body.events) this.subscriptions = undefined
      for (const name of new Set([...this.builtIns, ...namesIn(before), ...namesIn(entry.manifest.body)])) {
        const routes = this.byCapability.get(name)
        if (routes) this.byCapability.set(name, this.updated(routes, name, entry))
      }
      changed()
    })
  }

  /** The array never changes; a change makes a new one. */
  for(capability: string): readonly Route[] {
    return this.byCapability.get(capability) ?? this.build(capability)
  }

  /** The names under which the event's subscriptions are called. A group has one, however many its instances. */
  subscriptionsTo(event: string): ReadonlySet<string> | undefined {
    return (this.subscriptions ??= this.indexSubscriptions()).get(event)
  }

  private indexSubscriptions(): Map<string, Set<string>> {
    const index = new Map<string, Set<string>>()
    for (const { name } of this.entries().flatMap(({ manifest }) => manifest.body.events ?? [])) {
      const { role, event } = eventRoleOf(name)!
      if (role !== 'publishes') index.set(event, (index.get(event) ?? new Set<string>()).add(name))
    }
    return index
  }

  private entries(): Entry[] {
    return this.catalog
      .listed()
      .filter(({ id }) => id !== this.own?.id)
      .concat(this.own ?? [])
  }

  private build(capability: string): Route[] {
    if (this.byCapability.size >= CAPABILITIES_KEPT) {
      for (const [name, routes] of this.byCapability) {
        if (routes.some((route) => route.inFlight > 0)) continue
        this.byCapability.delete(name)
        this.builtIns.delete(name)
      }
    }
    const routes = this.entries().flatMap((entry) => this.updated([], capability, entry))
    this.byCapability.set(capability, routes)
    if (isEverywhere(capability)) this.builtIns.add(capability)
    return routes
  }

  private updated(routes: Route[], capability: string, { id, listed, manifest }: Entry): Route[] {
    const offer = isEverywhere(capability)
      ? impliedOffer(capability)
      : isEventEntry(capability)
        ? manifest.body.events?.find(({ name }) => name === capability)
        : offerOf(manifest.body, capability)
    const known = routes.find((route) => route.peer === id)
    if (!listed || !offer) {
      if (known?.inFlight) this.unlisted.add(known)
      return routes.filter((route) => route !== known)
    }
    const { agent } = manifest.author
    const weight = manifest.body.weight * (offer.weight ?? 1)
    const route = known ?? this.relist(id, capability) ?? new Route(id, agent, offer, weight)
    Object.assign(route, { agent, offer, weight })
    return known ? [...routes] : [...routes, route]
  }

  private relist(peer: string, capability: string): Route | undefined {
    for (const route of this.unlisted) {
      if (route.peer === peer && route.offer.name === capability && this.unlisted.delete(route)) return route
    }
    return undefined
  }
}
