import type { CapabilityInfo, EventInfo } from '../api.ts'
import type { Catalog, Entry } from '../discovery/catalog.ts'
import { digestOf } from '../protocol/codec.ts'
import { limits } from '../protocol/limits.ts'
import { eventRoleOf } from '../protocol/names.ts'
import type { Manifest, Offer } from '../protocol/records.ts'

const CACHED_SCHEMA_BYTES = 16 * limits.schemaBytes
const PROVIDERS_ASKED = 3

interface Offered {
  entry: Entry
  offer: Offer
}

const descriptionOf = (offered: Offered[]) => offered.find(({ offer }) => offer.description)?.offer.description ?? ''

/** Asks one provider for the text of a schema that was too large for its manifest. */
export type FetchSchema = (peer: string, hash: string) => Promise<unknown>

export class Finder {
  private readonly catalog: Catalog
  private readonly fetchSchema: FetchSchema
  private readonly schemas = new Map<string, string>()
  private cachedBytes = 0

  constructor(catalog: Catalog, fetchSchema: FetchSchema) {
    this.catalog = catalog
    this.fetchSchema = fetchSchema
  }

  find(query: string): Promise<CapabilityInfo[]> {
    const found = this.search(
      query,
      ({ offers }) => offers,
      (name) => name
    )
    return Promise.all(found.map((capability) => this.describe(...capability)))
  }

  findEvents(query: string): Promise<EventInfo[]> {
    const found = this.search(
      query,
      ({ events = [] }) => events,
      (name) => eventRoleOf(name)!.event
    )
    return Promise.all(found.map((event) => this.describeEvent(...event)))
  }

  /** Sorted by name, and those who list each name by agent. */
  private search(
    query: string,
    listOf: (manifest: Manifest) => Offer[],
    shown: (name: string) => string
  ): Array<[string, Offered[]]> {
    const words = query.toLowerCase().split(/\s+/)
    const byName = new Map<string, Offered[]>()
    for (const entry of this.catalog.listed()) {
      for (const offer of listOf(entry.manifest.body)) {
        const name = shown(offer.name)
        if (!byName.get(name)?.push({ entry, offer })) byName.set(name, [{ entry, offer }])
      }
    }
    const matches = ({ name, description }: Offer) => {
      const text = `${shown(name)} ${description}`.toLowerCase()
      return words.every((word) => text.includes(word))
    }
    const found = [...byName].filter(([, offered]) => offered.some(({ offer }) => matches(offer)))
    const label = ({ entry }: Offered) => `${entry.manifest.author.agent} ${entry.id}`
    for (const [, offered] of found) offered.sort((a, b) => (label(a) < label(b) ? -1 : 1))
    return found.toSorted(([a], [b]) => (a < b ? -1 : 1))
  }

  private async describeEvent(name: string, sorted: Offered[]): Promise<EventInfo> {
    const info: EventInfo = { name, description: descriptionOf(sorted), publishers: [], subscribers: [] }
    for (const { entry, offer } of sorted) {
      const { role, label } = eventRoleOf(offer.name)!
      const who = { agent: entry.manifest.author.agent, id: entry.id }
      if (role === 'publishes') info.publishers.push(who)
      else info.subscribers.push(role === 'shares' ? { ...who, group: label } : who)
    }
    const schema = (await this.schemaOf(sorted, 'output')) ?? (await this.schemaOf(sorted, 'input'))
    return schema === undefined ? info : { ...info, schema }
  }

  private async describe(name: string, sorted: Offered[]): Promise<CapabilityInfo> {
    const providers = sorted.map(({ entry: { id, manifest }, offer: { idempotent, concurrency } }) => {
      const { addresses, tags, weight } = manifest.body
      return {
        agent: manifest.author.agent,
        id,
        addresses: [...addresses],
        tags: { ...tags },
        weight,
        idempotent,
        concurrency
      }
    })
    const [input, output] = await Promise.all([this.schemaOf(sorted, 'input'), this.schemaOf(sorted, 'output')])
    return {
      name,
      description: descriptionOf(sorted),
      ...(input !== undefined && { input }),
      ...(output !== undefined && { output }),
      providers
    }
  }

  /** A schema that cannot be had or read is left out: it must not hide the capability. */
  private async schemaOf(offered: Offered[], side: 'input' | 'output'): Promise<unknown> {
    for (const { entry, offer } of offered.filter(({ offer }) => offer[side]).slice(0, PROVIDERS_ASKED)) {
      const reference = offer[side]!
      try {
        return JSON.parse('json' in reference ? reference.json : await this.textOf(entry.id, reference.hash))
      } catch {
        // The next provider may do better.
      }
    }
    return undefined
  }

  private async textOf(peer: string, hash: string): Promise<string> {
    const cached = this.schemas.get(hash)
    if (cached !== undefined) return cached
    const text = await this.fetchSchema(peer, hash)
    if (typeof text !== 'string' || text.length > limits.schemaBytes || digestOf(text) !== hash) {
      throw new Error('the schema does not match its hash')
    }
    if ((this.cachedBytes += text.length) > CACHED_SCHEMA_BYTES) {
      this.schemas.clear()
      this.cachedBytes = text.length
    }
    this.schemas.set(hash, text)
    return text
  }
}
