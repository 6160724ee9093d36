/** The listed providers of each capability that this node calls, kept in step with the catalog. */
import { defaults } from '../protocol/limits.ts'
import { eventRoleOf, isBuiltIn, isEventEntry, partnerIn, SCHEMA_CAPABILITY } from '../protocol/names.ts'
import { namesOf, offerOf } from '../protocol/offers.ts'
import type { Clock } from '../protocol/ports.ts'
import type { Manifest, Offer } from '../protocol/records.ts'
import type { Directory, Known } from './directory.ts'
import { Pool } from './pool.ts'
import { Route } from './route.ts'
import { matchNameOf, type Want } from './want.ts'

const CAPABILITIES_KEPT = 10_000
const POOLS_KEPT = 256

/** One capability's providers, and those of them that match each want. */
interface Listing {
  readonly routes: readonly Route[]
  plain?: Pool
  pools?: Map<string, Pool>
}

/** For a built-in, which no manifest lists, and for the holder of a key that no longer offers the capability. */
export function impliedOffer(name: string): Offer {
  return { name, description: '', idempotent: false, concurrency: defaults.concurrency }
}

const isEverywhere = (name: string) => isBuiltIn(name) && !isEventEntry(name)
const namesIn = (manifest: Manifest | undefined) =>
  [...(manifest?.offers ?? []), ...(manifest?.events ?? [])].flatMap(namesOf)

/** Only equals are put on trial, or a burst would spill over to a provider that is lighter, dearer or farther. */
const areEquals = (routes: readonly Route[]) =>
  routes.length > 1 &&
  new Set(routes.map(({ weight, offer, tags }) => `${weight} ${offer.cost} ${tags.zone}`)).size === 1

export class RouteTable {
  /** No provider's pause ends later, which spares a call that must wait a look at them all. */
  pausesEndBy = -Infinity
  private readonly directory: Directory
  private readonly clock: Clock
  private readonly zone: string | undefined
  private readonly byCapability = new Map<string, Listing>()
  private readonly builtIns = new Set<string>()
  /** Routes that were unlisted with work in flight, which still takes up their slots if they come back. */
  private readonly unlisted = new Set<Route>()
  /** This node as it last was before leaving: while it drains, it still serves its own calls. */
  private own: Known | undefined

  /** Worked out when next needed, once a manifest with events has changed. */
  private subscriptions: Map<string, Set<string>> | undefined

  constructor(directory: Directory, clock: Clock, self: { id: string; zone: string | undefined }, changed: () => void) {
    this.directory = directory
    this.clock = clock
    this.zone = self.zone
    directory.onChange((entry, before) => {
      if (entry.id === self.id) {
        if (entry.manifest.body.left) return
        this.own = { ...entry }
      }
      for (const route of this.unlisted) if (route.inFlight === 0) this.unlisted.delete(route)
      if (before?.events ?? entry.manifest.body.events) this.subscriptions = undefined
      for (const name of new Set([...this.builtIns, ...namesIn(before), ...namesIn(entry.manifest.body)])) {
        const routes = this.byCapability.get(name)?.routes
        if (routes) this.byCapability.set(name, { routes: this.updated(routes, name, entry, true) })
      }
      changed()
    })
  }

  /** The array never changes; a change makes a new one. */
  for(capability: string): readonly Route[] {
    return this.listingOf(capability).routes
  }

  poolFor(want: Want): Pool {
    const listing = this.listingOf(want.capability)
    const name = matchNameOf(want)
    if (name === '') return (listing.plain ??= new Pool(listing.routes, want, this.zone))
    const pools = (listing.pools ??= new Map<string, Pool>())
    let pool = pools.get(name)
    if (!pool) {
      if (pools.size >= POOLS_KEPT) pools.clear()
      pools.set(name, (pool = new Pool(listing.routes, want, this.zone)))
    }
    return pool
  }

  pause(route: Route, until: number): void {
    route.pausedUntil = Math.max(route.pausedUntil, until)
    this.pausesEndBy = Math.max(this.pausesEndBy, until)
  }

  /** The routes of every capability that this node has called. */
  all(): Route[] {
    return [...this.byCapability.values()].flatMap(({ routes }) => routes)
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

  private entries(): Known[] {
    return this.directory
      .listed()
      .filter(({ id }) => id !== this.own?.id)
      .concat(this.own ?? [])
  }

  private listingOf(capability: string): Listing {
    return this.byCapability.get(capability) ?? this.build(capability)
  }

  private build(capability: string): Listing {
    if (this.byCapability.size >= CAPABILITIES_KEPT) {
      for (const [name, { routes }] of this.byCapability) {
        if (routes.some((route) => route.inFlight > 0)) continue
        this.byCapability.delete(name)
        this.builtIns.delete(name)
      }
    }
    const listing = { routes: this.entries().flatMap((entry) => this.updated([], capability, entry, false)) }
    if (areEquals(listing.routes)) for (const route of listing.routes) route.beginTrial(this.clock.now())
    this.byCapability.set(capability, listing)
    if (isEverywhere(capability)) this.builtIns.add(capability)
    this.directory.want(capability)
    return listing
  }

  private updated(
    routes: readonly Route[],
    capability: string,
    { id, listed, manifest }: Known,
    isNews: boolean
  ): Route[] {
    const hasBuiltIn = capability === SCHEMA_CAPABILITY || partnerIn(manifest.author.agent) === undefined
    const offer =
      isEverywhere(capability) && hasBuiltIn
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
    const { incarnation } = manifest.body
    const isRenewed = route.incarnation !== incarnation || route.offer.version !== offer.version
    if (isRenewed) route.pardon(this.clock.now())
    if (isNews && (isRenewed || !known || (route.offer.unavailable && !offer.unavailable)))
      route.warmUp(this.clock.now())
    const tags = offer.tags ? { ...manifest.body.tags, ...offer.tags } : manifest.body.tags
    Object.assign(route, { agent, offer, weight, tags, incarnation })
    return known ? [...routes] : [...routes, route]
  }

  private relist(peer: string, capability: string): Route | undefined {
    for (const route of this.unlisted) {
      if (route.peer === peer && route.offer.name === capability && this.unlisted.delete(route)) return route
    }
    return undefined
  }
}
