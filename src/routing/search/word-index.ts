/** Search by words: BM25 over each name, its aliases, its tags and its description. */
import MiniSearch, { type SearchOptions } from 'minisearch'
import type { Clock } from '../../protocol/ports.ts'
import type { Listing, Listings } from './listings.ts'
import { splitDenials, termsOf, wordsOf, type Word } from './terms.ts'

const BOOST = { name: 3, aliases: 2.5, tags: 1, affirmed: 1, denied: 1 }
/** What a description denies is still found, but wins no intent unless that denies something too. */
const AFFIRMING: SearchOptions = { fields: ['name', 'aliases', 'tags', 'affirmed'] }
/** Indexing stops after so much text, so that the node's other work gets a turn. */
const CHARACTERS_PER_TURN = 20_000
const WORDS_SEARCHED = 64
/** What a word is worth to a text that has only something like it. */
const LIKENESS = 0.5

export interface WordMatch {
  score: number
  /** The share of the query's words that it has, the rarer counting for more. A misspelt word does not count. */
  coverage: number
  /** The query's words that it lacks. */
  missing: string[]
  /** It lacks no word that may say what is to be done. "Cancel the hotel room" must not book one. */
  hasGist: boolean
}

type Hits = Map<string, { score: number; isExact: boolean }>

export class WordIndex {
  private readonly clock: Clock
  private readonly listings: Listings
  private readonly changed: Set<string>
  private readonly indexed = new Map<string, Listing>()
  private readonly index = new MiniSearch<Listing>({
    idField: 'name',
    fields: Object.keys(BOOST),
    extractField: (listing, field) =>
      field === 'affirmed' || field === 'denied'
        ? splitDenials(listing.description)[field]
        : listing[field as keyof Listing],
    tokenize: termsOf,
    processTerm: (term) => term,
    searchOptions: { boost: BOOST, tokenize: (term) => [term] }
  })

  constructor(clock: Clock, listings: Listings) {
    this.clock = clock
    this.listings = listings
    this.changed = listings.trackChanges(this.indexed)
  }

  async search(query: string): Promise<Map<string, WordMatch>> {
    await this.catchUp()
    const words = wordsOf(query)
      .filter(({ term }, place, all) => all.findIndex((other) => other.term === term) === place)
      .slice(0, WORDS_SEARCHED)
    const exactIn = splitDenials(query).denied ? {} : AFFIRMING
    const searched = words.map((word) => {
      const hits = this.hitsOf(word, exactIn)
      const holders = [...hits.values()].filter(({ isExact }) => isExact).length
      return { word, hits, weight: Math.log(2 + this.indexed.size / Math.max(1, holders)) }
    })
    const whole = searched.reduce((sum, { weight }) => sum + weight, 0)
    const matches = new Map<string, WordMatch>()
    for (const name of new Set(searched.flatMap(({ hits }) => [...hits.keys()]))) {
      let [score, found, resembled] = [0, 0, 0]
      const missing: string[] = []
      for (const { word, hits, weight } of searched) {
        const hit = hits.get(name)
        score += hit?.score ?? 0
        if (hit?.isExact) found += weight
        else missing.push(word.text)
        if (hit) resembled += weight
      }
      const hasGist = searched.every(({ word, hits }) => word.isDetail || hits.get(name)?.isExact)
      matches.set(name, { score: (score * resembled) / whole, coverage: found / whole, missing, hasGist })
    }
    return matches
  }

  private hitsOf({ bigrams, isUnspaced, synonyms, term }: Word, exactIn: SearchOptions): Hits {
    const hits: Hits = new Map()
    const add = (wanted: string, options: SearchOptions, isExact: boolean, worth = isExact ? 1 : LIKENESS) => {
      for (const { id, score } of this.index.search(wanted, isExact ? { ...options, ...exactIn } : options))
        if (!hits.has(id)) hits.set(id, { score: worth * score, isExact })
    }
    add(term, {}, true)
    for (const synonym of synonyms) add(synonym, {}, true, LIKENESS)
    for (const bigram of bigrams) add(bigram, {}, term.length === 1)
    // One Chinese character is often short for a word that begins with it, as 查 is for 查询.
    if (isUnspaced && term.length === 1) add(term, { prefix: true }, true)
    add(term, { fields: ['denied'] }, false)
    if (!isUnspaced && term.length >= 3)
      add(term, { prefix: true, fuzzy: hits.size === 0 && term.length >= 5 && 1 }, false)
    return hits
  }

  private async catchUp(): Promise<void> {
    let characters = 0
    // No more than were due at the start, or a team that keeps changing would keep a search from ending.
    let left = this.changed.size
    for (const name of this.changed) {
      if (left-- === 0) return
      this.changed.delete(name)
      characters += this.reindex(name)
      if (characters < CHARACTERS_PER_TURN) continue
      characters = 0
      await new Promise<void>((resolve) => this.clock.after(0, resolve))
    }
  }

  /** Returns the length of the text that it went through. */
  private reindex(name: string): number {
    const [before, now] = [this.indexed.get(name), this.listings.listingOf(name)]
    const [old, fresh] = [before, now].map((listing) => JSON.stringify(listing ?? ''))
    if (old === fresh) return name.length
    if (before) this.index.remove(before)
    this.indexed.delete(name)
    if (now) this.index.add(now)
    if (now) this.indexed.set(name, now)
    return old!.length + fresh!.length
  }
}
