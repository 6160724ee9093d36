import compareVersions from 'semver/functions/compare.js'
import { checkValue } from '../protocol/values.ts'
import type { CapabilityInfo, EventInfo, ProviderInfo } from '../api.ts'
import { digestOf } from '../protocol/codec.ts'
import { groupBy } from '../protocol/collections.ts'
import { defaults, limits } from '../protocol/limits.ts'
import { eventRoleOf } from '../protocol/names.ts'
import type { Directory } from './directory.ts'
import { warningsAmong, type Offered } from './lookalikes.ts'
import { tagsOf } from './search/listings.ts'
import { roundScore, type Ranking } from './search/ranking.ts'

const CACHED_SCHEMA_BYTES = 16 * limits.schemaBytes
const PROVIDERS_ASKED = 3

function byAgent(offered: Offered[]): Offered[] {
  const label = ({ entry }: Offered) => `${entry.manifest.author.agent} ${entry.id}`
  return offered.toSorted((a, b) => (label(a) < label(b) ? -1 : 1))
}

function newestFirst(offered: Offered[]): Offered[] {
  return offered.toSorted(({ offer: { version: a } }, { offer: { version: b } }) =>
    a && b ? compareVersions(b, a) : Number(b !== undefined) - Number(a !== undefined)
  )
}

function providerInfo(offered: Offered): ProviderInfo {
  const { author, body } = offered.entry.manifest
  const { concurrency, cost, idempotent, version, weight = 1 } = offered.offer
  const unavailable = body.unavailable ?? offered.offer.unavailable
  return {
    agent: author.agent,
    id: author.id,
    addresses: [...body.addresses],
    tags: tagsOf(offered),
    weight: body.weight * weight,
    idempotent,
    concurrency,
    ...(version !== undefined && { version }),
    ...(cost !== undefined && { cost }),
    ...(unavailable && { unavailable: { ...unavailable } })
  }
}

const descriptionOf = (offered: Offered[]) => offered.find(({ offer }) => offer.description)?.offer.description ?? ''

/** Asks one provider for the text of a schema that was too large for its manifest. */
export type FetchSchema = (peer: string, hash: string) => Promise<unknown>

export class Finder {
  private readonly catalog: Directory
  private readonly fetchSchema: FetchSchema
  private readonly schemas = new Map<string, string>()
  private readonly makeRanking: () => Ranking
  private madeRanking: Ranking | undefined
  private cachedBytes = 0

  constructor(catalog: Directory, fetchSchema: FetchSchema, makeRanking: () => Ranking) {
    this.makeRanking = makeRanking
    this.catalog = catalog
    this.fetchSchema = fetchSchema
  }

  /** Made on first use, so that a node which never searches keeps no index. */
  get ranking(): Ranking {
    return (this.madeRanking ??= this.makeRanking())
  }

  async find(query: string, limit: number | undefined): Promise<CapabilityInfo[]> {
    const found =
      query.trim() === ''
        ? this.ranking.listings
            .names()
            .toSorted()
            .slice(0, limit)
            .map((name) => ({ name, score: undefined }))
        : (await this.ranking.rank(query.trim())).matches.slice(0, limit ?? defaults.found)
    const described = await Promise.all(found.map(({ name, score }) => this.describe(name, score)))
    return described.filter(({ providers }) => providers.length > 0)
  }

  findEvents(query: string): Promise<EventInfo[]> {
    const words = query.toLowerCase().split(/\s+/)
    const entries = this.catalog
      .listed()
      .flatMap((entry) => (entry.manifest.body.events ?? []).map((offer) => ({ entry, offer })))
    const byName = groupBy(entries, ({ offer }) => eventRoleOf(offer.name)!.event)
    const matches = (text: string) => words.every((word) => text.toLowerCase().includes(word))
    const found = [...byName]
      .filter(([name, offered]) => offered.some(({ offer }) => matches(`${name} ${offer.description}`)))
      .toSorted(([a], [b]) => (a < b ? -1 : 1))
    return Promise.all(found.map(([name, offered]) => this.describeEvent(name, byAgent(offered))))
  }

  descriptionOf(name: string): string {
    return descriptionOf(newestFirst(byAgent(this.ranking.listings.providersOf(name))))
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

  /** The description and schemas are those of the newest version. */
  private async describe(name: string, score: number | undefined): Promise<CapabilityInfo> {
    const { listings } = this.ranking
    const sorted = byAgent(listings.providersOf(name))
    const newest = newestFirst(sorted)
    const aliases = [...new Set(sorted.flatMap(({ offer }) => offer.aliases ?? []))].toSorted()
    const warnings = warningsAmong(name, byAgent(listings.offersSpelledLike(name)))
    const providers = sorted.map(providerInfo)
    const [input, output] = await Promise.all([this.schemaOf(newest, 'input'), this.schemaOf(newest, 'output')])
    return {
      name,
      description: descriptionOf(newest),
      ...(aliases.length > 0 && { aliases }),
      ...(score !== undefined && { score: roundScore(score) }),
      ...(warnings.length > 0 && { warnings }),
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
        const text = 'json' in reference ? reference.json : await this.textOf(entry.id, reference.hash)
        const schema: unknown = JSON.parse(text)
        // Whoever prints one that is nested without limit would overflow the stack.
        checkValue(schema)
        return schema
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
