/** Search by meaning, with the user's embeddings. Each text is embedded once, and a failure leaves the search by words. */
import type { Embed } from '../../api.ts'
import { unlessAborted, within } from '../../protocol/chores.ts'
import { setWithin } from '../../protocol/collections.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { libraryError, messageOf } from '../../protocol/errors.ts'
import { inMiB, limits, SECOND } from '../../protocol/limits.ts'
import type { Listing, Listings } from './listings.ts'

const BATCH = 32
const TEXT_LENGTH = 1000
const QUERIES_KEPT = 1000
/** For one request, and for how long a search waits for them all. */
const PATIENCE_MS = 10 * SECOND
const PAUSE_AFTER_FAILURE_MS = 30 * SECOND

/** Models differ widely in how similar they find unrelated texts. These show it for the one in use. */
const UNRELATED = [
  'kiln glaze: Mixes a glaze for stoneware',
  'harp tune: Tunes the strings of a harp',
  '养蜂: 检查蜂箱'
]

export interface Meanings {
  /** Each name's cosine similarity to the query. */
  similarities: Map<string, number>
  /** That of an unrelated text. */
  baseline: number
}

function dot(one: Float32Array, other: Float32Array): number {
  let product = 0
  for (let index = 0; index < one.length; index++) product += one[index]! * other[index]!
  return product
}

/** Tags are left out: most say where a provider runs, and would make all its capabilities alike. */
function textOf({ aliases, description, name }: Listing): string {
  const words = `${name}\n${aliases}`.replaceAll(/[._-]+|(?<=\p{Ll})(?=\p{Lu})/gu, ' ')
  return `${words.trim().replaceAll('\n', ', ')}: ${description}`.slice(0, TEXT_LENGTH)
}

export class MeaningIndex {
  private readonly node: NodeContext
  private readonly listings: Listings
  private readonly embed: Embed
  private readonly closing: AbortSignal
  private readonly changed: Set<string>
  private readonly embedded = new Map<string, { text: string; vector: Float32Array }>()
  private readonly queries = new Map<string, Promise<Float32Array>>()
  private readonly requests = new Set<AbortController>()
  private unrelated: Promise<Float32Array[]> | undefined
  private dimensions: number | undefined
  private updating: Promise<void> | undefined
  private hasModelChanged = false
  private pausedUntil = -Infinity

  constructor(node: NodeContext, listings: Listings, embed: Embed, closing: AbortSignal) {
    this.node = node
    this.listings = listings
    this.embed = embed
    this.closing = closing
    this.changed = listings.trackChanges(this.embedded)
    closing.addEventListener('abort', () => this.requests.forEach((request) => request.abort()))
  }

  /** Nothing, unless all can be compared: the best might be missing. */
  async search(query: string): Promise<Meanings | undefined> {
    if (this.node.clock.now() < this.pausedUntil) return undefined
    if (this.hasModelChanged) this.forget()
    const work = Promise.all([this.vectorOf(query), this.unrelatedVectors(), this.catchUp()])
    const [wanted, unrelated = []] =
      (await within(
        this.node.clock,
        PATIENCE_MS,
        work.catch((error) => this.report(error))
      )) ?? []
    if (!wanted) return undefined
    const similarities = new Map<string, number>()
    for (const [name, { vector }] of this.embedded) similarities.set(name, dot(vector, wanted))
    const [, median = 0] = unrelated.map((vector) => dot(vector, wanted)).toSorted((a, b) => a - b)
    return { similarities, baseline: median }
  }

  private unrelatedVectors(): Promise<Float32Array[]> {
    this.unrelated ??= this.request([...UNRELATED])
    this.unrelated.catch(() => (this.unrelated = undefined))
    return this.unrelated
  }

  private vectorOf(query: string): Promise<Float32Array> {
    const text = query.slice(0, TEXT_LENGTH)
    const vector = this.queries.get(text) ?? this.request([text]).then(([only]) => only!)
    this.queries.delete(text)
    setWithin(QUERIES_KEPT, this.queries, text, vector)
    vector.catch(() => this.queries.delete(text))
    return vector
  }

  private async catchUp(): Promise<void> {
    if (this.updating) await this.updating
    if (this.changed.size > 0) await (this.updating ??= this.update().finally(() => (this.updating = undefined)))
  }

  private async update(): Promise<void> {
    const due = [...this.changed].flatMap((name) => {
      const listing = this.listings.listingOf(name)
      if (!listing) this.embedded.delete(name)
      const text = listing && textOf(listing)
      return text === undefined || text === this.embedded.get(name)?.text ? [] : [{ name, text }]
    })
    this.changed.clear()
    for (let start = 0; start < due.length; start += BATCH) {
      const batch = due.slice(start, start + BATCH)
      try {
        if (this.listings.size * (this.dimensions ?? 0) * Float32Array.BYTES_PER_ELEMENT > limits.embeddingBytes)
          throw new Error(`the vectors of ${this.listings.size} capabilities pass ${inMiB(limits.embeddingBytes)}`)
        const vectors = await this.request(batch.map(({ text }) => text))
        for (const [index, { name, text }] of batch.entries())
          if (this.listings.has(name)) this.embedded.set(name, { text, vector: vectors[index]! })
      } catch (error) {
        for (const { name } of due.slice(start)) this.changed.add(name)
        throw error
      }
    }
  }

  private async request(texts: string[]): Promise<Float32Array[]> {
    this.closing.throwIfAborted()
    const stop = new AbortController()
    const timer = this.node.clock.after(PATIENCE_MS, () => stop.abort(new Error(`no answer in ${PATIENCE_MS} ms`)))
    this.requests.add(stop)
    try {
      const vectors: unknown = await unlessAborted(stop.signal, this.embed(texts, { signal: stop.signal }))
      if (!Array.isArray(vectors) || vectors.length !== texts.length)
        throw new Error('it must give an array with one vector for each text')
      return vectors.map((vector) => this.normalized(vector))
    } finally {
      timer.cancel()
      this.requests.delete(stop)
    }
  }

  private normalized(given: ArrayLike<number> | undefined): Float32Array {
    if (!given?.length || given.length > limits.embeddingDimensions)
      throw new Error(`a vector must have from 1 to ${limits.embeddingDimensions} numbers`)
    const vector = Float32Array.from(given)
    const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0))
    if (!Number.isFinite(length)) throw new Error('a vector holds something other than numbers')
    if (vector.length !== (this.dimensions ??= vector.length)) {
      this.hasModelChanged = true
      throw new Error(`it gave ${vector.length} dimensions after ${this.dimensions}`)
    }
    return vector.map((value) => value / (length || 1))
  }

  /** Vectors of two models cannot be compared. */
  private forget(): void {
    this.hasModelChanged = false
    for (const name of this.listings.names()) this.changed.add(name)
    this.embedded.clear()
    this.queries.clear()
    this.unrelated = this.dimensions = undefined
  }

  private report(cause: unknown): undefined {
    const now = this.node.clock.now()
    if (now < this.pausedUntil || this.closing.aborted) return
    this.pausedUntil = now + PAUSE_AFTER_FAILURE_MS
    const effect = `Searches use words alone for the next ${PAUSE_AFTER_FAILURE_MS / SECOND} s.`
    this.node.events.problem(libraryError('EMBED_FAILED', `\`embed\` failed: ${messageOf(cause)}. ${effect}`))
  }
}
